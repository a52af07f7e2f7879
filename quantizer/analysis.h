// Shows where a quantized model loses its accuracy.
#pragma once

#include <string>
#include <vector>

#include "base/interrupt.h"
#include "quantizer/prepare/model.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/statistics/observations.h"

namespace dpuforge::quantizer {

// Of a layer, or of a float tensor that is rounded on its way to the DPU.
struct LayerAnalysis {
  std::string name;
  std::string type;
  std::string source;
  double snr_db = 0;   // Of its result, with the errors of all layers before it.
  double clipped = 0;  // The share of its float values that lie outside the int8 range.
  double share = 0;    // Of the outputs' error, measured with only this layer rounded.
};

struct Analysis {
  size_t samples = 0;
  double snr_db = 0;  // Of the outputs.
  std::vector<LayerAnalysis> layers = {};
  std::vector<std::string> keep_float = {};  // The few layers that cause far more than their part.

  [[nodiscard]] std::string ToJson() const;
  [[nodiscard]] std::string ToText() const;
};

// On a few of the samples that were kept.
[[nodiscard]] Analysis Analyze(const Model& model, QuantInfo info, const Observations& seen,
                               int threads, const ProgressReport& progress);

}  // namespace dpuforge::quantizer
