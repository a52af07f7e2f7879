dpuforge_library(runtime_host
  SOURCES
    bands.cc
    convolutions.cc
    fast_kernels.cc
    fusion.cc
    host_runner.cc
    winograd.cc
  USES runtime_core kernels)
