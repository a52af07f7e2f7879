// Operators that combine the elements along some axes.
#include <algorithm>
#include <cmath>
#include <limits>

#include "op_registry/ops/families.h"
#include "op_registry/strides.h"

namespace dpuforge::ops {
namespace {

// The input's shape with the reduced axes set to `extent`.
xir::Shape MarkReduced(const xir::Op& op, int extent) {
  xir::Shape shape = op.input().shape();
  for (const int axis : op.attr<xir::Ints>("axis"))
    shape[NormalizeAxis(axis, op.input().rank())] = extent;
  return shape;
}

TensorType InferReduction(const xir::Op& op) {
  RequireType(op, xir::kFloat32);
  xir::Shape shape = MarkReduced(op, op.attr("keep_dims", false) ? 1 : 0);
  std::erase(shape, 0);
  return {shape.empty() ? xir::Shape{1} : shape, xir::kFloat32};
}

template <class Combine>
OpDef Reduction(const char* type, const char* doc, double start, Combine combine,
                bool divide = false) {
  return {.type = type,
          .doc = doc,
          .layout = Layout::kAxes,
          .in_xir = true,
          .infer = InferReduction,
          .prepare = [=](const xir::Op& op) -> Kernel {
            const xir::Shape& input = op.input().shape();
            const Walk walk(input, {BroadcastStrides(MarkReduced(op, 1), input)});
            const int64_t count = op.output().elements();
            const int64_t divisor = divide ? op.input().output().elements() / count : 1;
            return [=](const Call& call) {
              std::vector<double> values(count, start);
              walk.ForEachRun([&](int64_t position, const Walk::Offsets& at) {
                for (int64_t i = 0; i < walk.run_length(); ++i) {
                  double& value = values[at[0] + i * walk.run_steps()[0]];
                  value = combine(value, call.In<float>()[position + i]);
                }
              });
              std::ranges::transform(values, call.Out<float>(),
                                     [&](double v) { return v / static_cast<double>(divisor); });
            };
          }};
}

OpDef Softmax() {
  return {.type = "softmax",
          .doc = "exp(x), scaled to sum to 1 along `axis`.",
          .layout = Layout::kAxes,
          .in_xir = true,
          .infer =
              [](const xir::Op& op) {
                AxisOf(op);
                return SameFloats(op);
              },
          .prepare = [](const xir::Op& op) -> Kernel {
            return [split = AxisSplit(op.shape(), AxisOf(op))](const Call& call) {
              const int64_t end = split.extent * split.inner;
              for (int64_t line = 0; line < split.outer * split.inner; ++line) {
                const int64_t first = line / split.inner * end + line % split.inner;
                const float* in = call.In<float>() + first;
                float* out = call.Out<float>() + first;
                float largest = in[0];
                for (int64_t i = 0; i < end; i += split.inner) largest = std::max(largest, in[i]);
                double sum = 0;
                for (int64_t i = 0; i < end; i += split.inner)
                  sum += out[i] = std::exp(in[i] - largest);
                for (int64_t i = 0; i < end; i += split.inner)
                  out[i] = static_cast<float>(out[i] / sum);
              }
            };
          }};
}

}  // namespace

std::vector<OpDef> Reductions() {
  return {Reduction("reduction_sum", "The sum over the axes in `axis`.", 0, std::plus<>()),
          Reduction("reduction_mean", "The mean over the axes in `axis`.", 0, std::plus<>(), true),
          Reduction("reduction_max", "The maximum over the axes in `axis`.",
                    -std::numeric_limits<double>::infinity(),
                    [](double best, double x) { return x > best || std::isnan(x) ? x : best; }),
          Softmax()};
}

}  // namespace dpuforge::ops
