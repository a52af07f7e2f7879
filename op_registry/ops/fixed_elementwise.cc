// The int8 operators that work element by element.
#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/vectorised.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/families.h"

namespace dpuforge::ops {
namespace {

Kernel Eltwise(const xir::Op& op) {
  std::vector<Walk> walks;
  for (const xir::Op* input : op.inputs())
    walks.push_back({op.shape(), {BroadcastStrides(input->shape(), op.shape())}});
  return [walks, arithmetic = EltwiseArithmeticOf(op),
          count = op.output().elements()](const Call& call) {
    call.pool.ParallelFor(1, count * int64_t{sizeof(int)}, [&](int /*index*/, std::byte* scratch) {
      const std::span values(reinterpret_cast<int*>(scratch), count);
      std::ranges::fill(values, arithmetic.multiply ? 1 : 0);
      for (size_t k = 0; k < walks.size(); ++k) {
        const Walk& walk = walks[k];
        walk.ForEachRun([&](int64_t position, const Walk::Offsets& at) {
          for (int64_t i = 0; i < walk.run_length(); ++i) {
            const int aligned = dpu::AlignOperand(
                call.In<int8_t>(k)[at[0] + i * walk.run_steps()[0]], arithmetic.read_shifts[k]);
            int& value = values[position + i];
            value = arithmetic.multiply ? value * aligned : value + aligned;
          }
        });
      }
      std::ranges::transform(values, call.Out<int8_t>(), [&](int value) {
        return dpu::Requantize(value, arithmetic.total_shift(), arithmetic.activation);
      });
    });
  };
}

Kernel Concat(const xir::Op& op) {
  const int64_t rows = AxisSplit(op.shape(), AxisOf(op)).outer;
  std::vector<std::pair<int64_t, int>> pieces;  // Bytes in a row, and shift.
  for (const xir::Op* input : op.inputs())
    pieces.emplace_back(input->output().bytes() / rows, RescaleShift(*input, op));
  return [=, pitch = op.output().bytes() / rows](const Call& call) {
    ForEachChunk(
        call.pool, rows,
        [&](int64_t first, int64_t count) {
          int8_t* out = call.Out<int8_t>() + first * pitch;
          for (size_t k = 0; k < pieces.size(); out += pieces[k++].first) {
            const auto [bytes, shift] = pieces[k];
            const int8_t* in = call.In<int8_t>(k) + first * bytes;
            std::array<int8_t, 8192> rescaled;  // Short rows are shifted together, as one long run.
            if (shift != 0 && count * bytes > std::ssize(rescaled)) {
              for (int64_t row = 0; row < count; ++row)
                RescaleValues(in + row * bytes, bytes, shift, out + row * pitch);
              continue;
            }
            if (shift != 0)
              RescaleValues(std::exchange(in, rescaled.data()), count * bytes, shift,
                            rescaled.data());
            CopyPlane({count, bytes, {bytes, 1}, {pitch, 1}}, 1, in, out);
          }
        },
        pitch);
  };
}

Kernel HardSigmoid(const xir::Op& op) {
  const int position = PositionOf(op.input());
  if (position < 0 || position > 32) throw Error("its input cannot have fix position {}", position);
  const int shift = dpu::kSixthShift + RescaleShift(op.input(), op);
  return [=, count = op.output().elements()](const Call& call) {
    std::transform(call.In<int8_t>(), call.In<int8_t>() + count, call.Out<int8_t>(),
                   [&](int8_t q) { return dpu::HardSigmoid(q, position, shift); });
  };
}

DPUFORGE_VECTORISED void ApplySlopes(PreluArithmetic shifts, const int8_t* __restrict in,
                                     int64_t pixels, const int8_t* __restrict slopes,
                                     int64_t channels, int8_t* __restrict out) {
  // dpu::Requantize, for values that are too small to need its 64 bits.
  const auto requantize = [](int value, int shift) {
    return (((value << std::clamp(1 - shift, 0, 9)) >> std::clamp(shift - 1, 0, 31)) + 1) >> 1;
  };
  for (int64_t at = 0; at < pixels * channels; at += channels) {
    for (int64_t c = 0; c < channels; ++c) {
      const int value = requantize(std::max<int>(in[at + c], 0), shifts.positive_shift) +
                        requantize(std::min<int>(in[at + c], 0) * slopes[c], shifts.negative_shift);
      out[at + c] = static_cast<int8_t>(std::clamp(value, INT8_MIN, INT8_MAX));
    }
  }
}

// The slopes are an `input` too, since AMD's library gives an op that it does not know no other.
OpDef Prelu() {
  return {.type = "prelu-fix",
          .doc = "int8 PReLU or leaky ReLU. The second input holds one slope, or one a channel.",
          .args = {{.min = 2, .max = 2}},
          .fixed_point = true,
          .infer =
              [](const xir::Op& op) {
                RequireType(op, xir::kFixed8);
                const int64_t slopes = op.input(1).output().elements();
                if (slopes != 1 && slopes != op.input().shape().back())
                  throw Error("{} slopes do not fit {} channels", slopes,
                              op.input().shape().back());
                return SameAsInput(op);
              },
          .prepare = [](const xir::Op& op) -> Kernel {
            return [shifts = PreluArithmeticOf(op), count = op.output().elements(),
                    slopes = op.input(1).output().elements()](const Call& call) {
              ForEachChunk(
                  call.pool, count / slopes,
                  [&](int64_t first, int64_t pixels) {
                    ApplySlopes(shifts, call.In<int8_t>() + first * slopes, pixels,
                                call.In<int8_t>(1), slopes, call.Out<int8_t>() + first * slopes);
                  },
                  slopes);
            };
          }};
}

OpDef Fixed(const char* type, const char* doc, int max_inputs, xir::Shape (*shape)(const xir::Op&),
            Kernel (*prepare)(const xir::Op&)) {
  return {.type = type,
          .doc = doc,
          .args = {{.max = max_inputs}},
          .fixed_point = true,
          .in_xir = true,
          .infer =
              [shape](const xir::Op& op) {
                RequireType(op, xir::kFixed8);
                return TensorType{shape(op), xir::kFixed8};
              },
          .prepare = prepare};
}

}  // namespace

std::vector<OpDef> FixedElementwise() {
  return {Fixed("eltwise-fix", "An int8 sum or product, with its activation.", ArgDef::kMany,
                BroadcastInputs, Eltwise),
          Fixed("depthwise-fix", "The same, where one operand broadcasts.", ArgDef::kMany,
                BroadcastInputs, Eltwise),
          Fixed("concat-fix", "`concat` in int8; each input is shifted to the result's position.",
                ArgDef::kMany, ConcatShape, Concat),
          Fixed("hard-sigmoid-fix", "`hard-sigmoid` in int8, with 2731 / 2^14 for 1/6.", 1,
                BroadcastInputs, HardSigmoid),
          Prelu()};
}

}  // namespace dpuforge::ops
