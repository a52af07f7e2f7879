// Operators that find where the largest or smallest elements are. NaN counts as the largest, and
// of equal elements the first comes first.
#include <algorithm>
#include <numeric>

#include "op_registry/numeric/array.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/numbers.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

template <class T>
bool Below(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

xir::Shape WithExtent(const xir::Op& op, int extent) {
  RequireNumbers(op);
  xir::Shape shape = op.input().shape();
  if (extent > shape[AxisOf(op)])
    throw Error("it cannot take {} of {} elements", extent, shape[AxisOf(op)]);
  shape[AxisOf(op)] = extent;
  return shape;
}

template <class T>
Kernel Sorting(const xir::Op& op) {
  return [from = AxisSplit(op.input().shape(), AxisOf(op)), to = AxisSplit(op.shape(), AxisOf(op)),
          descending = op.attr<bool>("descending")](const Call& call) {
    thread_local std::vector<int> order;
    order.resize(from.extent);
    for (int64_t line = 0; line < from.lines(); ++line) {
      const T* in = call.In<T>() + from.First(line);
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + to.extent, order.end(), [&](int i, int j) {
        const T first = in[(descending ? j : i) * from.inner];
        const T second = in[(descending ? i : j) * from.inner];
        return Below(first, second) || (!Below(second, first) && i < j);
      });
      for (int64_t i = 0; i < to.extent; ++i)
        call.Out<int64_t>()[to.First(line) + i * to.inner] = order[i];
    }
  };
}

// Each element is compared with the top of a heap, which the chosen ones pass through.
Work SortingWork(const xir::Op& op) {
  const double depth = std::log2(1.0 + op.shape()[AxisOf(op)]);
  return {Effort::kScalarStep, 2 * Elements(op.input()) + 4 * Elements(op) * depth};
}

template <class T, class Index>
Kernel FindingExtreme(const xir::Op& op, bool largest) {
  return [largest, split = AxisSplit(op.input().shape(), AxisOf(op))](const Call& call) {
    for (int64_t line = 0; line < split.lines(); ++line) {
      const T* in = call.In<T>() + split.First(line);
      int64_t best = 0;
      for (int64_t i = 1; i < split.extent && !std::isnan(in[best * split.inner]); ++i) {
        const T x = in[i * split.inner];
        const T held = in[best * split.inner];
        if (std::isnan(x) || (largest ? x > held : x < held)) best = i;
      }
      call.Out<Index>()[line] = static_cast<Index>(best);
    }
  };
}

// AMD's files hold the index as a float.
OpDef Extreme(const char* type, const char* doc, bool largest) {
  return {.type = type,
          .doc = doc,
          .layout = Layout::kAxes,
          .infer =
              [](const xir::Op& op) {
                const bool as_float =
                    op.attrs().Has("data_type")
                        ? op.attr<std::string>("data_type") == xir::kFloat32.name()
                        : op.rank() > 0 && op.data_type() == xir::kFloat32;
                return TensorType{WithExtent(op, 1), as_float ? xir::kFloat32 : xir::kInt64};
              },
          .prepare =
              [largest](const xir::Op& op) {
                return DispatchNumber(op, [&]<class T>(T) {
                  return op.data_type() == xir::kFloat32 ? FindingExtreme<T, float>(op, largest)
                                                         : FindingExtreme<T, int64_t>(op, largest);
                });
              }};
}

}  // namespace

std::vector<OpDef> Ordering() {
  return {Extreme("argmax", "The index of the first maximum along `axis`.", true),
          Extreme("argmin", "The index of the first minimum along `axis`; a NaN wins.", false),
          {.type = "sort-indices",
           .doc = "The indices of the first `count` elements along `axis` in sorted order, which "
                  "may be `descending`.",
           .layout = Layout::kAxes,
           .infer =
               [](const xir::Op& op) {
                 return TensorType{WithExtent(op, op.attr<int>("count")), xir::kInt64};
               },
           .prepare =
               [](const xir::Op& op) {
                 return DispatchNumber(op, [&]<class T>(T) { return Sorting<T>(op); });
               },
           .work = SortingWork}};
}

}  // namespace dpuforge::ops
