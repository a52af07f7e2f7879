// Chooses each layer's int8 parameters so that, on the inputs that the int8 layers before it really
// give, its results come closest to the float model's. It needs no labels and no gradients.
#pragma once

#include <vector>

#include "base/interrupt.h"
#include "quantizer/prepare/model.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/statistics/observations.h"

namespace dpuforge::quantizer {

// `info` with tuned parameters. It uses as many of the samples as fit a fixed amount of memory.
[[nodiscard]] QuantInfo Finetune(const Model& model, QuantInfo info,
                                 std::vector<const Sample*> samples, int threads,
                                 const ProgressReport& progress);

}  // namespace dpuforge::quantizer
