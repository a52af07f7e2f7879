dpuforge_library(simulator HOT
  SOURCES
    engines.cc
    simulator.cc
  USES dpu)
