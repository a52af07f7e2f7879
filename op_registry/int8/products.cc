// The product of two activations. Its arithmetic is that of a convolution without a bias.
#include <vector>

#include "base/vectorised.h"
#include "dpu/forms.h"
#include "op_registry/int8/families.h"
#include "op_registry/numeric/head_product.h"

namespace dpuforge::int8 {
namespace {

constexpr int kMaxDepth = 1 << 16;  // A sum then fits 32 bits.

// `columns` is dense, and has a row for each column of the product.
DPUFORGE_VECTORISED void MultiplyRow(const HeadProduct& product, const int16_t* __restrict row,
                                     const int16_t* __restrict columns, int shift,
                                     int8_t* __restrict out) {
  for (int j = 0; j < product.columns; ++j, columns += product.depth) {
    int32_t sum = 0;
    for (int k = 0; k < product.depth; ++k) sum += row[k] * columns[k];
    out[j] = dpu::Requantize(sum, shift);
  }
}

Kernel Multiplying(const xir::Op& op) {
  const HeadProduct p = HeadProduct::Of(op);
  if (p.depth > kMaxDepth) throw Error("it sums more than {} products", kMaxDepth);
  return [p, shift = ProductShift(op)](const Call& call) {
    call.pool.ParallelFor(p.matrices(), [&](int matrix) {
      const int8_t* b = call.In<int8_t>(1) + p.First(p.b, matrix);
      std::vector<int16_t> columns(static_cast<size_t>(p.columns) * p.depth);
      for (int64_t j = 0; j < p.columns; ++j) {
        for (int k = 0; k < p.depth; ++k)
          columns[j * p.depth + k] = int16_t{b[p.transposes_b ? j * p.b.row + k : k * p.b.row + j]};
      }
      std::vector<int16_t> row(p.depth);
      for (int i = 0; i < p.rows; ++i) {
        std::copy_n(call.In<int8_t>(0) + p.First(p.a, matrix) + i * p.a.row, p.depth, row.begin());
        MultiplyRow(p, row.data(), columns.data(), shift,
                    call.Out<int8_t>() + p.First(p.result, matrix) + i * p.result.row);
      }
    });
  };
}

Reason NeedsShortSums(const xir::Op& op) {
  return HeadProduct::Of(op).depth <= kMaxDepth ? Reason() : "its sums would not fit 32 bits";
}

void SolveShiftCut(LayerPositions& layer) {
  const int sum = layer.operands[0] + layer.operands[1];
  layer.output = std::max(layer.output, sum - dpu::kMaxConvShift);
  Cap(layer.output, sum);
}

// A weighted sum of values has their channels.
ChannelFlow ValueChannels(const xir::Op& op, size_t operand) {
  if (IsTransposed(op, 1)) return {};
  return operand == 0 ? ChannelFlow{.is_factor = true} : SameChannels(op, operand);
}

xir::Op* LowerProduct(Int8Rewrite& layer) {
  return layer.Emit(
      {{"heads", layer.op.attr<int>("heads")}, {"transpose_b", IsTransposed(layer.op, 1)}});
}

Reason ProductObstacle(const xir::Op& op, const dpu::Target& target) {
  if (!MayEmit(target, dpu::Form::kComputedWeights))
    return "no board's self-test has confirmed that the DPU can multiply two activations";
  const int depth = HeadProduct::Of(op).depth;
  if (target.Words(depth) > dpu::kMaxPixelWords)
    return fmt::format("a sum of {} products does not fit the on-chip banks", depth);
  return FitsShiftCut(ProductShift(op)) ? Reason() : kFarApart;
}

}  // namespace

std::vector<Int8Def> Products() {
  return {{ops::HeadMatmul("head-matmul-fix", "`head-matmul` in int8.", xir::kFixed8, Multiplying),
           {{"head-matmul",
             NeedsShortSums,
             SolveShiftCut,
             ValueChannels,
             RangeRule::kNeedsData,
             LowerProduct,
             {.on_cpu = true}}},
           ProductObstacle}};
}

}  // namespace dpuforge::int8
