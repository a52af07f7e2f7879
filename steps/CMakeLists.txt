dpuforge_library(steps SOURCES steps.cc USES compiler frontend quantizer)
