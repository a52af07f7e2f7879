#include "base/topological_order.h"

#include <functional>
#include <queue>

#include "base/error.h"

namespace dpuforge {

std::vector<size_t> TopologicalOrder(const std::vector<std::vector<size_t>>& needs) {
  std::vector<std::vector<size_t>> dependents(needs.size());
  std::vector<size_t> missing(needs.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t node = 0; node < needs.size(); ++node) {
    for (const size_t needed : needs[node]) dependents[needed].push_back(node);
    missing[node] = needs[node].size();
    if (missing[node] == 0) ready.push(node);
  }
  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t dependent : dependents[order.back()]) {
      if (--missing[dependent] == 0) ready.push(dependent);
    }
  }
  if (order.size() < needs.size()) throw Error("its parts depend on each other in a circle");
  return order;
}

}  // namespace dpuforge
