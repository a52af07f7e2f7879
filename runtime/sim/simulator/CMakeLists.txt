dpuforge_library(simulator HOT USES kernels)
