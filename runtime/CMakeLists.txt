dpuforge_library(runtime_core SOURCES custom_step.cc executor.cc lease_queue.cc USES op_registry)
add_subdirectory(device)
add_subdirectory(host)
add_subdirectory(kernels)
add_subdirectory(self_test)
add_subdirectory(sim)
add_subdirectory(xrt)
dpuforge_library(runtime
  SOURCES boundary.cc lane.cc picture_input.cc preprocessing.cc run_plan.cc session.cc
  USES runtime_device runtime_host runtime_sim
  PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(picture_input.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
add_subdirectory(api)
