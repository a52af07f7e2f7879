add_subdirectory(simulator)
dpuforge_library(runtime_sim SOURCES sim_runner.cc USES runtime_core simulator)
