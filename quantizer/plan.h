// Decides which parts of a float graph become int8.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "op_registry/integer_forms.h"

namespace dpuforge::quantizer {

// A tensor that is rounded to int8.
struct Point {
  std::string key;  // Its name in quant_info.json.
  xir::Op* tensor;
};

struct Layer {
  FusedLayer ops;
  std::vector<size_t> inputs;     // Points, one for each operand that is not a parameter.
  std::vector<Point> parameters;  // Weights, then the bias.
  size_t output;
};

// Only what touches the DPU is quantized: convolutions and dense layers, what leads up to them in a
// form that the DPU has, and pools and sums of their results. All else stays float.
struct Plan {
  std::vector<Point> points;  // The layers' results, and the float tensors that they read.
  std::vector<Layer> layers;  // Producers first.
};

[[nodiscard]] Plan MakePlan(xir::Graph& graph);

// The tensor that `op` is a reshape of, or else `op`. Both have the same values.
[[nodiscard]] xir::Op& BeforeReshape(xir::Op& op);

}  // namespace dpuforge::quantizer
