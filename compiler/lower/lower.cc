#include "compiler/lower/lower.h"

#include "base/error.h"
#include "compiler/lower/lowering.h"
#include "compiler/lower/narrow_copies.h"
#include "compiler/lower/siblings.h"
#include "compiler/partition/partition.h"

namespace dpuforge::compiler {
namespace {

constexpr size_t kMaxFusedPieces = 12;  // Of one op.

void RunRow(Lowering& lowering) {
  static const Rows rows = [] {
    Rows all;
    for (const auto family : {ConvolutionRows, ResizeRows, PoolRows, ElementwiseRows, CompositeRows,
                              MoveRows, ProductRows})
      all.merge(family());
    return all;
  }();
  const auto row = rows.find(lowering.op.type());
  if (row == rows.end()) throw InternalError("no row lowers a {}", lowering.op.type());
  row->second(lowering);
}

}  // namespace

LoweredOp LowerOp(std::span<xir::Op* const> ops, int index, int way, Storage& storage,
                  const dpu::Target& target) {
  const xir::Op& op = *ops[index];
  Lowering lowering = {op, storage, target, ops.first(index), way};
  if (!IsConstant(op) && !IsCrossing(op)) RunRow(lowering);
  const size_t pieces = std::ranges::count(lowering.layers, false, &Layer::continues);
  for (Layer& layer : lowering.layers) {
    layer.op = index;
    layer.alone |= pieces > kMaxFusedPieces;
  }
  return {std::move(lowering.layers), lowering.ways};
}

std::vector<Layer> Joined(std::vector<Layer> layers, Storage& storage, const dpu::Target& target) {
  return JoinSiblings(JoinNarrowCopies(std::move(layers), storage, target), storage, target);
}

std::vector<Layer> Lower(std::span<xir::Op* const> ops, std::span<const int> ways, Storage& storage,
                         const dpu::Target& target) {
  std::vector<Layer> layers;
  for (int index = 0; index < std::ssize(ops); ++index) {
    std::ranges::move(LowerOp(ops, index, ways[index], storage, target).layers,
                      std::back_inserter(layers));
  }
  return Joined(std::move(layers), storage, target);
}

}  // namespace dpuforge::compiler
