// Measures models against labelled data.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/selection.h"
#include "runtime/session.h"

namespace dpuforge::steps {

// Low enough that the curve of precision against recall runs to its end.
inline constexpr float kEvaluationConfidence = 0.001F;

struct Score {
  std::string model;
  std::string task;
  size_t samples;
  std::vector<std::pair<std::string, double>> figures;       // Fractions, by their keys in JSON.
  std::vector<std::pair<std::string, double>> classes = {};  // The first figure, by class name.
};

// Side by side. One model's figures are also at the top level of the JSON.
[[nodiscard]] std::string ToJson(const std::vector<Score>& scores);
[[nodiscard]] std::string ToText(const std::vector<Score>& scores);

// Gives each model the task and the preprocessing of another, if it records none itself.
void ShareDescriptions(std::vector<xir::Graph>& models);

// Throws Error if the model has no task, or the data no labels for it.
[[nodiscard]] Score Evaluate(Session& session, const std::string& name, const data::Choice& choice,
                             const PredictOptions& options, const ProgressReport& progress);

// The scores of a float model and of its quantized form, or none if the data has no labels.
[[nodiscard]] std::vector<Score> CompareIfLabelled(const xir::Graph& float_graph,
                                                   const xir::Graph& quantized,
                                                   const data::Choice& choice, int threads,
                                                   const ProgressReport& progress);

}  // namespace dpuforge::steps
