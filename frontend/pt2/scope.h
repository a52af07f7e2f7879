// The named values of one exported graph, and the memory that they share.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>

#include "frontend/aten/node.h"
#include "frontend/pt2/archive.h"
#include "frontend/pt2/memory.h"

namespace dpuforge::frontend::pt2 {

class Scope {
 public:
  // `graph` holds the recorded shapes, and must outlive it.
  explicit Scope(const Json& graph) : graph_(graph) {}
  // For a nested graph, whose tensors `outer` may adopt.
  Scope(const Json& graph, const Scope& outer)
      : graph_(graph), aliases_(outer.aliases_), is_nested_(true) {}

  [[nodiscard]] bool is_nested() const { return is_nested_; }

  // An extent that the export left open is -1, unless an earlier tensor has shown its value.
  [[nodiscard]] TensorType RecordedType(const std::string& name) const;
  [[nodiscard]] aten::Placement RecordedPlacement(const std::string& name) const;
  // Whether both were recorded with one type, and their elements at the same addresses in order.
  [[nodiscard]] bool LieAlike(const std::string& a, const std::string& b) const;

  // A tensor with memory of its own; absent if its rule did not produce it.
  void Define(const std::string& name, OptionalValue value);
  // A parameter or buffer, which must not be written.
  void DefineState(const std::string& name, const Value& value);
  void DefineView(const std::string& name, const Value& value, const std::string& base,
                  Alias::View view);
  // An in-place operator has given `target` the new value, and called it `name`.
  void Overwrite(const std::string& target, const std::string& name, const Value& value);
  // A tensor of another scope, under a name in this one.
  void Adopt(const std::string& name, const Scope& other, const std::string& other_name);

  [[nodiscard]] Value Tensor(const std::string& name) const;
  // The same, or nothing if there is no such tensor.
  [[nodiscard]] OptionalValue OptionalTensor(const std::string& name) const;

  // A size, or the result of `item()`, as a tensor of rank 0.
  void DefineNumber(const std::string& name, const Value& number) {
    numbers_.insert_or_assign(name, number);
  }

  // Any argument of a node, with names resolved. With `outline`, a tensor is only its `Outline`.
  [[nodiscard]] aten::Argument ReadArgument(const std::string& name, const Json& argument,
                                            bool outline) const;

 private:
  [[nodiscard]] Alias& Find(const std::string& name) const;
  void NoteExtents(const std::string& name, const Value& value);
  void ReadItem(const Json& item, bool names_tensor, aten::Argument& argument) const;

  const Json& graph_;
  std::shared_ptr<std::deque<Alias>> aliases_ = std::make_shared<std::deque<Alias>>();
  bool is_nested_ = false;
  std::unordered_map<std::string, Alias*> tensors_;
  std::unordered_map<std::string, Value> numbers_;
  std::unordered_map<std::string, int> open_extents_;  // By the export's expression.
};

// What a model that writes to its parameters or buffers is refused with.
[[noreturn]] void ThrowChangesState();

}  // namespace dpuforge::frontend::pt2
