// How each of TFLite's operators becomes ops of ours.
#pragma once

#include <functional>

#include "frontend/algebra/shapes.h"
#include "frontend/node_inputs.h"
#include "frontend/tflite/tensors.h"

namespace dpuforge::frontend::tflite {

// One operator, as its import rule sees it. Quantized inputs have their real values, and the
// reader gives the results their declared types and grids.
struct Node : NodeInputs {
  File& file;
  const schema::Operator& op;
  std::vector<TensorInfo> outputs = {};

  // Of a constant input.
  [[nodiscard]] Ints IntList(size_t index) const;
  [[nodiscard]] int Int(size_t index) const { return IntList(index).at(0); }

  // The table of its options, with the defaults if it has none of that `kind`.
  template <class Table>
  [[nodiscard]] const Table& Options(schema::Options kind) const {
    return *static_cast<const Table*>(OptionsOrDefaults(kind));
  }

 private:
  [[nodiscard]] const void* OptionsOrDefaults(schema::Options kind) const;
};

struct Rule {
  std::string_view names;
  std::function<Results(const Node&)> import;  // It may throw Unsupported.
};

inline constexpr std::string_view kPostProcessing = "TFLite_Detection_PostProcess";

std::vector<Rule> DetectionRules();
std::vector<Rule> ElementwiseRules();
std::vector<Rule> IndexRules();
std::vector<Rule> LayerRules();
std::vector<Rule> ReductionRules();
std::vector<Rule> ShapeRules();

// Null if there is no rule. A custom operator is found by its own name.
[[nodiscard]] const Rule* FindRule(std::string_view name);

Value Activated(const Value& x, schema::Activation activation);

}  // namespace dpuforge::frontend::tflite
