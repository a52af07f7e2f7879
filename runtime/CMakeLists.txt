dpuforge_library(runtime_core SOURCES executor.cc slots.cc USES op_registry)
add_subdirectory(device)
add_subdirectory(host)
add_subdirectory(sim)
add_subdirectory(xrt)
dpuforge_library(runtime
  SOURCES
    boundary.cc
    lane.cc
    session.cc
  USES runtime_device runtime_host runtime_sim)
