#include "frontend/tflite/rules.h"

#include <algorithm>
#include <cmath>

#include "frontend/import.h"
#include "frontend/rule_table.h"

namespace dpuforge::frontend::tflite {
namespace {

const RuleTable<Rule>& Table() {
  static const RuleTable<Rule> table(
      {DetectionRules, ElementwiseRules, IndexRules, LayerRules, ReductionRules, ShapeRules});
  return table;
}

}  // namespace

Ints Node::IntList(size_t index) const { return Narrowed(WholesOf(Input(index))); }

const void* Node::OptionsOrDefaults(schema::Options kind) const {
  // A table with no fields, which therefore serves as any.
  static const flatbuffers::DetachedBuffer defaults = [] {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(schema::CreateFused(builder));
    return builder.Release();
  }();
  if (op.options_type() == kind && op.options() != nullptr) return op.options();
  return flatbuffers::GetRoot<schema::Fused>(defaults.data());
}

const Rule* FindRule(std::string_view name) { return Table().Find(name); }

Value Activated(const Value& x, schema::Activation activation) {
  const auto limited = [&](double low, double high) {
    const auto bound = [&](double end) { return Whole(x.builder(), static_cast<int64_t>(end)); };
    return Clamp(x, bound(low), std::isinf(high) ? OptionalValue() : bound(high));
  };
  switch (activation) {
    case schema::Activation::NONE:
      return x;
    case schema::Activation::RELU:
      return limited(0, INFINITY);
    case schema::Activation::RELU_N1_TO_1:
      return limited(-1, 1);
    case schema::Activation::RELU6:
      return limited(0, 6);
    case schema::Activation::TANH:
      return Function("tanh", x);
    default:
      throw Error("it ends in the activation {}, which is not supported",
                  static_cast<int>(activation));
  }
}

}  // namespace dpuforge::frontend::tflite

namespace dpuforge::frontend {

std::vector<std::string> KnownTfliteOperators() { return tflite::Table().Names(); }

}  // namespace dpuforge::frontend
