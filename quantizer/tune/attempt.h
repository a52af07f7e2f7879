// One calibration of one model: the best positions and gains for what has been observed.
#pragma once

#include <set>

#include "base/interrupt.h"
#include "quantizer/equalize/equalize.h"
#include "quantizer/prepare/model.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/tune/judge.h"

namespace dpuforge::quantizer {

struct AttemptOptions {
  bool mends;  // The CPU may have to scale channels.
  int threads;
};

class Attempt {
 public:
  // Measures the model with and without equalization and bias correction, and keeps the best.
  // `model` and `seen` must outlive it.
  Attempt(const Model& model, const Observations& seen, AttemptOptions options);

  [[nodiscard]] const AttemptOptions& options() const { return options_; }
  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Observations& seen() const { return seen_; }
  [[nodiscard]] const Results& results() const { return results_; }
  [[nodiscard]] const QuantInfo& info() const { return info_; }
  [[nodiscard]] const Errors& errors() const { return errors_; }
  [[nodiscard]] const std::vector<const Sample*>& samples() const { return samples_; }

  // Fine-tunes on most of the kept samples, and takes the result only if it is clearly better on
  // the others.
  void Finetune(const ProgressReport& progress);
  // The same unasked and on fewer samples, for a small model whose result is poor.
  void FinetuneIfPoor(const ProgressReport& progress);

 private:
  // Takes `candidate` if its mean is better by `margin_db`, and says whether it has.
  bool Offer(QuantInfo candidate, double margin_db = 0);
  void EqualizeAcrossTheCpu(const QuantInfo& plain);
  void FinetuneOn(std::vector<const Sample*> fitted, const ProgressReport& progress);
  [[nodiscard]] QuantInfo Corrected(QuantInfo info) const;
  [[nodiscard]] QuantInfo Equalized(const QuantInfo& plain, Saturation saturation) const;
  [[nodiscard]] Errors Measure(const Judge& judge, const QuantInfo& info) const;

  const Model& model_;
  const Observations& seen_;
  AttemptOptions options_;
  Results results_;
  std::vector<const Sample*> samples_;  // That `errors_` were measured on.
  Judge judge_;
  std::set<size_t> crossings_;  // That get gains.
  QuantInfo info_;
  Errors errors_;
};

// A model with another structure, and what it makes of the data.
struct Restructured {
  // `observed` is what `earlier` has made of it.
  Restructured(const xir::Graph& float_graph, const Model& earlier, const Observations& observed,
               Structure structure, int threads);

  Model model;
  Observations seen;
};

// An attempt on such a model, and all that it refers to.
struct OtherAttempt : Restructured {
  OtherAttempt(const xir::Graph& float_graph, const Attempt& earlier, Structure structure);

  Attempt attempt;
};

}  // namespace dpuforge::quantizer
