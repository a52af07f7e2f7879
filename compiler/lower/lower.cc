#include "compiler/lower/lower.h"

#include "base/error.h"
#include "compiler/lower/lowering.h"
#include "compiler/partition/partition.h"

namespace dpuforge::compiler {
namespace {

constexpr size_t kMaxFusedPieces = 12;  // Of one op.

void LowerOp(Lowering& lowering) {
  static const Rows rows = [] {
    Rows all;
    for (const auto family :
         {WindowRows, PoolRows, ElementwiseRows, CompositeRows, MoveRows, ProductRows})
      all.merge(family());
    return all;
  }();
  const auto row = rows.find(lowering.op.type());
  if (row == rows.end()) throw InternalError("no row lowers a {}", lowering.op.type());
  row->second(lowering);
}

}  // namespace

std::vector<Layer> Lower(std::span<xir::Op* const> ops, Storage& storage,
                         const dpu::Target& target) {
  std::vector<Layer> layers;
  for (int index = 0; const xir::Op* op : ops) {
    Lowering lowering = {*op, storage, target, ops.first(index)};
    if (!IsConstant(*op) && !IsCrossing(*op)) LowerOp(lowering);
    const size_t pieces = std::ranges::count(lowering.layers, false, &Layer::continues);
    for (Layer& layer : lowering.layers) {
      layer.op = index;
      layer.alone = pieces > kMaxFusedPieces;
      layers.push_back(std::move(layer));
    }
    ++index;
  }
  return layers;
}

}  // namespace dpuforge::compiler
