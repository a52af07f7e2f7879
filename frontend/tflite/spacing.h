// TensorFlow writes a dilated convolution as a plain one between these two operators.
#pragma once

#include "frontend/algebra/value.h"

namespace dpuforge::frontend::tflite {

// `pads` and `crops` have a pair for each entry of `block`.
Value SpaceToBatch(const Value& x, const Ints& block, const Ints& pads);

// Around a convolution, the two and it become the dilated one.
Value BatchToSpace(const Value& x, const Ints& block, const Ints& crops);

}  // namespace dpuforge::frontend::tflite
