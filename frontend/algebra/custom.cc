#include "frontend/algebra/custom.h"

#include <algorithm>

#include "op_registry/custom/custom_ops.h"

namespace dpuforge::frontend {

Values CallCustom(Builder& builder, CustomCall call, const Values& inputs) {
  std::vector<xir::Op*> ops;
  for (const Value& input : inputs) {
    if (input.empty())
      throw Error("it works on a tensor with no elements, which an xmodel cannot hold");
    ops.push_back(&input.op());
    call.inputs.push_back({input.shape(), input.type()});
  }
  const auto is_open = [](const TensorType& result) {
    return std::ranges::count(result.shape, -1) > 0;
  };
  if (std::ranges::any_of(call.results, is_open)) {
    std::vector<TensorType> inferred = InferCustomResults(call);
    if (inferred.empty() && !call.overload.empty()) ThrowShapeDependsOnData();
    if (inferred.empty()) {
      throw Error(
          "this operator is not built in, and the model records no fixed shape for its results; "
          "give "
          "dpuforge.register_custom_op('{}') a shape_rule, or cut the model before it",
          call.type);
    }
    if (inferred.size() != call.results.size())
      throw Error("its shape rule gives {} results, but it has {}", inferred.size(),
                  call.results.size());
    call.results = std::move(inferred);
  }
  Values results;
  for (xir::Op* op : AddCustomCall(builder, call, ops))
    results.emplace_back(builder, *op, call.results[results.size()].shape);
  return results;
}

}  // namespace dpuforge::frontend
