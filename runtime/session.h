// Runs a float, quantized or compiled model.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "op_registry/array.h"
#include "op_registry/compiled_model.h"
#include "op_registry/signature.h"
#include "runtime/boundary.h"
#include "runtime/dpu_runner.h"

namespace dpuforge {

struct SessionOptions {
  // What runs the DPU subgraphs: "host" computes their operators, and "sim" executes their machine
  // code. Everything else runs on the CPU either way.
  std::string backend = "host";
  int threads = 1;             // 0 for one per core.
  bool plain_kernels = false;  // Instead of the tuned ones, which give the same bytes.
};

// Calls from several threads take turns.
class Session {
 public:
  // Both throw Error for a model that is damaged or does not fit its operators' definitions.
  explicit Session(const std::string& path, const SessionOptions& options = {});
  explicit Session(xir::Graph graph, const SessionOptions& options = {});

  [[nodiscard]] const xir::Graph& graph() const { return graph_; }
  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] std::span<const DpuSubgraph> dpu_subgraphs() const { return subgraphs_; }

  // Throws Error if a CPU operator has no kernel. `RunSubgraph` works even then.
  void CheckRunnable() const;

  // Arrays are in the user's layout and order, with any batch size. Samples do not affect each
  // other.
  std::vector<Array> Run(std::span<const ArrayView> inputs, const runtime::Observer& observer = {});

  // One DPU subgraph on raw int8 tensors, by their names in the xmodel.
  std::map<std::string, Array> RunSubgraph(const std::string& name,
                                           const std::map<std::string, ArrayView>& inputs);

 private:
  void Prepare(const SessionOptions& options);

  xir::Graph graph_;
  ThreadPool pool_;
  Signature signature_;
  std::vector<DpuSubgraph> subgraphs_;
  std::vector<std::unique_ptr<runtime::DpuRunner>> runners_;
  std::vector<runtime::InputFeed> feeds_;
  std::unique_ptr<runtime::Executor> executor_;
  const xir::Op* op_without_kernel_ = nullptr;
  std::mutex mutex_;
};

}  // namespace dpuforge
