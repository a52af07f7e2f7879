// From a float graph and its calibration to a quantized graph.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "quantizer/positions/positions.h"
#include "quantizer/prepare/model.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/statistics/excerpt.h"

namespace dpuforge::quantizer {

// `fix` ops around the layers, and parameters rounded to their grids. For another target than the
// DPU, `fake-quantize` ops.
struct Quantized {
  // Throws Error if `info` is the calibration of another model.
  Quantized(const Model& model, QuantInfo info);

  // The same excerpt as that of the model's inputs and `results`.
  [[nodiscard]] xir::Graph ExcerptOf(const Ops& results) const;

  xir::Graph graph;
  std::unordered_map<const xir::Op*, xir::Op*> twins;  // What readers of a float op now read.
  std::map<std::string, xir::Op*> roundings;           // By the key of a point or a parameter.
};

[[nodiscard]] xir::Graph Quantize(const xir::Graph& float_graph, QuantInfo info);

// The same with `PositionsWithoutData`. What the user should be told is added to `notes`.
[[nodiscard]] xir::Graph QuantizeWithoutData(const xir::Graph& float_graph, const Config& config,
                                             Rules rules, std::vector<std::string>& notes);

// Throws Error, with the way out, if the configuration is for another target than the DPU.
void RequireDpu(const Config& config);

}  // namespace dpuforge::quantizer
