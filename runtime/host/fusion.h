// Chooses the kernels for a set of ops, and joins ops where that saves a pass over memory:
//
// - Whatever is computed element by element from one int8 tensor becomes a look-up in a table,
//   which the plain kernels fill. That takes in `fix2float`, `float2fix` and a transpose.
// - A convolution applies the look-ups, ramps, sums and products that alone read its result.
#pragma once

#include <span>
#include <vector>

#include "op_registry/op_def.h"
#include "runtime/kernels/kernel_set.h"

namespace dpuforge::runtime {

struct FusedOp {
  const xir::Op* op;  // The last of those that it stands for.
  std::vector<const xir::Op*> inputs;
  Kernel kernel;  // Empty for the op's plain one. Otherwise it keeps no state.
};

// Is told of int8 weights whose bytes are no longer needed, as soon as they are packed.
using Packed = std::function<void(const xir::Op&)>;

// `ops` are in graph order. The results have every tensor that is `wanted`, or that another op
// reads, and every one of a float graph. Without a `set`, nothing is changed.
[[nodiscard]] std::vector<FusedOp> FuseOps(std::span<const xir::Op* const> ops,
                                           std::span<const xir::Op* const> wanted,
                                           const kernels::KernelSet* set,
                                           const Packed& packed = {});

}  // namespace dpuforge::runtime
