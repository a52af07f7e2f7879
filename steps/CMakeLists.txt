dpuforge_library(steps USES compiler frontend quantizer)
