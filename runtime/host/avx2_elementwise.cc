// Loops simple enough for the compiler to vectorise.
#ifdef __x86_64__

#include <algorithm>

#include "base/math.h"
#include "op_registry/fixed_point.h"
#include "op_registry/window.h"
#include "runtime/host/avx2.h"

namespace dpuforge::runtime::avx2 {
namespace {

constexpr int64_t kChunkValues = 1 << 15;
constexpr int kMaxShift = 24;

struct Pair {
  bool multiply;
  int read_a;
  int read_b;
  int shift;  // At least 1.
  int lowest;
};

DPUFORGE_AVX2 void Combine(Pair pair, const int8_t* __restrict a, const int8_t* __restrict b,
                           int8_t* __restrict out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const int x = dpu::AlignOperand(a[i], pair.read_a);
    const int y = dpu::AlignOperand(b[i], pair.read_b);
    const int rounded = (((pair.multiply ? x * y : x + y) >> (pair.shift - 1)) + 1) >> 1;
    out[i] = static_cast<int8_t>(std::clamp<int>(rounded, pair.lowest, INT8_MAX));
  }
}

// `rows` is the first real row of the windows, and `count` their number.
DPUFORGE_AVX2 void MaxOfRows(const WindowAxis& axis, int64_t channels,
                             const int8_t* __restrict rows, int count, int8_t* __restrict out) {
  std::fill_n(out, axis.output * channels, INT8_MIN);
  for (int row = 0; row < count; ++row) {
    for (int x = 0; x < axis.output; ++x) {
      const int start = x * axis.stride - axis.pad_before;
      for (int column = std::max(start, 0); column < std::min(start + axis.kernel, axis.input);
           ++column) {
        const int8_t* pixel = rows + (int64_t{row} * axis.input + column) * channels;
        for (int64_t c = 0; c < channels; ++c)
          out[x * channels + c] = std::max(out[x * channels + c], pixel[c]);
      }
    }
  }
}

}  // namespace

Kernel Eltwise(const xir::Op& op) {
  const EltwiseArithmetic arithmetic = EltwiseArithmeticOf(op);
  const bool relu = arithmetic.activation == dpu::Activation::kRelu;
  if (op.inputs().size() != 2 || op.input(0).shape() != op.input(1).shape() ||
      arithmetic.total_shift() < 1 || arithmetic.total_shift() > kMaxShift ||
      (!relu && arithmetic.activation != dpu::Activation::kNone)) {
    return {};
  }
  const Pair pair = {arithmetic.multiply, arithmetic.read_shifts[0], arithmetic.read_shifts[1],
                     arithmetic.total_shift(), relu ? 0 : INT8_MIN};
  return [pair, count = op.output().elements()](const Call& call) {
    call.pool.ParallelFor(static_cast<int>(CeilDiv(count, kChunkValues)), [&](int index) {
      const int64_t first = index * kChunkValues;
      Combine(pair, call.In<int8_t>(0) + first, call.In<int8_t>(1) + first,
              call.Out<int8_t>() + first, std::min(kChunkValues, count - first));
    });
  };
}

Kernel MaxPool(const xir::Op& op) {
  const PoolArithmetic pool = PoolArithmeticOf(op);
  if (pool.average || pool.shift != 0) return {};
  return [window = ReadWindow(op), batch = op.shape()[0],
          channels = int64_t{op.shape()[3]}](const Call& call) {
    const WindowAxis& h = window.h;
    call.pool.ParallelFor(batch * h.output, [&](int index) {
      const int start = index % h.output * h.stride - h.pad_before;
      const int first = std::clamp(start, 0, h.input);
      const int8_t* rows = call.In<int8_t>() + (int64_t{index / h.output} * h.input + first) *
                                                   window.w.input * channels;
      MaxOfRows(window.w, channels, rows, std::min(start + h.kernel, h.input) - first,
                call.Out<int8_t>() + index * channels * window.w.output);
    });
  };
}

}  // namespace dpuforge::runtime::avx2

#endif
