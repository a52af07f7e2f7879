// Brings a float graph into the form that is quantized.
#pragma once

#include <string>
#include <vector>

#include "quantizer/prepare/config.h"
#include "xir/graph.h"

namespace dpuforge::quantizer {

struct Prepared {
  xir::Graph graph;
  bool had_scales = false;              // It was quantized elsewhere.
  std::vector<std::string> notes = {};  // Changes of function that the user did not ask for.
  std::vector<std::string> substitutions =
      {};  // And those that the user did: "3 x swish by hard-swish".
};

// What decides which layers become int8, besides the model and the configuration.
enum class Rules : uint8_t {
  kPresent,
  kFloatAttention,  // Attention and normalisation stay float, as in a calibration of format 2.
  // Curves and transposed gates stay float, and small islands int8. That is what a calibration of
  // format 1 means.
  kExactCurves,
  // For a model whose own scales are kept, without data. Curves stay float, as no scale may be
  // given for what follows one. No calibration has these rules.
  kGivenScales,
};

// Takes the scales out of a model that was quantized elsewhere, applies the configuration's
// substitutions, marks what stays float, and rewrites arithmetic between DPU layers as layers.
// Calibration and quantization both start here, so they see the same names.
[[nodiscard]] Prepared Prepare(xir::Graph float_graph, const Config& config, Rules rules);

}  // namespace dpuforge::quantizer
