// Runs a float, quantized or compiled model.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fork.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"
#include "runtime/boundary.h"
#include "runtime/device/device.h"
#include "runtime/executor.h"
#include "runtime/lease_queue.h"
#include "runtime/timeline.h"
#include "vision/head.h"
#include "vision/picture_input.h"

namespace dpuforge {

namespace runtime {
class DeviceModel;
class Lane;
struct RunPlan;
}  // namespace runtime

struct SessionOptions {
  // What runs the DPU subgraphs: "xrt" or "vivado" is the hardware, "host" computes their
  // operators, and "sim" executes their machine code. "auto" is the hardware if there is any, and
  // otherwise "host". Everything else runs on the CPU either way.
  std::string backend = "auto";
  int threads = 1;             // 0 for one per processor. The frames in flight share them.
  bool plain_kernels = false;  // Instead of the tuned ones, which give the same int8.
  // How many samples may be in flight. 0 means 1 without hardware. With it, 0 means one for each
  // thread, and at least one more than the DPU has cores.
  int frames = 0;
  // These two are as in runtime::DeviceChoice.
  std::string xclbin = {};
  std::string packet = "pairs";
  double timeout_seconds = 10;  // Of one job on the hardware.
  runtime::Tracer tracer = {};  // Called by the threads that run, several at once.
  bool keep_source = false;     // For `Session::source`, at the cost of the weights' memory.
};

// Throws UsageError for a value that no session takes.
void CheckOptions(const SessionOptions& options);

// Any number of threads may call it. Up to `frames()` samples run at once, so that the CPU works on
// one while the DPU has another; further ones wait their turn.
//
// A forked child may use and destroy it. Only on hardware does a run there throw Error.
class Session {
 public:
  // Both throw Error for a model that is damaged or does not fit its operators' definitions, and
  // for hardware that is missing or is not what the model was compiled for.
  explicit Session(const std::string& path, const SessionOptions& options = {});
  // `path` is the graph's file, for messages.
  explicit Session(xir::Graph graph, const SessionOptions& options = {},
                   const std::string& path = "");
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] const xir::Graph& graph() const { return graph_; }
  // These two make an equal session, if the model is float or `keep_source` was set.
  [[nodiscard]] const xir::Graph& source() const { return source_ ? *source_ : graph_; }
  [[nodiscard]] const SessionOptions& options() const { return options_; }
  [[nodiscard]] const Signature& signature() const;
  [[nodiscard]] std::span<const DpuSubgraph> dpu_subgraphs() const;
  [[nodiscard]] std::span<const runtime::Stage> stages() const;
  [[nodiscard]] int frames() const { return static_cast<int>(lanes_.size()); }

  // Never "auto". If that became "host" for want of hardware, `why_no_dpu` has the cause.
  [[nodiscard]] const std::string& backend() const { return backend_; }
  [[nodiscard]] const std::string& why_no_dpu() const { return why_no_dpu_; }
  [[nodiscard]] const runtime::DeviceInfo* device() const;  // Null without hardware.

  // Throws Error if a CPU operator has no kernel. `RunSubgraph` works even then.
  void CheckRunnable() const;

  // Arrays are in the user's layout and order, with any batch size. Samples do not affect each
  // other. With an observer they run one after another, on the calling thread.
  //
  // An output whose size depends on the data comes back trimmed. Such a model takes one sample at a
  // time, except under an observer, where the outputs of a batch keep their padding.
  std::vector<Array> Run(std::span<const ArrayView> inputs, const runtime::Observer& observer = {});

  // The same, reusing `outputs` if they come from a run of the same batch size. Then nothing is
  // allocated.
  void RunInto(std::span<const ArrayView> inputs, std::vector<Array>& outputs,
               const runtime::Observer& observer = {});

  // Null if the model has no task, for which the second throws Error.
  [[nodiscard]] const vision::Head* head() const;
  void CheckHasTask() const;

  // Whether `Predict` compares scores in int8, and decodes only the cells that pass.
  [[nodiscard]] bool decodes_cells() const;

  // The answers for one sample, whose picture lies in it as `placement` says. Throws Error if the
  // model has no task.
  [[nodiscard]] Prediction Predict(std::span<const ArrayView> inputs,
                                   const vision::Placement& placement,
                                   const PredictOptions& options);
  // The same for a picture, which is prepared as the model records.
  [[nodiscard]] Prediction Predict(const vision::Pixels& picture, const PredictOptions& options);
  // Throws Error if the model records none, since a guess would give wrong numbers that look right.
  [[nodiscard]] const vision::Preprocessing& preprocessing() const;

  // One DPU subgraph on raw int8 tensors, by their names in the xmodel.
  std::map<std::string, Array> RunSubgraph(const std::string& name,
                                           const std::map<std::string, ArrayView>& inputs);

 private:
  void Prepare(const SessionOptions& options, const std::string& path);
  void ChooseBackend(const SessionOptions& options, const std::string& path);
  void CheckOwnsDevice() const;
  void MakeLanes(const SessionOptions& options);
  [[nodiscard]] std::unique_ptr<runtime::Lane> MakeLane(int number, int threads) const;
  void RunOneSamplePerThread(std::span<const ArrayView> inputs, int samples,
                             std::vector<Array>& outputs);

  xir::Graph graph_;
  std::optional<xir::Graph> source_;
  SessionOptions options_;
  std::optional<vision::Preprocessing> preprocessing_;
  std::string backend_;
  std::string why_no_dpu_;
  std::unique_ptr<runtime::RunPlan> plan_;
  std::unique_ptr<runtime::DeviceModel> on_device_;
  std::vector<std::unique_ptr<runtime::Lane>> lanes_;
  std::unique_ptr<runtime::LeaseQueue> free_lanes_;
  std::unique_ptr<ThreadPool> batch_pool_;  // Spreads the samples of one call over the lanes.
  std::mutex batch_mutex_;
  // If the threads share one lane, each also gets a lane of its own when a batch first needs it.
  int batch_threads_ = 1;
  std::vector<std::unique_ptr<runtime::Lane>> batch_lanes_;
  bool inherited_ = false;
  AfterFork after_fork_{[this] { inherited_ = true; }};
};

}  // namespace dpuforge
