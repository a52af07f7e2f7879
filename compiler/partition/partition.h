// Splits a graph between the DPU and the CPU.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "dpu/target.h"
#include "xir/graph.h"

namespace dpuforge::compiler {

enum class Device : uint8_t { kUser, kCpu, kDpu };

struct Part {
  Device device;
  std::vector<xir::Op*> ops;  // In graph order.
};

[[nodiscard]] inline bool IsCrossing(const xir::Op& op) {
  return op.type() == "upload" || op.type() == "download";
}

// On an op whose code would need a form that the target's self-test has failed: that form's name.
inline constexpr std::string_view kFaultyFormAttr = "faulty_form";
// On an op that the DPU could run, but to no gain.
inline constexpr std::string_view kQuickerOnCpuAttr = "quicker_on_cpu";

// Nothing if an op that computes goes to the DPU. Three questions decide, and each has one owner:
// is it int8 (the quantizer), can this DPU run it (its `Int8Def`), and does moving it pay (this
// stage).
[[nodiscard]] std::optional<std::string> WhyOnCpu(const xir::Op& op, const dpu::Target& target,
                                                  bool keeps_partition = false);

// Of each op but the constants. Even stages run on the CPU and odd ones on the DPU.
using Stages = std::unordered_map<const xir::Op*, int>;
[[nodiscard]] inline bool IsDpuStage(int stage) { return stage % 2 == 1; }

// Each op takes the earliest stage that it can, so parallel branches share their crossings, and
// there are as few stages as the graph's longest path allows.
[[nodiscard]] Stages AssignStages(const xir::Graph& graph, const dpu::Target& target);

// Returns the parts in an order in which they can run: one for each input, then one for each stage.
//
// `graph` has been through `LowerToIntegers`. It gains the `upload` and `download` ops of each DPU
// part, a copy of a constant for each further part that reads it, and reshapes that give every
// tensor which crosses a first dimension of 1.
[[nodiscard]] std::vector<Part> Partition(xir::Graph& graph, Stages stages);

}  // namespace dpuforge::compiler
