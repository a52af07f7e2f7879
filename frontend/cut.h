// Ends a model early, at tensors that the user names, and finds tensors to suggest for that.
#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "frontend/algebra/value.h"

namespace dpuforge::frontend {

using Names = std::vector<std::string>;

// A node of the source model, in a list that has producers first.
struct Links {
  Names inputs;
  Names outputs;
};

// For each node, whether one of the `wanted` tensors needs it.
[[nodiscard]] std::vector<bool> NeededNodes(const std::vector<Links>& nodes, const Names& wanted);

// Tells the user where to end a model whose import meets a node that it cannot take, or that has no
// kernel.
class CutAdviser {
 public:
  // `find` gives a tensor of an earlier node, and nothing for any other name.
  CutAdviser(std::function<std::vector<Links>()> links, Names outputs,
             std::function<OptionalValue(const std::string&)> find)
      : links_(std::move(links)), outputs_(std::move(outputs)), find_(std::move(find)) {}

  // Runs the import of a node. The advice is added to its error, or to its custom operators.
  void Import(size_t node, xir::Graph& graph, FunctionRef<void()> step);

 private:
  // Empty if nothing would be left of the model.
  [[nodiscard]] std::string Advice(size_t failed) const;

  std::function<std::vector<Links>()> links_;
  Names outputs_;
  std::function<OptionalValue(const std::string&)> find_;
  int advised_calls_ = 0;
};

// Throws UsageError, with the nearest of the `known` names.
[[noreturn]] void ThrowNoSuchTensor(const std::string& name, const Names& known);

}  // namespace dpuforge::frontend
