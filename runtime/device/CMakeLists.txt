dpuforge_library(runtime_device USES runtime_core PRIVATE ${CMAKE_DL_LIBS})
