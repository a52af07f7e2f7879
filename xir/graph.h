// The graph that every stage works on: float, quantized or compiled.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "xir/attrs.h"
#include "xir/tensor.h"

namespace dpuforge::xir {

class Op;

struct Arg {
  std::string name;  // "input", "weights", "bias"
  std::vector<Op*> ops;
};

// An op has exactly one output, so it also stands for that tensor.
class Op {
 public:
  Op(std::string name, std::string type, std::vector<Arg> args, Attrs attrs, Tensor output)
      : name_(std::move(name)),
        type_(std::move(type)),
        args_(std::move(args)),
        attrs_(std::move(attrs)),
        output_(std::move(output)) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::string& type() const { return type_; }

  [[nodiscard]] const std::vector<Arg>& args() const { return args_; }
  // The producers of one argument; none if it is absent.
  [[nodiscard]] std::span<Op* const> inputs(std::string_view arg = "input") const;
  // Throws Error if there is no such producer.
  [[nodiscard]] Op& input(size_t index = 0, std::string_view arg = "input") const;
  [[nodiscard]] std::vector<Op*> producers() const;  // Of all arguments.
  // An op that reads this one twice is listed twice.
  [[nodiscard]] const std::vector<Op*>& users() const { return users_; }
  [[nodiscard]] Op* only_user() const { return users_.size() == 1 ? users_[0] : nullptr; }

  [[nodiscard]] const Attrs& attrs() const { return attrs_; }
  [[nodiscard]] Attrs& attrs() { return attrs_; }
  template <class T>
  [[nodiscard]] const T& attr(std::string_view name) const {
    return attrs_.Get<T>(name);
  }
  template <class T>
  [[nodiscard]] T attr(std::string_view name, const T& fallback) const {
    return attrs_.Get(name, fallback);
  }

  [[nodiscard]] const Tensor& output() const { return output_; }
  [[nodiscard]] Tensor& output() { return output_; }
  [[nodiscard]] const Shape& shape() const { return output_.shape; }
  [[nodiscard]] int rank() const { return static_cast<int>(output_.shape.size()); }
  [[nodiscard]] DataType data_type() const { return output_.type; }

 private:
  friend class Graph;

  std::string name_;
  std::string type_;
  std::vector<Arg> args_;
  Attrs attrs_;
  Tensor output_;
  std::vector<Op*> users_;
};

// A leaf names ops and an inner node has children. The root owns every op and names none.
struct Subgraph {
  std::string name;
  Attrs attrs;
  Strings op_names;
  std::vector<Subgraph> children;

  [[nodiscard]] Strings AllOpNames() const;
  bool operator==(const Subgraph&) const = default;
};

// Ops stay in an order in which producers come first, and never move in memory.
class Graph {
 public:
  explicit Graph(std::string name = "") : name(std::move(name)) {}
  Graph(const Graph& other);
  Graph(Graph&&) = default;
  Graph& operator=(Graph other) noexcept;
  ~Graph() = default;

  std::string name;
  Attrs attrs;
  std::optional<Subgraph> root;  // It names ops, so it is made after all rewriting.
  Strings op_defs;               // Serialized, and only passed through.

  [[nodiscard]] size_t size() const { return ops_.size(); }
  [[nodiscard]] auto begin() const { return ops_.begin(); }
  [[nodiscard]] auto end() const { return ops_.end(); }
  // A snapshot, so that a loop over it may add ops.
  [[nodiscard]] std::vector<Op*> ops();

  [[nodiscard]] Op* Find(const std::string& op_name) const;

  // `stem` itself if no op has that name, and otherwise with a number appended.
  [[nodiscard]] std::string UniqueName(const std::string& stem);

  // At the end, or just before another op. Throws Error if the name is taken.
  Op& Add(Op op, const Op* before = nullptr);
  void Remove(Op& op);  // It must have no users.
  void Rename(Op& op, const std::string& new_name);

  // `replacement` must come before the ops that will read it. It keeps its own inputs.
  static void ReplaceInput(Op& user, Op& old_input, Op& replacement);
  static void ReplaceUses(Op& op, Op& replacement);

  // Whether an xmodel of either would hold the same.
  bool operator==(const Graph& other) const;

 private:
  std::list<Op> ops_;
  std::unordered_map<std::string, std::list<Op>::iterator> by_name_;
  std::unordered_map<std::string, int> last_suffix_;
};

}  // namespace dpuforge::xir
