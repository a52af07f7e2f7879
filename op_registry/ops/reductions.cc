// Operators that combine the elements along some axes.
#include <algorithm>
#include <limits>

#include "op_registry/numeric/strides.h"
#include "op_registry/ops/numbers.h"

namespace dpuforge::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Floats are combined in double, so that the order of a long sum hardly matters.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, T, double>;

// Infinity stands for the end of an integer's range.
template <class T>
Total<T> Start(double start) {
  if (std::is_integral_v<T> && std::isinf(start)) return start < 0 ? INT64_MIN : INT64_MAX;
  return static_cast<Total<T>>(start);
}

// The input's shape with the reduced axes set to `extent`.
xir::Shape MarkReduced(const xir::Op& op, int extent) {
  xir::Shape shape = op.input().shape();
  for (const int axis : op.attr<xir::Ints>("axis"))
    shape[NormalizeAxis(axis, op.input().rank())] = extent;
  return shape;
}

TensorType InferReduction(const xir::Op& op) {
  RequireNumbers(op);
  xir::Shape shape = MarkReduced(op, op.attr("keep_dims", false) ? 1 : 0);
  std::erase(shape, 0);
  return {shape.empty() ? xir::Shape{1} : shape, op.input().data_type()};
}

template <class T, class Combine>
Kernel Reducing(const xir::Op& op, Total<T> start) {
  const xir::Shape& input = op.input().shape();
  const Walk walk(input, {BroadcastStrides(MarkReduced(op, 1), input)});
  const int64_t count = op.output().elements();
  const int64_t divisor =
      op.type() == "reduction_mean" ? op.input().output().elements() / count : 1;
  return [=](const Call& call) {
    thread_local std::vector<Total<T>> totals;
    totals.assign(count, start);
    walk.ForEachRun([&](int64_t position, const Walk::Offsets& at) {
      Total<T>* total = &totals[at[0]];
      const T* in = call.In<T>() + position;
      const int64_t step = walk.run_steps()[0];
      for (int64_t i = 0, length = walk.run_length(); i < length; ++i)
        total[i * step] = Combine()(total[i * step], Total<T>{in[i]});
    });
    std::ranges::transform(totals, call.Out<T>(), [&](Total<T> total) {
      return static_cast<T>(total / static_cast<Total<T>>(divisor));
    });
  };
}

template <class Combine>
OpDef Reduction(const char* type, const char* what, double start, bool in_xir = true) {
  return {.type = type,
          .doc = fmt::format("The {} over the axes in `axis`.", what),
          .layout = Layout::kAxes,
          .in_xir = in_xir,
          .infer = InferReduction,
          .prepare = [start](const xir::Op& op) {
            return DispatchNumber(
                op, [&]<class T>(T) { return Reducing<T, Combine>(op, Start<T>(start)); });
          }};
}

template <class Combine>
OpDef Scan(const char* type, const char* what, double start) {
  return {.type = type,
          .doc = fmt::format("The running {} along `axis`.", what),
          .layout = Layout::kAxes,
          .infer =
              [](const xir::Op& op) {
                RequireNumbers(op);
                AxisOf(op);
                return SameAsInput(op);
              },
          .prepare =
              [start](const xir::Op& op) {
                return DispatchNumber(op, [&]<class T>(T) -> Kernel {
                  return [start, split = AxisSplit(op.shape(), AxisOf(op))](const Call& call) {
                    for (int64_t line = 0; line < split.lines(); ++line) {
                      Total<T> total = Start<T>(start);
                      for (int64_t i = 0, at = split.First(line); i < split.extent;
                           ++i, at += split.inner) {
                        total = Combine()(total, Total<T>{call.In<T>()[at]});
                        call.Out<T>()[at] = static_cast<T>(total);
                      }
                    }
                  };
                });
              }};
}

}  // namespace

std::vector<OpDef> Reductions() {
  return {Reduction<Plus>("reduction_sum", "sum", 0),
          Reduction<Plus>("reduction_mean", "mean", 0),
          Reduction<Times>("reduction_product", "product", 1),
          Reduction<Larger>("reduction_max", "maximum", -kInfinity),
          Reduction<Smaller>("reduction_min", "minimum", kInfinity, false),
          Scan<Plus>("cumulative-sum", "sum", 0),
          Scan<Times>("cumulative-product", "product", 1),
          Scan<Larger>("cumulative-max", "maximum", -kInfinity),
          Scan<Smaller>("cumulative-min", "minimum", kInfinity)};
}

}  // namespace dpuforge::ops
