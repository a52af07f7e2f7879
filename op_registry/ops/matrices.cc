// Matrix products.
#include "base/error.h"
#include "base/text.h"
#include "op_registry/numeric/gemm.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/families.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

// A stack of matrices, as one operand of the product.
struct Factor {
  Factor(const xir::Op& input, bool transposed) : transposed(transposed), stack(input.shape()) {
    if (stack.size() < 2) throw Error("an operand of shape {} is not a matrix", ListText(stack));
    stored_columns = stack.back();
    rows = stack[stack.size() - (transposed ? 1 : 2)];
    columns = stack[stack.size() - (transposed ? 2 : 1)];
    stack.resize(stack.size() - 2);
  }
  [[nodiscard]] MatrixView At(const float* data, int64_t index) const {
    return {data + index * rows * columns, stored_columns, transposed};
  }

  bool transposed;
  xir::Shape stack;
  int rows;
  int columns;
  int stored_columns;
};

std::pair<Factor, Factor> FactorsOf(const xir::Op& op) {
  return {Factor(op.input(0), IsTransposed(op, 0)), Factor(op.input(1), IsTransposed(op, 1))};
}

TensorType InferMatmul(const xir::Op& op) {
  RequireType(op, xir::kFloat32);
  const auto [a, b] = FactorsOf(op);
  const auto bias = op.inputs("bias");
  if (a.columns != b.rows || (!bias.empty() && bias[0]->output().elements() != b.columns)) {
    throw Error("shapes {} and {} cannot be multiplied, or the bias does not fit",
                ListText(op.input(0).shape()), ListText(op.input(1).shape()));
  }
  xir::Shape shape = BroadcastShape(a.stack, b.stack);
  shape.insert(shape.end(), {a.rows, b.columns});
  return {shape, xir::kFloat32};
}

Kernel PrepareMatmul(const xir::Op& op) {
  auto [a, b] = FactorsOf(op);
  if (b.stack.empty() && !a.transposed) {  // One tall product is faster than many.
    a.rows *= static_cast<int>(xir::ElementCount(std::exchange(a.stack, {})));
  }
  const xir::Shape stack = BroadcastShape(a.stack, b.stack);
  const Walk walk(stack, {BroadcastStrides(a.stack, stack), BroadcastStrides(b.stack, stack)});
  return [walk, a = a, b = b, elements = op.output().elements()](const Call& call) {
    float* out = call.Out<float>();
    walk.ForEachRun([&](int64_t position, const Walk::Offsets& at) {
      call.pool.ParallelFor(static_cast<int>(walk.run_length()), [&](int i) {
        Gemm(a.rows, b.columns, a.columns, a.At(call.In<float>(0), at[0] + i * walk.run_steps()[0]),
             b.At(call.In<float>(1), at[1] + i * walk.run_steps()[1]),
             out + (position + i) * a.rows * b.columns, b.columns);
      });
    });
    if (const float* bias = call.In<float>(2)) {
      for (int64_t row = 0; row < elements; row += b.columns) {
        for (int j = 0; j < b.columns; ++j) out[row + j] += bias[j];
      }
    }
  };
}

// The library packs both operands first.
Work MatmulWork(const xir::Op& op) {
  return Work(
      {{Effort::kFloatProduct, Elements(op) * FactorsOf(op).first.columns},
       {Effort::kVectorStep, Elements(op) + Elements(op.input(0)) + Elements(op.input(1))}});
}

}  // namespace

std::vector<OpDef> Matrices() {
  return {{.type = "matmul",
           .doc = "A matrix product over the last two axes, plus a bias. The other axes broadcast.",
           .args = {{.min = 2, .max = 2}, {.name = "bias", .min = 0}},
           .in_xir = true,
           .infer = InferMatmul,
           .prepare = PrepareMatmul,
           .work = MatmulWork}};
}

}  // namespace dpuforge::ops
