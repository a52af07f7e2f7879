#include "xir/graph.h"

#include <algorithm>

#include "base/error.h"
#include "xir/limits.h"

namespace dpuforge::xir {

void CheckOpCount(int64_t count) {
  if (count > kMaxOps)
    throw Error("the model is past the limit of {} operators; split it", kMaxOps);
}

std::span<Op* const> Op::inputs(std::string_view arg) const {
  const auto found = std::ranges::find(args_, arg, &Arg::name);
  return found != args_.end() ? std::span<Op* const>(found->ops) : std::span<Op* const>();
}

Op& Op::input(size_t index, std::string_view arg) const {
  const std::span<Op* const> ops = inputs(arg);
  if (index >= ops.size())
    throw Error("argument '{}' has {} tensors but needs {}", arg, ops.size(), index + 1);
  return *ops[index];
}

std::vector<Op*> Op::producers() const {
  std::vector<Op*> all;
  for (const Arg& arg : args_) all.insert(all.end(), arg.ops.begin(), arg.ops.end());
  return all;
}

Strings Subgraph::AllOpNames() const {
  Strings names = op_names;
  for (const Subgraph& child : children) {
    const Strings below = child.AllOpNames();
    names.insert(names.end(), below.begin(), below.end());
  }
  return names;
}

Graph::Graph(const Graph& other)
    : name(other.name),
      attrs(other.attrs),
      root(other.root),
      op_defs(other.op_defs),
      last_suffix_(other.last_suffix_) {
  for (Op op : other.ops_) {
    for (Arg& arg : op.args_) {
      for (Op*& producer : arg.ops) producer = Find(producer->name());
    }
    Add(std::move(op));
  }
}

Graph& Graph::operator=(Graph other) noexcept {
  name = std::move(other.name);
  attrs = std::move(other.attrs);
  root = std::move(other.root);
  op_defs = std::move(other.op_defs);
  ops_.swap(other.ops_);
  by_name_.swap(other.by_name_);
  last_suffix_.swap(other.last_suffix_);
  return *this;
}

std::vector<Op*> Graph::ops() {
  std::vector<Op*> all;
  all.reserve(ops_.size());
  for (Op& op : ops_) all.push_back(&op);
  return all;
}

Op* Graph::Find(const std::string& op_name) const {
  const auto found = by_name_.find(op_name);
  return found != by_name_.end() ? &*found->second : nullptr;
}

std::string Graph::UniqueName(const std::string& stem) {
  std::string candidate = stem;
  while (by_name_.contains(candidate)) candidate = fmt::format("{}_{}", stem, ++last_suffix_[stem]);
  return candidate;
}

Op& Graph::Add(Op op, const Op* before) {
  CheckOpCount(std::ssize(ops_) + 1);
  if (by_name_.contains(op.name())) throw Error("two ops are named '{}'", op.name());
  op.users_.clear();
  const auto added =
      ops_.insert(before != nullptr ? by_name_.at(before->name()) : ops_.end(), std::move(op));
  by_name_.emplace(added->name(), added);
  for (Op* producer : added->producers()) producer->users_.push_back(&*added);
  return *added;
}

void Graph::Remove(Op& op) {
  if (!op.users_.empty()) throw InternalError("op '{}' is removed while in use", op.name());
  // Dead ops go last first, so a search from the back stays short however many users there are.
  for (Op* producer : op.producers()) {
    std::vector<Op*>& users = producer->users_;
    users.erase(std::find(users.rbegin(), users.rend(), &op).base() - 1);
  }
  ops_.erase(by_name_.extract(op.name()).mapped());
}

void Graph::Rename(Op& op, const std::string& new_name) {
  if (new_name == op.name()) return;
  if (by_name_.contains(new_name)) throw InternalError("op name '{}' is taken", new_name);
  by_name_.emplace(new_name, by_name_.extract(op.name()).mapped());
  op.name_ = new_name;
}

void Graph::ReplaceInput(Op& user, Op& old_input, Op& replacement) {
  std::erase(old_input.users_, &user);
  for (Arg& arg : user.args_) {
    for (Op*& producer : arg.ops) {
      if (producer != &old_input) continue;
      producer = &replacement;
      replacement.users_.push_back(&user);
    }
  }
}

void Graph::ReplaceUses(Op& op, Op& replacement) {
  for (Op* user : std::vector(op.users_)) {
    if (user != &replacement) ReplaceInput(*user, op, replacement);
  }
}

bool Graph::operator==(const Graph& other) const {
  const auto same_arg = [](const Arg& a, const Arg& b) {
    return a.name == b.name && std::ranges::equal(a.ops, b.ops, {}, &Op::name, &Op::name);
  };
  const auto same_op = [&](const Op& a, const Op& b) {
    return a.name() == b.name() && a.type() == b.type() && a.attrs() == b.attrs() &&
           a.output() == b.output() && std::ranges::equal(a.args(), b.args(), same_arg);
  };
  return name == other.name && attrs == other.attrs && root == other.root &&
         op_defs == other.op_defs && std::ranges::equal(ops_, other.ops_, same_op);
}

}  // namespace dpuforge::xir
