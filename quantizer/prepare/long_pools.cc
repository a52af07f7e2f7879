#include "quantizer/prepare/long_pools.h"

#include <algorithm>

#include "base/math.h"
#include "dpu/limits.h"
#include "op_registry/int8/families.h"
#include "op_registry/rewrite.h"

namespace dpuforge::quantizer {
namespace {

constexpr int kMaxRow = 64;  // With that, 256 rows fit the banks.

// One that divides the length, unless all such rows are too short.
int RowLength(int length) {
  for (int row = kMaxRow; row * dpu::kMaxAluKernel >= length; --row) {
    if (length % row == 0) return row;
  }
  return kMaxRow;
}

xir::Op* Fold(xir::Op& op, Builder& builder) {
  const bool averages = op.type() == "reduction_mean" || op.type() == "avgpool2d";
  if (!averages && op.type() != "reduction_max" && op.type() != "maxpool2d") return nullptr;
  const std::optional<Window> window = int8::PoolWindow(op);
  if (!window || WhyFloatOnly(op)) return nullptr;
  const xir::Shape& shape = op.input().shape();
  const auto is_whole = [](const WindowAxis& axis, int extent) {
    return axis.kernel == extent && axis.pad_before == 0 && axis.pad_after == 0;
  };
  const int64_t pixels = int64_t{shape[1]} * shape[2];
  if (!is_whole(window->h, shape[1]) || !is_whole(window->w, shape[2]) ||
      std::max(shape[1], shape[2]) <= dpu::kMaxAluKernel || pixels > kMaxRow * dpu::kMaxAluKernel)
    return nullptr;
  const int length = static_cast<int>(pixels);
  const int row = RowLength(length);
  const int rows = CeilDiv(length, row);
  const int missing = rows * row - length;
  xir::Op* map = &builder.Reshape(op.input(), {shape[0], 1, length, shape[3]});
  if (missing > 0) {  // The last element again changes no maximum.
    map = &builder.Add("pad", {map},
                       {{"paddings", xir::Ints{0, 0, 0, 0, 0, missing, 0, 0}},
                        {"mode", std::string(averages ? "CONSTANT" : "SYMMETRIC")}});
  }
  xir::Op* pool = &builder.Add(averages ? "reduction_mean" : "reduction_max",
                               {&builder.Reshape(*map, {shape[0], rows, row, shape[3]})},
                               {{"axis", xir::Ints{1, 2}}, {"keep_dims", true}});
  if (missing > 0 && averages) {
    const float factor = static_cast<float>(rows * row) / static_cast<float>(length);
    pool = &builder.Add("mul", {pool, &builder.Floats({1}, {factor})});
  }
  return &builder.Reshape(*pool, op.shape());
}

}  // namespace

void FoldLongPools(xir::Graph& graph) { Sweep(graph, {Fold}); }

}  // namespace dpuforge::quantizer
