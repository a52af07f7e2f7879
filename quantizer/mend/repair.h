// Finds the tensor whose rounding ruins an output, and keeps the steps around it in float.
#pragma once

#include <memory>
#include <string>

#include "quantizer/tune/attempt.h"

namespace dpuforge::quantizer {

// An attempt with some steps in float, and all that it refers to.
struct Repaired {
  // The model is that of `earlier`, with `steps` in float too.
  Repaired(const xir::Graph& float_graph, const Attempt& earlier, const FloatSteps& steps,
           int threads);

  Model model;
  Observations seen;
  Attempt attempt;
};

// Null if no output is ruined, or if no few steps are to blame.
[[nodiscard]] std::shared_ptr<Repaired> KeepRuinousStepsFloat(const xir::Graph& float_graph,
                                                              const Attempt& attempt, int threads);

// The attempt's figures for each output, and for one that is noise the cause and the remedy.
[[nodiscard]] Check CheckOutputs(const Attempt& attempt, int threads);

}  // namespace dpuforge::quantizer
