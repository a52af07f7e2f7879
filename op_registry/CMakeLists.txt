dpuforge_library(op_registry HOT
  SOURCES
    array.cc
    builder.cc
    compiled_model.cc
    dpu_support.cc
    fixed_point.cc
    gemm.cc
    integer_forms.cc
        moves.cc
    ops/binary.cc
    ops/conversions.cc
    ops/convolutions.cc
    ops/families.cc
    ops/fixed_elementwise.cc
        ops/fixed_movement.cc
    ops/matrices.cc
    ops/movement.cc
    ops/pools.cc
    ops/reductions.cc
    ops/resizes.cc
    ops/sources.cc
    ops/unary.cc
    quantize_values.cc
    registry.cc
    signature.cc
    strides.cc
    window.cc
  USES xir dpu
  PRIVATE openblas)
