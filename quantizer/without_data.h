// Quantizes a model that another tool has quantized, when the user gives no data.
#pragma once

#include <string>
#include <vector>

#include "quantizer/prepare/config.h"
#include "xir/graph.h"

namespace dpuforge::quantizer {

// Scales that the DPU has are kept. With any others, rounding each to a power of two would ruin a
// MobileNet, so the model is calibrated on made-up inputs. What the user should be told is added to
// `notes`. Throws Error if an input has no range, or an output would be mostly noise.
[[nodiscard]] xir::Graph AdoptGivenScales(const xir::Graph& float_graph, const Config& config,
                                          std::vector<std::string>& notes);

}  // namespace dpuforge::quantizer
