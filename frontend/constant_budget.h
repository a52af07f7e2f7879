// Import computes whatever depends on constants alone, so a few bytes of a file can ask for any
// amount of memory. This bounds it.
#pragma once

#include <cstdint>
#include <iterator>
#include <unordered_set>

#include "op_registry/numeric/array.h"

namespace dpuforge::frontend {

class ConstantBudget {
 public:
  // The largest model, and two rearranged copies of each of its weights.
  static constexpr int kGibibytes = 6;

  explicit ConstantBudget(const xir::Graph& graph) : graph_(graph), counted_(graph.size()) {}

  // Counts the ops that were appended since the last call. Throws Error once they hold too much.
  void Update() {
    for (auto op = graph_.end(); counted_ < graph_.size(); ++counted_) {
      if (!IsConstant(*--op)) continue;
      const std::string_view data = ConstantBytes(*op).view();
      if (seen_.insert(data.data()).second) bytes_ += std::ssize(data);
    }
    if (bytes_ > int64_t{kGibibytes} << 30)
      throw Error("the constants that the model computes are past the limit of {} GiB", kGibibytes);
  }

 private:
  const xir::Graph& graph_;
  size_t counted_;
  int64_t bytes_ = 0;
  std::unordered_set<const char*> seen_;  // A reshaped constant shares its bytes.
};

}  // namespace dpuforge::frontend
