// Splits a graph between the DPU and the CPU.
#pragma once

#include <optional>
#include <string>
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

// Nothing if an op that computes goes to the DPU. Three questions decide, and each has one owner:
// is it int8 (the quantizer), can this DPU run it (its `Int8Def`), and does moving it pay (this
// stage).
[[nodiscard]] std::optional<std::string> WhyOnCpu(const xir::Op& op, const dpu::Target& target,
                                                  bool keeps_partition = false);

// Returns the parts in an order in which they can run: one for each input, then CPU and DPU in
// turn, with as few turns as the graph's longest path allows.
//
// `graph` has been through `LowerToIntegers`. It gains the `upload` and `download` ops of each DPU
// part, a copy of a constant for each further part that reads it, and reshapes that give every
// tensor which crosses a first dimension of 1.
[[nodiscard]] std::vector<Part> Partition(xir::Graph& graph, const dpu::Target& target);

}  // namespace dpuforge::compiler
