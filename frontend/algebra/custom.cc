#include "frontend/algebra/custom.h"

#include <algorithm>

#include "frontend/algebra/extents.h"
#include "op_registry/custom/custom_ops.h"

namespace dpuforge::frontend {

namespace {

bool IsOpen(std::span<const int> extents) { return std::ranges::count(extents, -1) > 0; }

std::vector<TensorType> Inferred(const CustomCall& call) {
  std::vector<TensorType> inferred = InferCustomResults(call);
  if (inferred.empty() && !call.overload.empty()) ThrowShapeDependsOnData();
  if (inferred.empty()) {
    throw Error(
        "this operator is not built in, and the model records no fixed shape for its results; "
        "give dpuforge.register_custom_op('{}') a shape_rule, and a bound if they depend on the "
        "data",
        call.type);
  }
  if (inferred.size() != call.results.size())
    throw Error("its shape rule gives {} results, but it has {}", inferred.size(),
                call.results.size());
  return inferred;
}

void FindResults(CustomCall& call) {
  int bound = DeclaredBound(call);
  const auto is_open = [&](const TensorType& result) {
    return result.shape.size() == 1 && bound > 0 && result.type == xir::kFloat32
               ? IsOpen(result.shape)  // It may stand for a result of which nothing is recorded.
               : IsOpen(
                     std::span(result.shape).subspan(bound > 0 && !result.shape.empty() ? 1 : 0));
  };
  if (std::ranges::any_of(call.results, is_open)) {
    call.results = Inferred(call);
    if (const Shape& first = call.results[0].shape; !first.empty() && first[0] < 0)
      bound = CheckedCount(-int64_t{first[0]});
  }
  call.bounded = bound > 0;
  for (TensorType& result : call.results) {
    if (call.bounded && result.shape.empty())
      throw Error("it has a bound, but a result has no rows");
    if (call.bounded) result.shape[0] = bound;
  }
}

}  // namespace

Values CallCustom(Builder& builder, CustomCall call, const Values& inputs) {
  std::vector<xir::Op*> ops;
  for (const Value& input : inputs) {
    if (input.empty())
      throw Error("it works on a tensor with no elements, which an xmodel cannot hold");
    for (int axis = 1; axis < input.rank(); ++axis) (void)input.size(axis);
    if (input.is_counted()) call.counted_inputs.push_back(static_cast<int>(ops.size()));
    ops.push_back(&input.padded().op());
    call.inputs.push_back({input.padded().shape(), input.type()});
  }
  FindResults(call);
  if (!call.bounded && !call.counted_inputs.empty()) ThrowCounted();
  for (const int input : call.counted_inputs) ops.push_back(inputs[input].extent(0).count);
  const std::vector<xir::Op*> made = AddCustomCall(builder, call, ops);
  Extent rows = {0};
  if (call.bounded) rows = ExtentOf({builder, *made.back()}, call.results[0].shape[0]);
  Values results;
  for (const TensorType& type : call.results) {
    Extents extents = Fixed(type.shape);
    if (call.bounded) extents[0] = rows;
    results.push_back(Value(builder, *made[results.size()], type.shape).Counted(extents));
  }
  return results;
}

Values CallCustom(Builder& builder, const std::string& type, const xir::Attrs& attrs,
                  const std::vector<OptionalValue>& inputs,
                  const std::vector<TensorType>& results) {
  CustomCall call = {.type = type, .attrs = attrs, .results = results};
  Values tensors;
  for (const OptionalValue& input : inputs) {
    const bool given = input && !input->empty();
    call.arguments.push_back(
        {fmt::format("input{}", call.arguments.size()), given ? "tensor" : "value"});
    if (given) tensors.push_back(*input);
  }
  for (const auto& entry : attrs.values()) call.arguments.push_back({entry.first, "value"});
  return CallCustom(builder, call, tensors);
}

}  // namespace dpuforge::frontend
