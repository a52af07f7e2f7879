// What the quantizer puts in the place of attention and normalisation that become int8. They have
// types of their own, so that a graph with `matmul`, `softmax` or `layer_norm` between roundings
// keeps its float arithmetic.
#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "base/error.h"
#include "base/math.h"
#include "op_registry/numeric/gemm.h"
#include "op_registry/numeric/head_product.h"
#include "op_registry/numeric/norms.h"
#include "op_registry/numeric/quantize_values.h"
#include "op_registry/numeric/shares.h"
#include "op_registry/ops/families.h"
#include "op_registry/registry.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

Kernel Multiplying(const xir::Op& op) {
  return [p = HeadProduct::Of(op)](const Call& call) {
    call.pool.ParallelFor(p.matrices(), [&](int i) {
      Gemm(p.rows, p.columns, p.depth, {call.In<float>(0) + p.First(p.a, i), p.a.row},
           {call.In<float>(1) + p.First(p.b, i), p.b.row, p.transposes_b},
           call.Out<float>() + p.First(p.result, i), p.result.row);
    });
  };
}

// Each score's distance from the largest of its row, times its scale. A hidden one's is infinite.
void MeasureRow(const Shares& shares, const float* scores, int64_t row, std::span<double> out) {
  const int32_t* hidden = shares.HiddenIn(row);
  scores += row * shares.length;
  for (size_t i = 0; i < out.size(); ++i)
    out[i] = hidden != nullptr && hidden[i] != 0 ? -INFINITY : scores[i];
  const double largest = std::ranges::max(out);
  const double scale = shares.scales[shares.HeadOf(row)];
  for (double& x : out) x = (largest - x) * scale;
}

Kernel SharingInSteps(const Shares& shares, int position) {
  return [=](const Call& call) {
    std::vector<double> distances(shares.length);
    std::vector<int32_t> sums(shares.length);
    std::vector<int8_t> steps(shares.length);
    for (int64_t row = 0; row < shares.rows; ++row) {
      MeasureRow(shares, call.In<float>(), row, distances);
      for (int i = 0, sum = 0; i < shares.length; ++i) sums[i] = sum += WholePower(distances[i]);
      ShareOut(sums.data(), shares.length, position, steps.data());
      DequantizeValues(steps, position, call.Out<float>() + row * shares.length);
    }
  };
}

Kernel Sharing(const xir::Op& op) {
  const Shares shares = Shares::Of(op);
  if (op.attrs().Has("position")) return SharingInSteps(shares, op.attr<int>("position"));
  Kernel softmax = FindOpDef("softmax")->prepare(op);
  if (!op.attrs().Has("scales") && !op.attrs().Has("hidden")) return softmax;
  return [shares, softmax](const Call& call) {
    std::vector<double> distances(shares.length);
    std::vector<float> scores;
    scores.reserve(shares.rows * shares.length);
    for (int64_t row = 0; row < shares.rows; ++row) {
      MeasureRow(shares, call.In<float>(), row, distances);
      for (const double distance : distances) scores.push_back(static_cast<float>(-distance));
    }
    const std::array<const void*, 1> inputs = {scores.data()};
    softmax({inputs, call.output, call.pool});
  };
}

Kernel Normalizing(const xir::Op& op) {
  return [norm = Norm::Of(op)](const Call& call) {
    Normalize(norm, call.In<float>(), call.Out<float>(), call.pool);
  };
}

using enum Effort;

// As a convolution, but its weights are packed each time.
Work ProductWork(const xir::Op& op) {
  const HeadProduct p = HeadProduct::Of(op);
  const double products = 1.0 * p.matrices() * p.rows * RoundUp(p.columns, kSumLanes) * p.depth;
  if (!IsFixedPoint(op)) {
    return Work({{kFloatProduct, products},
                 {kVectorStep, Elements(op) + Elements(op.input(0)) + Elements(op.input(1))}});
  }
  return Work({{kInt8Product, products},
               {kByteStep, 2 * Elements(op.input(0))},
               {kStridedMove, Elements(op.input(1))},
               {kInt8Step, Elements(op)}});
}

// The tuned loop takes as long as its table of powers does. A mask has only the plain kernel.
Work SharesWork(const xir::Op& op) {
  if (!IsFixedPoint(op)) return FindOpDef("softmax")->work(op);
  return Work({{kWideLookUp, Elements(op)},
               {kScalarStep, op.attrs().Has("hidden") ? 2 * Elements(op) : 0}});
}

// The sums, and then the line. A LayerNorm scales each value in both, and has a root for each
// pixel.
Work NormWork(const xir::Op& op) {
  constexpr int kStepsOfRoot = 8;
  const Norm norm = Norm::Of(op);
  const int vector_steps = !IsFixedPoint(op) ? 8 : norm.is_layer_norm ? 3 : 2;
  const int each = kStepsOfRoot * norm.groups + (norm.is_layer_norm ? 0 : 4 * norm.channels);
  Work work({{kVectorStep, vector_steps * Elements(op)},
             {kByteStep, norm.is_layer_norm ? 0 : Elements(op)},
             {kScalarStep, static_cast<double>(norm.blocks) * each}});
  work.bytes = (norm.is_layer_norm ? 2 : 3) * Bytes(op);
  return work;
}

}  // namespace

OpDef HeadMatmul(const char* type, const char* doc, xir::DataType data_type,
                 Kernel (*prepare)(const xir::Op&)) {
  return {.type = type,
          .doc = doc,
          .args = {{.min = 2, .max = 2}},
          .infer =
              [data_type](const xir::Op& op) {
                RequireType(op, data_type);
                return TensorType{HeadProduct::Of(op).shape(), data_type};
              },
          .prepare = prepare,
          .work = ProductWork};
}

OpDef AttentionSoftmax(const char* type, const char* doc, xir::DataType data_type,
                       Kernel (*prepare)(const xir::Op&)) {
  return {.type = type,
          .doc = doc,
          .infer =
              [data_type](const xir::Op& op) {
                RequireType(op, data_type);
                std::ignore = Shares::Of(op);
                if (const int position = op.attr("position", 0);
                    position < 0 || position > kMaxSharePosition)
                  throw Error("position cannot be {}", position);
                return SameAsInput(op);
              },
          .prepare = prepare,
          .work = SharesWork};
}

OpDef ScaledNorm(const char* type, const char* doc, xir::DataType data_type, bool in_groups,
                 Kernel (*prepare)(const xir::Op&)) {
  return {.type = type,
          .doc = doc,
          .infer =
              [=](const xir::Op& op) {
                RequireType(op, data_type);
                if (Norm::Of(op).is_layer_norm == in_groups)
                  throw Error("it must {}have num_groups", in_groups ? "" : "not ");
                return SameAsInput(op);
              },
          .prepare = prepare,
          .work = NormWork};
}

OpDef Permute(const char* type, const char* doc, xir::DataType data_type) {
  return {.type = type,
          .doc = doc,
          .infer =
              [data_type](const xir::Op& op) {
                RequireType(op, data_type);
                return FindOpDef("transpose")->infer(op);
              },
          .prepare = [](const xir::Op& op) { return FindOpDef("transpose")->prepare(op); },
          .work = [](const xir::Op& op) { return FindOpDef("transpose")->work(op); }};
}

std::vector<OpDef> Attention() {
  return {
      HeadMatmul("head-matmul",
                 "A matrix product for each of `heads` runs of channels: of queries and keys "
                 "with `transpose_b`, and of weights and values without.",
                 xir::kFloat32, Multiplying),
      AttentionSoftmax(
          "attention-softmax",
          "`softmax` along the last axis, of each head times its entry in `scales`, and "
          "without what is `hidden`. With a `position`, its running sums are rounded to that grid.",
          xir::kFloat32, Sharing),
      ScaledNorm("scaled-layer-norm",
                 "`layer_norm` of the channels times their `scales`, with `gains` and "
                 "`offsets`.",
                 xir::kFloat32, false, Normalizing),
      ScaledNorm("scaled-group-norm", "The same for `group_norm`.", xir::kFloat32, true,
                 Normalizing),
      Permute("permute", "A `transpose` between int8 layers.", xir::kFloat32)};
}

}  // namespace dpuforge::ops
