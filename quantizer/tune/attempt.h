// One calibration of one model: the best positions and gains for what has been observed.
#pragma once

#include <set>

#include "base/interrupt.h"
#include "quantizer/prepare/model.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/tune/judge.h"

namespace dpuforge::quantizer {

class Attempt {
 public:
  // Measures the model with and without equalization and bias correction, and keeps the best.
  // `model` and `seen` must outlive it. With `mends`, the CPU may have to scale channels.
  Attempt(const Model& model, const Observations& seen, bool mends, int threads);

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Observations& seen() const { return seen_; }
  [[nodiscard]] const Results& results() const { return results_; }
  [[nodiscard]] const QuantInfo& info() const { return info_; }
  [[nodiscard]] const Errors& errors() const { return errors_; }
  [[nodiscard]] const std::vector<const Sample*>& samples() const { return samples_; }

  // Fine-tunes on most of the kept samples, and takes the result only if it is clearly better on
  // the others.
  void Finetune(const ProgressReport& progress);

 private:
  // Takes `candidate` if its mean is better by `margin_db`.
  void Offer(QuantInfo candidate, double margin_db = 0);
  void EqualizeAcrossTheCpu(const QuantInfo& plain);
  [[nodiscard]] QuantInfo Corrected(QuantInfo info) const;
  [[nodiscard]] QuantInfo Equalized(const QuantInfo& plain, int outliers,
                                    const std::set<size_t>& crossings = {}) const;
  [[nodiscard]] Errors Measure(const Judge& judge, const QuantInfo& info) const;

  const Model& model_;
  const Observations& seen_;
  int threads_;
  Results results_;
  std::vector<const Sample*> samples_;  // That `errors_` were measured on.
  Judge judge_;
  QuantInfo info_;
  Errors errors_;
};

}  // namespace dpuforge::quantizer
