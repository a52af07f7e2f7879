// The named values of one exported graph, and the memory that they share.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include <deque>
#include "frontend/aten/node.h"
#include "frontend/pt2/archive.h"

namespace dpuforge::frontend::pt2 {

// A plain export writes in place. The graph that we build cannot, so a write gives a new value to
// the tensor that owns the memory, and its views are derived again when they are next read.
class Scope {
 public:
  using View = std::function<Value(const Value& base)>;

  // `graph` holds the recorded shapes, and must outlive it.
  explicit Scope(const Json& graph) : graph_(graph) {}
  // For a nested graph, whose tensors `outer` may adopt.
  Scope(const Json& graph, const Scope& outer) : graph_(graph), bindings_(outer.bindings_) {}

  // An extent that the export left open is -1, unless an earlier tensor has shown its value.
  [[nodiscard]] TensorType RecordedType(const std::string& name) const;
  [[nodiscard]] aten::Placement RecordedPlacement(const std::string& name) const;
  // Whether both were recorded with one type, and their elements at the same addresses in order.
  [[nodiscard]] bool LieAlike(const std::string& a, const std::string& b) const;

  // A tensor with memory of its own; absent if its rule did not produce it.
  void Define(const std::string& name, OptionalValue value);
  // A parameter or buffer, which must not be written.
  void DefineState(const std::string& name, const Value& value);
  void DefineView(const std::string& name, const Value& value, const std::string& base, View view);
  // An in-place operator has given `target` the new value, and called it `name`.
  void Overwrite(const std::string& target, const std::string& name, const Value& value);
  // A tensor of another scope, under a name in this one.
  void Adopt(const std::string& name, const Scope& other, const std::string& other_name);

  [[nodiscard]] Value Tensor(const std::string& name) const;

  // A size, or the result of `item()`, as a tensor of rank 0.
  void DefineNumber(const std::string& name, const Value& number) {
    numbers_.insert_or_assign(name, number);
  }

  // Any argument of a node, with names resolved.
  [[nodiscard]] aten::Argument ReadArgument(const std::string& name, const Json& argument) const;

 private:
  struct Memory {
    int writes = 0;
    bool is_state = false;
  };
  struct Binding {
    OptionalValue value;
    std::shared_ptr<Memory> memory = std::make_shared<Memory>();
    int writes_seen = 0;
    Binding* base = nullptr;
    View view = {};

    Value Read();
    void Write(const Value& new_value);
  };

  [[nodiscard]] Binding& Find(const std::string& name) const;
  Binding& Bind(const std::string& name, Binding binding);
  void ReadItem(const Json& item, bool names_tensor, aten::Argument& argument) const;

  const Json& graph_;
  std::shared_ptr<std::deque<Binding>> bindings_ = std::make_shared<std::deque<Binding>>();
  std::unordered_map<std::string, Binding*> tensors_;
  std::unordered_map<std::string, Value> numbers_;
  std::unordered_map<std::string, int> open_extents_;  // By the export's expression.
};

// What a model that writes to its parameters or buffers is refused with.
[[noreturn]] void ThrowChangesState();

}  // namespace dpuforge::frontend::pt2
