dpuforge_library(steps USES compiler data frontend quantizer)
