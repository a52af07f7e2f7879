// Tuned twins of the plain kernels. The int8 ones give the same bytes; a float convolution adds its
// products in another order.
//
// Each maker returns an empty kernel for an op that it cannot compute exactly. The kernels keep no
// state, so copies share their weights and may run at once.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "op_registry/op_def.h"
#include "runtime/kernels/kernel_set.h"

namespace dpuforge::runtime {

// An int8 function of an int8 value, indexed by the value's byte.
using Table = std::array<int8_t, 256>;

// Combines a value with the same element of another of the call's inputs.
struct Partner {
  kernels::Combination combination;  // The partner is the second operand.
  size_t input;
};

// An int8 function that differs from channel to channel. It maps `count` values, of which the first
// belongs to `channel`, and `out` may be `in`.
using ChannelMap = std::function<void(int channel, const int8_t* in, int8_t* out, int64_t count)>;

// Element-wise work that a convolution does on its results while they are in the cache.
using Tail = std::vector<std::variant<Table, Partner, ChannelMap>>;

// The weights of a convolution, packed. It reads only its first input.
class FastConvolution {
 public:
  // `non_negative` promises that of every input value.
  static std::shared_ptr<const FastConvolution> Of(const xir::Op& op, const kernels::KernelSet& set,
                                                   bool non_negative);
  virtual ~FastConvolution() = default;

  virtual void Run(const Call& call, const Tail& tail) const = 0;
};

// What a sum or product of two int8 operands computes, if a kernel can.
[[nodiscard]] std::optional<kernels::Combination> CombinationOf(const xir::Op& op);

// Empty unless the op is such a function, and a kernel can compute it.
[[nodiscard]] ChannelMap ChannelMapOf(const xir::Op& op, const kernels::KernelSet& set);

// Of an op that is no convolution. `non_negative` promises that of its first input.
[[nodiscard]] Kernel FastKernel(const xir::Op& op, const kernels::KernelSet& set,
                                bool non_negative);

}  // namespace dpuforge::runtime
