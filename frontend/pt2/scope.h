// The named values of one exported graph, and the memory that they share.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "frontend/aten/node.h"
#include "frontend/pt2/archive.h"

namespace dpuforge::frontend::pt2 {

class Scope {
 public:
  // `graph` holds the recorded shapes, and must outlive it.
  explicit Scope(const Json& graph) : graph_(graph) {}

  [[nodiscard]] aten::ResultType RecordedType(const std::string& name) const;

  // A tensor with memory of its own, or with that of `base`.
  void Define(const std::string& name, OptionalValue value);
  void DefineView(const std::string& name, const Value& value, const std::string& base);
  // An in-place operator has given `target` the new value, and called it `name`.
  void Overwrite(const std::string& target, const std::string& name, const Value& value);
  // A tensor of another scope, under a name in this one.
  void Adopt(const std::string& name, const Scope& other, const std::string& other_name);

  // Throws Error if it has changed through another view, or if its rule did not produce it.
  [[nodiscard]] Value Tensor(const std::string& name) const;

  void DefineNumber(const std::string& name, aten::Number number) { numbers_[name] = number; }

  // Any argument of a node, with names resolved.
  [[nodiscard]] aten::Argument ReadArgument(const std::string& name, const Json& argument) const;

 private:
  struct Binding {
    OptionalValue value;
    std::shared_ptr<int> writes;  // To its memory, through any view.
    int writes_seen;
  };

  [[nodiscard]] const Binding& Find(const std::string& name) const;
  void ReadItem(const Json& item, bool names_tensor, aten::Argument& argument) const;

  const Json& graph_;
  std::unordered_map<std::string, std::shared_ptr<Binding>> tensors_;
  std::unordered_map<std::string, aten::Number> numbers_;
};

}  // namespace dpuforge::frontend::pt2
