#include "frontend/aten/rules.h"

#include "frontend/rule_table.h"

namespace dpuforge::frontend::aten {
namespace {

constexpr std::string_view kDefault = ".default";

const RuleTable<Rule>& Table() {
  static const RuleTable<Rule> table({DetectionRules, ElementwiseRules, FactoryRules, GridRules,
                                      IndexRules, LayerRules, MatrixRules, NormRules,
                                      ReductionRules, ShapeRules});
  return table;
}

}  // namespace

const Rule* FindRule(std::string_view name) {
  if (name.ends_with(kDefault)) name.remove_suffix(kDefault.size());
  return Table().Find(name);
}

std::vector<std::string> KnownOperators() {
  std::vector<std::string> names = Table().Names();
  for (std::string& name : names) name += name.find('.') == std::string::npos ? kDefault : "";
  return names;
}

}  // namespace dpuforge::frontend::aten
