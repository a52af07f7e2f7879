// The scales of a model that was quantized elsewhere. They are found by following the graph.
#pragma once

#include <optional>
#include <span>

#include "xir/graph.h"

namespace dpuforge::quantizer {

[[nodiscard]] bool HasGivenScales(const xir::Graph& graph);

// Removes the `fake-quantize` ops, and leaves their grids on the ops that they read. Those on
// parameters have been folded on import.
void TakeOutGivenScales(xir::Graph& graph);

// The same, and rewrites what the DPU could not otherwise compute as that quantizer meant it.
void TakeOutScalesForDpu(xir::Graph& graph);

struct GivenScale {
  float low;
  float high;
  std::optional<int> position;  // If the DPU has that very grid.
};
[[nodiscard]] std::optional<GivenScale> GivenScaleOf(const xir::Op& op);
// The same of a `fake-quantize` op itself.
[[nodiscard]] std::optional<GivenScale> ScaleOfRounding(const xir::Op& op);

// The coarsest position at which int8 holds all the values exactly, if there is one.
[[nodiscard]] std::optional<int> ExactPosition(std::span<const float> values);

}  // namespace dpuforge::quantizer
