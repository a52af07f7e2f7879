// Post-training quantization: from a float graph and sample data to a calibration.
#pragma once

#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/interrupt.h"
#include "quantizer/model.h"
#include "quantizer/observations.h"
#include "quantizer/quant_info.h"
#include "runtime/session.h"

namespace dpuforge::quantizer {

struct CalibrationOptions {
  Config config = Config();
  int threads = 1;
  bool finetune = false;
};

// Streams data through the float model. Its memory does not grow past a fixed number of samples,
// and its result does not depend on how they are batched, ordered or spread over processes.
class Calibrator {
 public:
  explicit Calibrator(xir::Graph float_graph, const CalibrationOptions& options = {});

  [[nodiscard]] const Session& session() const { return session_; }
  [[nodiscard]] const Model& model() const { return model_; }

  // Returns the float model's outputs. Throws Error if NaN or infinity reaches a tensor that is to
  // be quantized; the batch then leaves no trace.
  std::vector<Array> Observe(std::span<const ArrayView> batch);

  // What has been observed, for a calibrator of the same model in another process.
  [[nodiscard]] std::string Serialize();
  void Merge(std::string_view serialized);

  // The best of several calibrations, as measured on the samples that were kept. Throws Error if
  // there has been no data.
  [[nodiscard]] QuantInfo Finish(const ProgressReport& progress = {}) const;

  // Some of the data, as the graph's input tensors.
  [[nodiscard]] std::vector<const Sample*> samples(size_t count) const {
    return total_.inputs.First(count);
  }

 private:
  // What is done with one of the session's tensors.
  struct Role {
    std::optional<size_t> point;
    std::optional<size_t> input;
    std::optional<size_t> tail;
  };

  [[nodiscard]] Observations Blank() const;
  [[nodiscard]] QuantInfo ChooseBest(const std::vector<const Sample*>& samples,
                                     const ProgressReport& progress) const;
  void NoteChanges(const std::vector<const Sample*>& samples, QuantInfo& info) const;

  xir::Graph source_;
  CalibrationOptions options_;
  Model model_;
  Session session_;
  std::unordered_map<const xir::Op*, Role> roles_;
  size_t tail_inputs_ = 0;
  std::vector<TensorStatistics> blank_points_;
  Observations total_;
  mutable std::mutex mutex_;
};

}  // namespace dpuforge::quantizer
