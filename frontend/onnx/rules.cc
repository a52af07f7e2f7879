#include "frontend/onnx/rules.h"

#include "frontend/rule_table.h"

namespace dpuforge::frontend::onnx {
namespace {

const RuleTable<Rule>& Table() {
  static const RuleTable<Rule> table({DetectionRules, ElementwiseRules, FusedRules, LayerRules,
                                      QonnxRules, QuantizedRules, ReductionRules,
                                      SequenceModelRules, ShapeRules});
  return table;
}

}  // namespace

const Rule* FindRule(std::string_view type) { return Table().Find(type); }

Value ImportAs(std::string_view type, Node node, std::vector<OptionalValue> inputs) {
  const Rule* rule = FindRule(type);
  if (rule == nullptr) throw InternalError("ONNX's {} has no import rule", type);
  node.inputs = std::move(inputs);
  node.output_count = 1;
  return rule->import(node).at(0);
}

std::vector<std::string> KnownOperators() { return Table().Names(); }

}  // namespace dpuforge::frontend::onnx
