#pragma once

#include "quantizer/prepare/model.h"
#include "quantizer/statistics/observations.h"

namespace dpuforge::quantizer {

// Gives a gain to each token that is much smaller than the usual one all along its running sum.
[[nodiscard]] TokenGains ChooseTokenGains(const Model& model, const Observations& seen,
                                          int threads);

}  // namespace dpuforge::quantizer
