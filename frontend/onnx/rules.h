// How each ONNX operator becomes ops of ours. One of another domain is named "domain::Type".
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/onnx/node.h"

namespace dpuforge::frontend::onnx {

// Kernels compute narrow integers as int64, so most results are cast back to the input's type.
enum class Typing : uint8_t { kAsFirstInput, kAsGiven };

struct Rule {
  std::string_view names;
  // It may give fewer results than the operator has, or throw Unsupported.
  std::function<Results(const Node&)> import;
  Typing typing = Typing::kAsFirstInput;  // Of the first result.
};

std::vector<Rule> DetectionRules();
std::vector<Rule> ElementwiseRules();
std::vector<Rule> FusedRules();
std::vector<Rule> LayerRules();
std::vector<Rule> QonnxRules();
std::vector<Rule> QuantizedRules();
std::vector<Rule> ReductionRules();
std::vector<Rule> SequenceModelRules();
std::vector<Rule> ShapeRules();

// Null if there is no rule.
[[nodiscard]] const Rule* FindRule(std::string_view type);

// The first result of another operator, with the attributes of `node`.
Value ImportAs(std::string_view type, Node node, std::vector<OptionalValue> inputs);

// Sorted.
[[nodiscard]] std::vector<std::string> KnownOperators();

}  // namespace dpuforge::frontend::onnx
