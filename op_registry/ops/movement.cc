// Operators that move elements of any type without changing them.
#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/array.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/families.h"
#include "op_registry/registry.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

OpDef Identity(const char* type, const char* doc) {
  return {.type = type, .doc = doc, .in_xir = true, .infer = SameAsInput};
}

OpDef Transpose() {
  return {
      .type = "transpose",
      .doc = "Axis i of the result is axis `order`[i] of the input.",
      .in_xir = true,
      .infer =
          [](const xir::Op& op) {
            const xir::Ints& order = OrderOf(op);
            CheckOrder(order, op.input().rank());
            return TensorType{Permuted(op.input().shape(), order), op.input().data_type()};
          },
      .prepare =
          [](const xir::Op& op) {
            return Copying(StridedCopy::Transpose(op.input().shape(), OrderOf(op), op.data_type()));
          },
      .work =
          [](const xir::Op& op) {
            return TransposeWork(op.input().shape(), OrderOf(op), op.data_type());
          }};
}

xir::Shape ConcatShape(const xir::Op& op) {
  const int axis = AxisOf(op);
  xir::Shape shape = op.input().shape();
  int64_t total = 0;
  for (const xir::Op* input : op.inputs()) {
    if (input->rank() == op.input().rank()) shape[axis] = input->shape()[axis];
    if (input->shape() != shape) {
      throw Error("shapes {} and {} cannot be joined along axis {}", ListText(op.input().shape()),
                  ListText(input->shape()), axis);
    }
    total += shape[axis];
  }
  shape[axis] = static_cast<int>(std::min<int64_t>(total, INT32_MAX));
  if (total > shape[axis]) throw Error("its result is past the limit of 2 GiB");
  return shape;
}

Kernel Joining(const xir::Op& op) {
  const int64_t rows = AxisSplit(op.shape(), AxisOf(op)).outer;
  std::vector<std::pair<int64_t, int>> pieces;  // Bytes in a row, and shift.
  for (const xir::Op* input : op.inputs())
    pieces.emplace_back(input->output().bytes() / rows,
                        IsFixedPoint(op) ? RescaleShift(*input, op) : 0);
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

Work JoiningWork(const xir::Op& op) {
  const int64_t rows = AxisSplit(op.shape(), AxisOf(op)).outer;
  Work work;
  for (const xir::Op* input : op.inputs())
    work.Add(CopyWork(Elements(*input), op.data_type(), input->output().elements() / rows));
  return work;
}

}  // namespace

// AMD's quantizer may give the shape as a second argument; the stored result is then trusted.
OpDef Reshape(const char* type) {
  return {
      .type = type,
      .doc = "The same elements in another `shape`.",
      .args = {{}, {.name = "shape", .min = 0}},
      .in_xir = true,
      .infer = [](const xir::Op& op) {
        xir::Shape shape = op.inputs("shape").empty() ? op.attr("shape", op.shape()) : op.shape();
        const int64_t elements = op.input().output().elements();
        if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
          *open = 1;
          *open = static_cast<int>(elements / std::max<int64_t>(xir::ElementCount(shape), 1));
        }
        if (xir::ElementCount(shape) != elements) {
          throw Error("shape {} cannot become {}", ListText(op.input().shape()), ListText(shape));
        }
        return TensorType{shape, op.input().data_type()};
      }};
}

OpDef Concat(const char* type, const char* doc, Layout layout) {
  return {.type = type,
          .doc = doc,
          .args = {{.max = ArgDef::kMany}},
          .layout = layout,
          .in_xir = true,
          .infer =
              [](const xir::Op& op) {
                RequireType(op, IsFixedPoint(op) ? xir::kFixed8 : op.input().data_type());
                return TensorType{ConcatShape(op), op.input().data_type()};
              },
          .prepare = Joining,
          .work = JoiningWork};
}

std::vector<OpDef> Movement() {
  return {Identity("identity", "Its input. Each result of a model ends in one."),
          Identity("upload", "Where a tensor enters a DPU subgraph."),
          Identity("download", "Where a tensor leaves a DPU subgraph."),
          Reshape("reshape"),
          Reshape("flatten"),
          Reshape("squeeze"),
          Transpose(),
          Concat("concat", "Joins tensors along `axis`.", Layout::kAxes)};
}

}  // namespace dpuforge::ops
