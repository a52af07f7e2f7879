// Values far beyond all others, such as the -9999 that marks a missing reading. A range that held
// them would leave the ordinary values no levels.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "quantizer/prepare/model.h"
#include "quantizer/statistics/observations.h"

namespace dpuforge::quantizer {

struct WithoutStrays {
  Observations seen;
  std::vector<std::string> reasons;  // For the user.
};

// Observes the kept samples again, with stray input values limited to the range of the others, and
// without the few samples that make some layer's result far larger than the rest do. Nothing if
// there are neither, or if they do not widen any range.
[[nodiscard]] std::optional<WithoutStrays> ObserveWithoutStrays(const Model& model,
                                                                const Observations& seen,
                                                                int threads);

}  // namespace dpuforge::quantizer
