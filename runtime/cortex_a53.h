// Written by tools/scripts/a53-costs, with llvm-mca 14. Do not edit it.
#pragma once

#include "op_registry/effort.h"

namespace dpuforge::runtime {

inline constexpr Efforts kCortexA53Cycles = {
    0.391,  // int8_product
    0.982,  // int8_tap
    0.515,  // float_product
    2.75,   // int8_step
    0.670,  // byte_step
    4.03,   // vector_step
    15.0,   // scalar_step
    2.04,   // look_up
    13.0,   // wide_look_up
    44.3,   // exponential
    337.,   // library_call
    8.30,   // quantize
    2.41,   // dequantize
    6.36,   // strided_move
    1.22,   // mean_of_four
    4.42,   // blend_across
    1.76,   // blend_down
    3.69,   // filter_across
    2.30,   // filter_down
    3.48,   // level
};

}  // namespace dpuforge::runtime
