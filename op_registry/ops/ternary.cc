// Functions of three elements, with broadcasting.
#include <algorithm>

#include "op_registry/numeric/array.h"
#include "op_registry/numeric/quantize_values.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/families.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

template <class First, class T, class Function>
Kernel Threefold(const xir::Op& op, Function function) {
  const auto strides = [&](int k) { return BroadcastStrides(op.input(k).shape(), op.shape()); };
  return
      [function, walk = Walk(op.shape(), {strides(0), strides(1), strides(2)})](const Call& call) {
        walk.ForEachRun([&](int64_t position, const Walk::Offsets& at) {
          const Walk::Offsets steps = walk.run_steps();
          for (int64_t i = 0; i < walk.run_length(); ++i) {
            call.Out<T>()[position + i] =
                function(call.In<First>(0)[at[0] + i * steps[0]],
                         call.In<T>(1)[at[1] + i * steps[1]], call.In<T>(2)[at[2] + i * steps[2]]);
          }
        });
      };
}

OpDef Select() {
  return {.type = "where",
          .doc = "b where the boolean a holds, and c elsewhere.",
          .args = {{.min = 3, .max = 3}},
          .layout = Layout::kAny,
          .infer =
              [](const xir::Op& op) {
                RequireInputType(op, 0, xir::kBool);
                RequireInputType(op, 2, op.input(1).data_type());
                return TensorType{BroadcastInputs(op), op.input(1).data_type()};
              },
          .prepare =
              [](const xir::Op& op) {
                return DispatchType(op.data_type(), [&]<class T>(T) {
                  return Threefold<uint8_t, T>(op,
                                               [](uint8_t a, T b, T c) { return a != 0 ? b : c; });
                });
              }};
}

OpDef FakeQuantize() {
  return {
      .type = "fake-quantize",
      .doc =
          "a rounded to the grid of step b and zero point c, between the levels `min` and `max`.",
      .args = {{.min = 3, .max = 3}},
      .layout = Layout::kAny,
      .infer =
          [](const xir::Op& op) {
            RequireType(op, xir::kFloat32);
            return TensorType{BroadcastInputs(op), xir::kFloat32};
          },
      .prepare =
          [](const xir::Op& op) {
            const float low = op.attr<float>("min");
            const float high = op.attr<float>("max");
            // PyTorch multiplies by the reciprocal, which decides some ties.
            return Threefold<float, float>(
                op, [=, round = RoundingOf(op.attr<std::string>("round_mode", "half_even"))](
                        float x, float step, float zero) {
                  const float level = round(x * (1 / step)) + zero;
                  return (std::min(std::max(level, low), high) - zero) * step;
                });
          },
      .work = PerResult<Effort::kLibraryCall>};
}

}  // namespace

std::vector<OpDef> Ternary() { return {Select(), FakeQuantize()}; }

}  // namespace dpuforge::ops
