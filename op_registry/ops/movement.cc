// Operators that move elements of any type without changing them.
#include <algorithm>
#include <cstring>

#include "base/math.h"
#include "base/text.h"
#include "op_registry/numeric/array.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/families.h"

namespace dpuforge::ops {
namespace {

OpDef Identity(const char* type, const char* doc) {
  return {.type = type, .doc = doc, .in_xir = true, .infer = SameAsInput};
}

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

OpDef Transpose() {
  return {.type = "transpose",
          .doc = "Axis i of the result is axis `order`[i] of the input.",
          .in_xir = true,
          .infer =
              [](const xir::Op& op) {
                const auto& order = op.attr<xir::Ints>("order");
                CheckOrder(order, op.input().rank());
                return TensorType{Permuted(op.input().shape(), order), op.input().data_type()};
              },
          .prepare =
              [](const xir::Op& op) {
                return Copying(StridedCopy::Transpose(op.input().shape(),
                                                      op.attr<xir::Ints>("order"), op.data_type()));
              }};
}

OpDef Concat() {
  return {.type = "concat",
          .doc = "Joins tensors along `axis`.",
          .args = {{.max = ArgDef::kMany}},
          .layout = Layout::kAxes,
          .in_xir = true,
          .infer =
              [](const xir::Op& op) {
                RequireType(op, op.input().data_type());
                return TensorType{ConcatShape(op), op.input().data_type()};
              },
          .prepare = [](const xir::Op& op) -> Kernel {
            const int64_t rows = AxisSplit(op.shape(), AxisOf(op)).outer;
            std::vector<int64_t> row_bytes;
            for (const xir::Op* input : op.inputs())
              row_bytes.push_back(input->output().bytes() / rows);
            return [=, pitch = op.output().bytes() / rows](const Call& call) {
              ForEachChunk(
                  call.pool, rows,
                  [&](int64_t first, int64_t count) {
                    char* out = call.Out<char>() + first * pitch;
                    for (size_t k = 0; k < row_bytes.size(); out += row_bytes[k++]) {
                      CopyPlane({count, row_bytes[k], {row_bytes[k], 1}, {pitch, 1}}, 1,
                                call.In<char>(k) + first * row_bytes[k], out);
                    }
                  },
                  pitch);
            };
          }};
}

}  // namespace

std::vector<OpDef> Movement() {
  return {Identity("identity", "Its input. Each result of a model ends in one."),
          Identity("upload", "Where a tensor enters a DPU subgraph."),
          Identity("download", "Where a tensor leaves a DPU subgraph."),
          Reshape("reshape"),
          FixedPoint(Reshape("reshape-fix")),
          Reshape("flatten"),
          Reshape("squeeze"),
          Transpose(),
          Concat()};
}

}  // namespace dpuforge::ops
