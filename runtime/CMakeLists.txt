dpuforge_library(runtime_core SOURCES custom_step.cc executor.cc lease_queue.cc step_order.cc
  USES op_registry)
add_subdirectory(device)
add_subdirectory(host)
add_subdirectory(kernels)
add_subdirectory(self_test)
add_subdirectory(sim)
dpuforge_library(runtime
  SOURCES board_costs.cc boundary.cc cell_decoder.cc cell_graph.cc frame_steps.cc lane.cc
    run_plan.cc session.cc
  USES runtime_device runtime_host runtime_sim vision)
set_source_files_properties(cell_decoder.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
add_subdirectory(api)
