// Lowers the product of two activations. A weight bank holds [output][input], as a matrix of tokens
// does, so a * b' is a 1x1 convolution of `a` whose kernels are the rows of `b`.
#include <algorithm>
#include <utility>

#include "compiler/lower/lowering.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/head_product.h"

namespace dpuforge::compiler {
namespace {

constexpr int kTransposedAtOnce = 64;  // Channels. The work grows with the square.

// One matrix of a tensor, with a pixel for each of its rows.
View MatrixOf(const Place& place, int heads, int matrix) {
  const Place sample = place.Along(0, matrix / heads, 1);
  if (place.shape.size() == 4) return ViewOf(sample.Along(1, matrix % heads, 1));
  const int width = place.shape.back() / heads;
  return ViewOf(sample.Along(2, matrix % heads * width, width));
}

// `to` is a * b'.
void Multiply(Lowering& lowering, const View& a, const View& b, const View& to, int shift) {
  const View kernels = {b.buffer, b.offset, b.width, 1, b.channels, b.pixel_step, b.channels};
  for (const std::vector<View>& part : lowering.InSeveralRows({a, to})) {
    lowering.layers.push_back({.unit = Layer::Unit::kConv,
                               .inputs = {part[0]},
                               .output = part[1],
                               .weights = kernels,
                               .biases = lowering.Zeros(to.channels),
                               .stage = {.shift_cut = shift}});
  }
}

// The identity times b' is exact.
View Transposed(Lowering& lowering, const View& b) {
  const View to = lowering.Temporary(1, b.channels, b.width);
  for (int first = 0; first < b.channels; first += kTransposedAtOnce) {
    const int count = std::min(kTransposedAtOnce, b.channels - first);
    std::vector<int8_t> identity(static_cast<size_t>(count) * count);
    for (size_t at = 0; at < identity.size(); at += count + 1) identity[at] = 1;
    Multiply(lowering, lowering.storage.AddConstant(identity, 1, count), b.Channels(first, count),
             to.Columns(first, count), 0);
  }
  return to;
}

void LowerProduct(Lowering& lowering) {
  const xir::Op& op = lowering.op;
  const HeadProduct product = HeadProduct::Of(op);
  Place b = lowering.storage.PlaceOf(op.input(1));
  if (b.buffer == kConstantBuffer) {  // Kernels lie there in another order.
    const Place constant = std::exchange(b, lowering.storage.AddTemporary(b.shape));
    lowering.Copy(constant, b);
  }
  // All transposes come first, so that no product waits for the one just before it.
  std::vector<View> kernels;
  for (int matrix = 0; matrix < product.matrices(); ++matrix) {
    const View rows = MatrixOf(b, product.heads, matrix);
    kernels.push_back(product.transposes_b ? rows : Transposed(lowering, rows));
  }
  for (int matrix = 0; matrix < product.matrices(); ++matrix) {
    Multiply(lowering, MatrixOf(lowering.storage.PlaceOf(op.input(0)), product.heads, matrix),
             kernels[matrix], MatrixOf(lowering.storage.PlaceOf(op), product.heads, matrix),
             ProductShift(op));
  }
}

}  // namespace

Rows ProductRows() { return {{"head-matmul-fix", LowerProduct}}; }

}  // namespace dpuforge::compiler
