dpuforge_library(runtime_core SOURCES executor.cc USES op_registry)
add_subdirectory(host)
add_subdirectory(sim)
dpuforge_library(runtime SOURCES boundary.cc session.cc USES runtime_host runtime_sim)
