// How each ATen operator becomes ops of ours.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/algebra/indexing.h"
#include "frontend/aten/node.h"

namespace dpuforge::frontend::aten {

// Whether a result shares memory with the first tensor, which matters once either is written.
enum class Aliasing : uint8_t {
  kNever,
  kAlways,
  kWhereStridesAllow,
  kWhereNothingIsSummed,  // By the `equation`.
  kItemByItem,            // Each result, with its own item of a list.
};

struct Rule {
  std::string_view names;  // "add.Tensor add.Scalar"; no overload means `default`.
  // It may give fewer results than the operator has, or throw Unsupported.
  std::function<Results(const Node&)> import;
  Aliasing aliasing = Aliasing::kNever;
  // For views: the band of the first argument that each result is a reshape of, or nothing.
  std::vector<Band> (*bands)(const Node&, const Values& results) = nullptr;
};

std::vector<Rule> DetectionRules();
std::vector<Rule> ElementwiseRules();
std::vector<Rule> FactoryRules();
std::vector<Rule> GridRules();
std::vector<Rule> IndexRules();
std::vector<Rule> LayerRules();
std::vector<Rule> MatrixRules();
std::vector<Rule> NormRules();
std::vector<Rule> ReductionRules();
std::vector<Rule> ShapeRules();

// `name` is "add.Tensor" or "relu.default"; outside ATen it starts with "namespace::". Null if
// there is no rule.
[[nodiscard]] const Rule* FindRule(std::string_view name);

// Every such name, sorted.
[[nodiscard]] std::vector<std::string> KnownOperators();

}  // namespace dpuforge::frontend::aten
