dpuforge_library(runtime_host USES runtime_core kernels)
