// Streams data through a float model, and keeps what calibration needs of it.
#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "base/fork.h"
#include "quantizer/prepare/model.h"
#include "quantizer/statistics/observations.h"
#include "runtime/session.h"

namespace dpuforge::quantizer {

// Its memory does not grow past a fixed number of samples, and what it holds does not depend on how
// they are batched, ordered or spread over processes.
class Observer {
 public:
  // Whether batches come as the user has them, or as the graph's own input tensors.
  enum class Ports : uint8_t { kOfUser, kOfGraph };

  // `model` must outlive it. `kept` is the empty reservoir for the inputs.
  Observer(const Model& model, Ports ports, Reservoir kept, int threads);

  [[nodiscard]] const Session& session() const { return session_; }

  // What `batch` alone shows. It sets `outputs` to the float model's. Throws Error if NaN or
  // infinity reaches a tensor that is to be quantized.
  [[nodiscard]] Observations Look(std::span<const ArrayView> batch, std::vector<Array>& outputs);
  [[nodiscard]] Observations Blank() const;
  void Add(Observations seen);

  // No thread may call `Add` while this is in use.
  [[nodiscard]] Observations& total() { return total_; }

 private:
  // What is done with one of the session's tensors.
  struct Role {
    std::optional<size_t> point;
    std::optional<size_t> input;
    std::optional<size_t> tail;
  };

  Session session_;
  std::unordered_map<const xir::Op*, Role> roles_;
  size_t tail_inputs_ = 0;
  std::vector<TensorStatistics> blank_points_;
  Observations total_;
  mutable std::mutex mutex_;
  AfterFork after_fork_{[this] { std::construct_at(&mutex_); }};
};

// What `model` makes of the data that was `seen` by `earlier`, which differs in its structure.
// The tensors of both keep their statistics, and the others get those of the kept samples.
[[nodiscard]] Observations ObserveAgain(const Model& model, const Model& earlier,
                                        const Observations& seen, int threads);

}  // namespace dpuforge::quantizer
