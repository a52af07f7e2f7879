#include "runtime/host/fast_kernels.h"

#include <algorithm>

#include "base/math.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/window.h"
#include "runtime/host/normalizations.h"
#include "runtime/host/products.h"
#include "runtime/kernels/packing.h"

namespace dpuforge::runtime {
namespace {

// An operand that broadcasts is first spread over the output.
Kernel Eltwise(const xir::Op& op, const kernels::KernelSet& set) {
  const std::optional<kernels::Combination> combination = CombinationOf(op);
  if (!combination) return {};
  const auto is_whole = [&](size_t k) {
    return op.input(k).output().elements() == op.output().elements();
  };
  if (!is_whole(0) && !is_whole(1)) return {};
  const size_t small = is_whole(0) ? 1 : 0;
  std::optional<StridedCopy> spread;
  if (!is_whole(small))
    spread.emplace(op.shape(), BroadcastStrides(op.input(small).shape(), op.shape()), 0,
                   xir::kFixed8);
  return [&set, spread, small, how = *combination,
          count = op.output().elements()](const Call& call) {
    std::array operands = {call.In<int8_t>(0), call.In<int8_t>(1)};
    if (spread) (*spread)(std::exchange(operands[small], call.Out<int8_t>()), call.output);
    ForEachChunk(call.pool, count, [&](int64_t first, int64_t size) {
      set.combine(how, operands[0] + first, operands[1] + first, call.Out<int8_t>() + first, size);
    });
  };
}

Kernel Pool(const xir::Op& op, const kernels::KernelSet& set) {
  constexpr int64_t kExactInFloat = 1 << 24;  // See dpu::ScaleSum.
  const PoolArithmetic pool = PoolArithmeticOf(op);
  const Window window = ReadWindow(op);
  if (pool.average && (pool.shift < 1 || pool.shift > 31 ||
                       int64_t{window.taps()} * pool.multiplier * 128 > kExactInFloat))
    return {};
  return [&set, pool, window, batch = op.shape()[0], channels = op.shape()[3]](const Call& call) {
    const WindowAxis& h = window.h;
    const WindowAxis& w = window.w;
    const int64_t row_values = int64_t{w.input} * channels;
    const int64_t row_outputs = int64_t{w.output} * channels;
    const int64_t scratch_bytes = row_values * int64_t{sizeof(int32_t)} + kernels::kSlackBytes;
    call.pool.ParallelFor(batch * h.output, scratch_bytes, [&](int index, std::byte* scratch) {
      const int start = index % h.output * h.stride - h.pad_before;
      const int first = std::clamp(start, 0, h.input);
      int8_t* out = call.Out<int8_t>() + index * row_outputs;
      (pool.average ? set.average_pool : set.max_pool)(
          {call.In<int8_t>() + (int64_t{index / h.output} * h.input + first) * row_values,
           std::min(start + h.kernel, h.input) - first, w.input, channels, w.kernel, w.stride,
           w.pad_before, w.output, pool.multiplier, pool.shift, scratch, out});
      if (!pool.average && pool.shift != 0) RescaleValues(out, row_outputs, pool.shift, out);
    });
  };
}

Kernel RampsByChannel(const xir::Op& op, const kernels::KernelSet& set) {
  const ChannelMap map = ChannelMapOf(op, set);
  if (!map) return {};
  return [map, channels = op.shape().back(), count = op.output().elements()](const Call& call) {
    ForEachChunk(call.pool, count, [&](int64_t first, int64_t size) {
      map(static_cast<int>(first % channels), call.In<int8_t>() + first, call.Out<int8_t>() + first,
          size);
    });
  };
}

using Maker = Kernel (*)(const xir::Op&, const kernels::KernelSet&, bool non_negative);

template <Kernel (*kMake)(const xir::Op&, const kernels::KernelSet&)>
Kernel AnySign(const xir::Op& op, const kernels::KernelSet& set, bool /*non_negative*/) {
  return kMake(op, set);
}

// Null for an op that has only its plain kernel.
Maker MakerOf(const xir::Op& op) {
  static const xir::Map<Maker> kTunedKernels = {
      {"eltwise-fix", AnySign<Eltwise>},     {"depthwise-fix", AnySign<Eltwise>},
      {"pool-fix", AnySign<Pool>},           {"ramps-fix", AnySign<RampsByChannel>},
      {"head-matmul-fix", FastHeadProduct},  {"attention-softmax-fix", AnySign<FastSoftmax>},
      {"layer-norm-fix", AnySign<FastNorm>}, {"group-norm-fix", AnySign<FastNorm>}};
  const auto found = kTunedKernels.find(op.type());
  return found != kTunedKernels.end() ? found->second : nullptr;
}

}  // namespace

std::optional<kernels::Combination> CombinationOf(const xir::Op& op) {
  if (MakerOf(op) != AnySign<Eltwise> || op.inputs().size() != 2) return std::nullopt;
  const EltwiseArithmetic arithmetic = EltwiseArithmeticOf(op);
  return kernels::CombinationOf(arithmetic.multiply, arithmetic.read_shifts[0],
                                arithmetic.read_shifts[1], arithmetic.shift, arithmetic.activation);
}

ChannelMap ChannelMapOf(const xir::Op& op, const kernels::KernelSet& set) {
  if (MakerOf(op) != AnySign<RampsByChannel>) return {};
  const RampsArithmetic ramps = RampsArithmeticOf(op);
  if (ramps.stage.shift_cut > 14 ||
      (ramps.kind.gates && (ramps.product_shift < 0 || ramps.product_shift > 14)))
    return {};
  const int channels = op.shape().back();
  const int64_t period = RoundUp(kernels::kSlackBytes, channels);
  const int64_t pitch = period + kernels::kSlackBytes;
  const auto rows = std::make_shared<std::vector<int16_t>>(2 * pitch * ramps.count);
  for (int64_t k = 0; k < ramps.count; ++k) {
    for (int64_t i = 0; i < pitch; ++i) {
      const int64_t at = k * channels + i % channels;
      const int64_t weight{ramps.weights.as<int8_t>()[at]};
      const int64_t bias = (ramps.stage.Accumulate(0, ramps.biases.as<int8_t>()[at]) +
                            (int64_t{1} << ramps.stage.shift_cut)) >>
                           1;
      if (std::abs(bias) + 128 * std::abs(weight) > INT16_MAX) return {};
      (*rows)[2 * k * pitch + i] = static_cast<int16_t>(weight);
      (*rows)[(2 * k + 1) * pitch + i] = static_cast<int16_t>(bias);
    }
  }
  const kernels::RampsJob job = {rows->data(),
                                 period,
                                 ramps.count,
                                 ramps.stage.shift_cut,
                                 static_cast<int16_t>(ramps.kind.lowest_level()),
                                 ramps.kind.gates ? ramps.product_shift : -1};
  return [&set, rows, job](int channel, const int8_t* in, int8_t* out, int64_t count) {
    set.ramps(job, channel, in, out, count);
  };
}

Kernel FastKernel(const xir::Op& op, const kernels::KernelSet& set, bool non_negative) {
  const Maker make = MakerOf(op);
  return make != nullptr ? make(op, set, non_negative) : Kernel();
}

}  // namespace dpuforge::runtime
