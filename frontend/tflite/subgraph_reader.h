// Imports the operators of a TFLite subgraph, with its loops unrolled and its branches inlined.
#pragma once

#include <map>

#include "frontend/constant_budget.h"
#include "frontend/cut.h"
#include "frontend/tflite/rules.h"

namespace dpuforge::frontend::tflite {

// What the readers of one model share.
struct Import {
  File& file;
  Builder& builder;
  ConstantBudget budget;
  uint64_t digest = 0;  // Of the constants that have been read.
  std::map<const schema::Tensor*, OptionalValue> constants = {};
};

class SubgraphReader {
 public:
  SubgraphReader(Import& import, int index, int depth = 0);

  [[nodiscard]] const schema::Tensor& tensor(int index) const {
    return EntryOf(subgraph_.tensors(), index, "tensor");
  }
  [[nodiscard]] Ints inputs() const { return import_.file.Read(subgraph_.inputs()); }
  [[nodiscard]] Ints outputs() const { return import_.file.Read(subgraph_.outputs()); }

  // The tensors that have these names. Throws UsageError for one that none has.
  [[nodiscard]] Ints FindTensors(const Names& names) const;
  // Whether these are the four results of `kPostProcessing`, in any order.
  [[nodiscard]] bool AreDetections(const Ints& tensors) const;

  // The value is given the tensor's type, and is rounded to its grid.
  void Define(int index, const Value& value);

  // Imports the operators that the `wanted` tensors need, and returns those.
  Values Read(const Ints& wanted);

 private:
  struct Step {
    const schema::Operator* op;
    Ints inputs;
    Ints outputs;
  };

  [[nodiscard]] std::string NameOf(int index) const;
  [[nodiscard]] std::string TypeOf(const schema::Operator& op) const;
  [[nodiscard]] std::vector<Links> AllLinks() const;
  Value Tensor(int index);
  void ReadStep(const Step& step, const std::string& type);
  Values ReadOperator(const Step& step, const std::string& type);
  Values Call(int subgraph, const Values& arguments);

  Import& import_;
  const schema::Subgraph& subgraph_;
  int depth_;
  std::vector<Step> steps_;
  std::map<int, Value> values_;
};

}  // namespace dpuforge::frontend::tflite
