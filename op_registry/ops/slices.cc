// Operators that read a tensor of any type at regular steps.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/families.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

OpDef Broadcast() {
  return {.type = "broadcast",
          .doc = "Repeats the axes of length 1 to give `shape`.",
          .layout = Layout::kAxes,
          .per_axis_attrs = {"shape"},
          .infer =
              [](const xir::Op& op) {
                const auto& shape = op.attr<xir::Ints>("shape");
                if (BroadcastShape(op.input().shape(), shape) != shape)
                  throw Error("shape {} cannot become {}", ListText(op.input().shape()),
                              ListText(shape));
                return TensorType{shape, op.input().data_type()};
              },
          .prepare =
              [](const xir::Op& op) {
                return Copying({op.shape(), BroadcastStrides(op.input().shape(), op.shape()), 0,
                                op.data_type()});
              },
          .work =
              [](const xir::Op& op) {
                return CopyWork(op.shape(), BroadcastStrides(op.input().shape(), op.shape()),
                                op.data_type());
              }};
}

TensorType InferStridedView(const xir::Op& op) {
  const auto& shape = op.attr<xir::Ints>("shape");
  const auto& steps = op.attr<Strides>("steps");
  xir::CheckShape(shape, op.input().data_type());
  const int64_t elements = op.input().output().elements();
  int64_t first = op.attr<int64_t>("offset");
  int64_t last = first;
  bool inside = steps.size() == shape.size() && first >= 0 && last < elements;
  for (size_t i = 0; inside && i < shape.size(); ++i) {
    (steps[i] < 0 ? first : last) += (shape[i] - 1) * std::clamp(steps[i], -elements, elements);
    inside = first >= 0 && last < elements;
  }
  if (!inside) throw Error("it reads outside its input of {} elements", elements);
  return {shape, op.input().data_type()};
}

OpDef StridedView() {
  return {.type = "strided-view",
          .doc =
              "The elements at `offset` plus multiples of `steps`, as `shape`: a flip, a diagonal "
              "or sliding windows.",
          .infer = InferStridedView,
          .prepare =
              [](const xir::Op& op) {
                return Copying({op.shape(), op.attr<Strides>("steps"), op.attr<int64_t>("offset"),
                                op.data_type()});
              },
          .work =
              [](const xir::Op& op) {
                return CopyWork(op.shape(), op.attr<Strides>("steps"), op.data_type());
              }};
}

}  // namespace

std::vector<OpDef> Slices() { return {Broadcast(), StridedView()}; }

}  // namespace dpuforge::ops
