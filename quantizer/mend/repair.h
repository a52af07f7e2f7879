// Finds the tensor whose rounding ruins an output, and keeps the steps around it in float.
#pragma once

#include <memory>
#include <string>

#include "quantizer/tune/attempt.h"

namespace dpuforge::quantizer {

// Null if no output is ruined, or if neither attention nor a few steps are to blame.
[[nodiscard]] std::shared_ptr<OtherAttempt> Repair(const xir::Graph& float_graph,
                                                   const Attempt& attempt, int threads);

// The attempt's figures for each output, and for one that is noise the cause and the remedy.
[[nodiscard]] Check CheckOutputs(const Attempt& attempt, int threads);

}  // namespace dpuforge::quantizer
