dpuforge_library(passes USES op_registry)
