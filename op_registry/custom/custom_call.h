// How a call of an operator that the registry lacks is held in a graph.
//
// An op has one output, so a call with N results is N ops with the same inputs and attributes.
#pragma once

#include <string>
#include <vector>

#include "op_registry/builder.h"
#include "op_registry/op_def.h"

namespace dpuforge {

struct CustomArgument {
  std::string name;
  // "value" or "dtype" for an attribute, which is absent for None; "tensor" for the next input; or
  // a list such as "[TNT]", with T for the next input and N for None.
  std::string kind;
};

// Shapes may have rank 0.
struct CustomCall {
  std::string type;  // "aten::cummax", "my_ops::warp" or "warp".
  std::string overload = {};
  std::vector<CustomArgument> arguments = {};  // Empty in other tools' files.
  xir::Attrs attrs = {};
  std::vector<TensorType> inputs = {};
  std::vector<TensorType> results = {};
  std::string op_name = {};  // Of the op that it was read from.

  // Those inputs whose first axis is counted. An op has the counts as further operands.
  xir::Ints counted_inputs = {};
  // Whether the first extent of the results, which they share, is only a bound. The count is then
  // one further result.
  bool bounded = false;

  [[nodiscard]] std::vector<TensorType> ResultsAndCount() const;
};

// Of a custom op: where the model could end instead, as the end of a message.
inline constexpr std::string_view kCutAdviceAttr = "call_cut_advice";

[[nodiscard]] bool IsCustom(const xir::Op& op);

// Adds an op for each result, and for a count.
std::vector<xir::Op*> AddCustomCall(Builder& builder, const CustomCall& call,
                                    const std::vector<xir::Op*>& inputs);

// Throws Error if the op's record of its call is damaged.
[[nodiscard]] CustomCall ReadCustomCall(const xir::Op& op);

// The ops that share the evaluation of `op`, by result; null where a result is not used.
[[nodiscard]] std::vector<const xir::Op*> ResultOps(const xir::Graph& graph, const xir::Op& op);

// An attribute of any numeric kind as a list; nothing for text and bytes.
[[nodiscard]] std::optional<std::vector<double>> AttrReals(const xir::AttrValue& value);

}  // namespace dpuforge
