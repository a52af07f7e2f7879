// Post-training quantization: from a float graph and sample data to a quantized graph.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "quantizer/histogram.h"
#include "quantizer/moments.h"
#include "quantizer/plan.h"
#include "quantizer/quant_info.h"
#include "runtime/session.h"

namespace dpuforge::quantizer {

// Streams data through the float model. Its memory does not grow with the data, and its result does
// not depend on how the samples are batched or ordered.
class Calibrator {
 public:
  explicit Calibrator(xir::Graph float_graph, int threads = 1);

  [[nodiscard]] const Session& session() const { return session_; }

  // Returns the float model's outputs. Throws Error if NaN or infinity reaches a tensor that is to
  // be quantized; the batch then leaves no trace.
  std::vector<Array> Observe(std::span<const ArrayView> batch);

  // Legal positions for the data so far. Throws Error if there has been none.
  [[nodiscard]] QuantInfo Finish() const;

 private:
  struct Observations {
    explicit Observations(const Plan& plan);
    std::vector<Histogram> histograms;  // By point.
    std::map<size_t, Moments> moments;  // By layer.
  };

  xir::Graph graph_;
  Plan plan_;
  Session session_;
  // From the session's ops to points, and to the layers with weights that read them.
  std::unordered_map<const xir::Op*, size_t> points_;
  std::unordered_multimap<const xir::Op*, size_t> readers_;
  Observations total_;
  int64_t samples_ = 0;
  mutable std::mutex mutex_;
};

// The quantized xmodel graph: `fix` ops around the layers, and parameters rounded to their grids.
// Throws Error if `info` is the calibration of another model.
[[nodiscard]] xir::Graph Quantize(xir::Graph float_graph, QuantInfo info);

// Identifies a float graph's parameters and input shapes.
[[nodiscard]] uint64_t ModelDigest(const xir::Graph& float_graph);

}  // namespace dpuforge::quantizer
