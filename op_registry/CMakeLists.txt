dpuforge_library(op_registry HOT
  USES xir dpu
  PRIVATE openblas ${CMAKE_DL_LIBS})
target_include_directories(dpuforge_op_registry PUBLIC ${PROJECT_SOURCE_DIR}/include)
# Nothing reads the floating-point flags, and loops that choose between values then vectorise.
target_compile_options(dpuforge_op_registry PRIVATE -fno-trapping-math)
