dpuforge_library(op_registry HOT
  SOURCES
    builder.cc
    custom/custom_call.cc
    custom/custom_ops.cc
    custom/plugin_loader.cc
    int8/dpu_support.cc
    int8/fixed_point.cc
    int8/integer_forms.cc
    int8/integer_lowering.cc
    int8/moves.cc
    model/compiled_model.cc
    model/signature.cc
    numeric/array.cc
    numeric/bulk.cc
    numeric/gemm.cc
    numeric/quantize_values.cc
    numeric/strides.cc
    ops/binary.cc
    ops/conversions.cc
    ops/convolutions.cc
    ops/families.cc
    ops/fixed_elementwise.cc
    ops/fixed_movement.cc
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
