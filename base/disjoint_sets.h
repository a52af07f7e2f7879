#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <vector>

namespace dpuforge {

// Sets of the numbers below a count. Each set is known by its lowest member.
class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parents_(count) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  size_t Find(size_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void Join(size_t a, size_t b) {
    const auto [low, high] = std::minmax({Find(a), Find(b)});
    parents_[high] = low;
  }

 private:
  std::vector<size_t> parents_;
};

}  // namespace dpuforge
