// How each operator of ONNX's default domain becomes ops of ours.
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
std::vector<Rule> LayerRules();
std::vector<Rule> ReductionRules();
std::vector<Rule> SequenceModelRules();
std::vector<Rule> ShapeRules();

// Null if there is no rule.
[[nodiscard]] const Rule* FindRule(std::string_view type);

// Sorted.
[[nodiscard]] std::vector<std::string> KnownOperators();

}  // namespace dpuforge::frontend::onnx
