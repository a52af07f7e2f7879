#pragma once

#include "quantizer/prepare/model.h"
#include "quantizer/statistics/observations.h"

namespace dpuforge::quantizer {

// Scales the heads of attention where a few of them make the steps of all scores coarse.
[[nodiscard]] HeadScales ChooseHeadScales(const Model& model, const Observations& seen,
                                          int threads);

}  // namespace dpuforge::quantizer
