// Kernels rely on the checks that a reader makes, so a model that was accepted is also run.
#pragma once

#include <unordered_map>
#include <vector>

#include "op_registry/numeric/array.h"
#include "op_registry/registry.h"

namespace dpuforge::fuzz {

inline constexpr int64_t kMaxElements = 4096;  // Larger tensors only take time.

// Each tensor is an allocation of its own, where the sanitizer sees every overrun.
inline void RunKernels(const xir::Graph& graph) {
  ThreadPool pool;
  std::unordered_map<const xir::Op*, std::vector<char>> tensors;
  for (const xir::Op& op : graph) {
    if (op.output().elements() > kMaxElements) return;
    std::vector<char>& output = tensors[&op];
    output.resize(op.output().bytes());
    if (IsConstant(op)) ConstantBytes(op).view().copy(output.data(), output.size());
    const OpDef* def = FindOpDef(op.type());
    if (def == nullptr || !def->prepare) continue;
    std::vector<const void*> inputs;
    for (const xir::Op* operand : Operands(op)) inputs.push_back(tensors[operand].data());
    def->prepare(op)({inputs, output.data(), pool});
  }
}

}  // namespace dpuforge::fuzz
