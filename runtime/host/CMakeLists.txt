dpuforge_library(runtime_host HOT
  SOURCES
    avx2_conv.cc
    avx2_elementwise.cc
    conv_layout.cc
    fast_kernels.cc
    host_runner.cc
  USES runtime_core)
