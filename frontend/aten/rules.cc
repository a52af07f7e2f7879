#include "frontend/aten/rules.h"

#include "base/text.h"

namespace dpuforge::frontend::aten {
namespace {

const xir::Map<Rule>& RulesByName() {
  static const xir::Map<Rule> rules = [] {
    xir::Map<Rule> all;
    for (const auto family : {ElementwiseRules, LayerRules, ReductionRules, ShapeRules}) {
      for (const Rule& rule : family()) {
        for (const std::string_view name : Split(rule.names, " ")) {
          const std::string key =
              std::string(name) + (name.find('.') == std::string_view::npos ? ".default" : "");
          if (!all.emplace(key, rule).second) throw InternalError("aten.{} has two rules", key);
        }
      }
    }
    return all;
  }();
  return rules;
}

}  // namespace

const Rule* FindRule(std::string_view name) {
  const auto found = RulesByName().find(name);
  return found != RulesByName().end() ? &found->second : nullptr;
}

std::vector<std::string> KnownOperators() {
  std::vector<std::string> names;
  for (const auto& entry : RulesByName()) names.push_back(entry.first);
  return names;
}

}  // namespace dpuforge::frontend::aten
