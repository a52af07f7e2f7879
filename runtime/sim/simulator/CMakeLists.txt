dpuforge_library(simulator HOT
  SOURCES
    engines.cc
    simulator.cc
    vector_engines.cc
  USES kernels)
