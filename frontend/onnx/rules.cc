#include "frontend/onnx/rules.h"

#include "frontend/rule_table.h"

namespace dpuforge::frontend::onnx {
namespace {

const RuleTable<Rule>& Table() {
  static const RuleTable<Rule> table({DetectionRules, ElementwiseRules, LayerRules, ReductionRules,
                                      SequenceModelRules, ShapeRules});
  return table;
}

}  // namespace

const Rule* FindRule(std::string_view type) { return Table().Find(type); }
std::vector<std::string> KnownOperators() { return Table().Names(); }

}  // namespace dpuforge::frontend::onnx
