// Post-training quantization: from a float graph and sample data to a calibration.
#pragma once

#include <shared_mutex>

#include "base/interrupt.h"
#include "quantizer/analysis.h"
#include "quantizer/prepare/quant_info.h"
#include "quantizer/tune/observer.h"

namespace dpuforge::quantizer {

struct CalibrationOptions {
  Config config = Config();
  int threads = 1;
  bool finetune = false;
  // For training, whose graph must not depend on the data: it is this, and no repair adds a step to
  // the CPU.
  std::optional<Structure> fixed_structure = std::nullopt;
  bool is_made_up = false;  // Of the data. The notes then say so.
};

// Streams data through the float model. Its memory does not grow past a fixed number of samples,
// and its result does not depend on how they are batched, ordered or spread over processes.
class Calibrator {
 public:
  // Throws Error if a setting would have no effect on this model.
  explicit Calibrator(xir::Graph float_graph, const CalibrationOptions& options = {});

  [[nodiscard]] const Session& session() const { return observer_.session(); }

  // Returns the float model's outputs. Throws Error if NaN or infinity reaches a tensor that is to
  // be quantized; the batch then leaves no trace.
  std::vector<Array> Observe(std::span<const ArrayView> batch);

  // What has been observed, for a calibrator of the same model in another process.
  [[nodiscard]] std::string Serialize();
  void Merge(std::string_view serialized);

  // The best of several calibrations, mended where an output is ruined, with the figures that it
  // reaches on the samples that were kept. Throws Error if there has been no data.
  [[nodiscard]] QuantInfo Finish(const ProgressReport& progress = {});

  // Of a result of `Finish`, on a few of the kept samples.
  [[nodiscard]] Analysis Analyze(const QuantInfo& info, const ProgressReport& progress = {});

 private:
  void NoteChanges(const Model& model, const std::vector<const Sample*>& samples,
                   QuantInfo& info) const;

  xir::Graph source_;
  CalibrationOptions options_;
  Model model_;
  Observer observer_;
  std::shared_mutex mutex_;  // Shared by those who add observations.
  AfterFork after_fork_{[this] { std::construct_at(&mutex_); }};
};

}  // namespace dpuforge::quantizer
