// What a lane does for one frame on a board, counted from the plan that it would run.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "op_registry/effort.h"
#include "xir/graph.h"

namespace dpuforge::runtime {

enum class FramePart : uint8_t { kPreprocessing, kDpu, kCpu, kCrossings, kDecoding };
inline constexpr size_t kFrameParts = 5;

struct FrameStep {
  FramePart part;
  Work work = {};
  std::vector<const xir::Op*> ops = {};  // Those of one CPU kernel, with its result first.
  bool beside = false;                   // Whether it runs during the latest job before it.
  // Of a job, whose part is the DPU's:
  size_t subgraph = 0;
  double copied_bytes = 0;  // Inputs that are made outside its buffers,
  double placed_bytes = 0;  // and inside.
  double output_bytes = 0;
};

struct FrameSteps {
  std::vector<FrameStep> steps;  // In running order.
  bool from_picture = false;     // Otherwise the model's inputs are given as arrays,
  bool to_answers = false;       // and its outputs taken as such.
};

// For a compiled graph, and a colour picture of that width and height if it records how to prepare
// one. A custom operator is taken to copy its tensors.
[[nodiscard]] FrameSteps ListFrameSteps(const xir::Graph& graph, std::array<int, 2> picture);

// The kernels that would compute `ops`, which are built-in and in graph order.
[[nodiscard]] std::vector<FrameStep> ListKernels(std::span<const xir::Op* const> ops);

}  // namespace dpuforge::runtime
