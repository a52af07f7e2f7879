// The tensors by which a model's outputs are judged.
#pragma once

#include <string>
#include <vector>

#include "quantizer/prepare/plan.h"
#include "quantizer/statistics/excerpt.h"
#include "quantizer/statistics/tensor_statistics.h"

namespace dpuforge::quantizer {

// An output is judged by its parts. A final concat is taken apart, as scores must not drown beside
// boxes. Behind a choice, such as an argmax or a top-k, the parts are the values that it chooses
// from, as a near tie may fall either way in a sound model.
struct Results {
  // Without the `statistics` of the plan's points, each result is one band.
  Results(const xir::Graph& graph, const Int8Plan& plan,
          std::span<const TensorStatistics> statistics = {});

  struct Output {
    std::string name;
    std::vector<size_t> parts;     // Places in `ops`.
    std::optional<size_t> chosen;  // The output's own place, if it comes of a choice.
  };

  Ops ops;  // The parts of all outputs, and then the chosen outputs.
  size_t part_count = 0;
  // For each of `ops`, the band of each channel; a single entry serves all. Channels that share one
  // int8 step are told apart by size, or large ones would hide the ruin of small ones.
  std::vector<std::vector<size_t>> bands;
  std::vector<Output> outputs;

  [[nodiscard]] Ops parts() const { return {ops.data(), ops.data() + part_count}; }
};

}  // namespace dpuforge::quantizer
