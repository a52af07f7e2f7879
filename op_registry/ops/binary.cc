// Functions of two elements, with broadcasting.
#include <functional>

#include "op_registry/ops/families.h"
#include "op_registry/strides.h"

namespace dpuforge::ops {
namespace {

template <class Function>
OpDef Arithmetic(const char* type, const char* doc, Function function) {
  return {.type = type,
          .doc = doc,
          .args = {{.min = 2, .max = 2}},
          .layout = Layout::kAny,
          .in_xir = true,
          .infer =
              [](const xir::Op& op) {
                RequireType(op, xir::kFloat32);
                return TensorType{BroadcastInputs(op), xir::kFloat32};
              },
          .prepare = [function](const xir::Op& op) -> Kernel {
            const Walk walk(op.shape(), {BroadcastStrides(op.input(0).shape(), op.shape()),
                                         BroadcastStrides(op.input(1).shape(), op.shape())});
            return [=](const Call& call) {
              walk.ForEachRun([&](int64_t position, const Walk::Offsets& at) {
                const float* a = call.In<float>(0) + at[0];
                const float* b = call.In<float>(1) + at[1];
                float* out = call.Out<float>() + position;
                const Walk::Offsets steps = walk.run_steps();
                for (int64_t i = 0; i < walk.run_length(); ++i)
                  out[i] = function(a[i * steps[0]], b[i * steps[1]]);
              });
            };
          }};
}

}  // namespace

std::vector<OpDef> Binary() {
  return {Arithmetic("add", "a + b.", std::plus<>()), Arithmetic("sub", "a - b.", std::minus<>()),
          Arithmetic("mul", "a * b.", std::multiplies<>()),
          Arithmetic("div", "a / b.", std::divides<>())};
}

}  // namespace dpuforge::ops
