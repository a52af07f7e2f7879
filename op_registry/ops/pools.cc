// Max and average pools, float and int8.
#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/ops/families.h"
#include "op_registry/window.h"

namespace dpuforge::ops {
namespace {

// The part of one window position that is not padding.
struct Extent {
  Extent(const WindowAxis& axis, int output) {
    const int start = output * axis.stride - axis.pad_before;
    begin = std::max(start, 0);
    end = std::max(begin, std::min(start + axis.kernel, axis.input));
  }
  int begin;
  int end;
};

// `finish` gets a channel's combined value and the number of real pixels in it.
template <class T, class Value, class Combine, class Finish>
Kernel Pooling(const xir::Op& op, Value start, Combine combine, Finish finish) {
  return [=, window = ReadWindow(op), batch = op.shape()[0],
          channels = op.shape()[3]](const Call& call) {
    call.pool.ParallelFor(
        batch * window.h.output, channels * int64_t{sizeof(Value)},
        [&](int index, std::byte* scratch) {
          const Extent rows(window.h, index % window.h.output);
          const int64_t first_row = int64_t{index / window.h.output} * window.h.input;
          T* out = call.Out<T>() + int64_t{index} * window.w.output * channels;
          const std::span values(reinterpret_cast<Value*>(scratch), channels);
          for (int x = 0; x < window.w.output; ++x) {
            const Extent columns(window.w, x);
            std::ranges::fill(values, start);
            for (int row = rows.begin; row < rows.end; ++row) {
              for (int column = columns.begin; column < columns.end; ++column) {
                const T* pixel =
                    call.In<T>() + ((first_row + row) * window.w.input + column) * channels;
                std::transform(values.begin(), values.end(), pixel, values.begin(), combine);
              }
            }
            const int real = (rows.end - rows.begin) * (columns.end - columns.begin);
            out = std::transform(values.begin(), values.end(), out,
                                 [&](Value value) { return finish(value, real); });
          }
        });
  };
}

Kernel FloatMax(const xir::Op& op) {
  return Pooling<float>(
      op, -std::numeric_limits<float>::infinity(),
      [](float best, float x) { return x > best || std::isnan(x) ? x : best; },
      [](float best, int) { return best; });
}

Kernel FloatAverage(const xir::Op& op) {
  const int area = CountsPadding(op) ? ReadWindow(op).taps() : 0;
  return Pooling<float>(op, 0.0, std::plus<>(), [area](double sum, int real) {
    return static_cast<float>(sum / std::max(area, real));
  });
}

}  // namespace

Kernel FixedPool(const xir::Op& op) {
  const PoolArithmetic pool = PoolArithmeticOf(op);
  if (pool.average) {
    return Pooling<int8_t>(op, int64_t{0}, std::plus<>(), [pool](int64_t sum, int) {
      return dpu::ScaleSum(sum, pool.multiplier, pool.shift);
    });
  }
  return Pooling<int8_t>(
      op, int8_t{INT8_MIN}, [](int8_t best, int8_t x) { return std::max(best, x); },
      [pool](int8_t best, int) { return dpu::Requantize(best, pool.shift); });
}

OpDef Pool(const char* type, const char* doc, xir::DataType data_type,
           Kernel (*prepare)(const xir::Op&)) {
  return {.type = type,
          .doc = doc,
          .layout = Layout::kFixed,
          .window = {WindowKind::kPool},
          .in_xir = true,
          .infer =
              [data_type](const xir::Op& op) {
                RequireType(op, data_type);
                const Window window = ReadWindow(op);
                if (window.h.dilation > 1 || window.w.dilation > 1)
                  throw Error("a pool has no dilation");
                const xir::Shape& input = op.input().shape();
                return TensorType{{input[0], window.h.output, window.w.output, input[3]},
                                  data_type};
              },
          .prepare = prepare};
}

std::vector<OpDef> Pools() {
  return {Pool("maxpool2d", "The largest value of each window.", xir::kFloat32, FloatMax),
          Pool("avgpool2d", "The mean of each window.", xir::kFloat32, FloatAverage)};
}

}  // namespace dpuforge::ops
