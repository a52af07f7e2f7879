dpuforge_library(op_registry HOT
  SOURCES
    builder.cc
    custom/custom_call.cc
    custom/custom_ops.cc
    custom/plugin_loader.cc
    int8/convolutions.cc
    int8/elementwise.cc
    int8/fixed_point.cc
    int8/int8_registry.cc
    int8/integer_lowering.cc
    int8/movement.cc
    int8/moves.cc
    int8/pieces.cc
    int8/pools.cc
    int8/resizes.cc
    model/compiled_model.cc
    model/signature.cc
    numeric/array.cc
    numeric/bulk.cc
    numeric/gemm.cc
    numeric/quantize_values.cc
    numeric/strides.cc
    ops/binary.cc
    ops/blocks.cc
    ops/conversions.cc
    ops/convolutions.cc
    ops/families.cc
    ops/indexing.cc
    ops/matrices.cc
    ops/movement.cc
    ops/normalizations.cc
    ops/ordering.cc
    ops/pools.cc
    ops/recurrent.cc
    ops/reductions.cc
    ops/resizes.cc
    ops/sampling.cc
    ops/slices.cc
    ops/sources.cc
    ops/ternary.cc
    ops/unary.cc
    registry.cc
    window.cc
  USES xir dpu
  PRIVATE openblas ${CMAKE_DL_LIBS})
target_include_directories(dpuforge_op_registry PUBLIC ${PROJECT_SOURCE_DIR}/include)
# Nothing reads the floating-point flags, and loops that choose between values then vectorise.
target_compile_options(dpuforge_op_registry PRIVATE -fno-trapping-math)
