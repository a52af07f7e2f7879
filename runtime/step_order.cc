#include "runtime/step_order.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "base/topological_order.h"

namespace dpuforge::runtime {
namespace {

// Read and written. A Cortex-A53 needs some tens of microseconds for them, as it does for a
// wake-up.
constexpr int64_t kLeastBytesBeside = 1 << 16;

using Needs = std::vector<std::vector<size_t>>;

Needs NeedsOf(std::span<const Step> steps, const std::vector<size_t>& listed) {
  std::unordered_map<const xir::Op*, size_t> makers;
  for (size_t i = 0; i < listed.size(); ++i) {
    for (const xir::Op* output : steps[listed[i]].outputs) makers[output] = i;
  }
  Needs needs(listed.size());
  for (size_t i = 0; i < listed.size(); ++i) {
    for (const xir::Op* input : steps[listed[i]].inputs) {
      if (makers.contains(input)) needs[i].push_back(makers[input]);
    }
  }
  return needs;
}

int64_t BytesOf(const Step& step) {
  int64_t bytes = 0;
  for (const auto* tensors : {&step.inputs, &step.outputs}) {
    for (const xir::Op* op : *tensors) bytes += op->output().bytes();
  }
  return step.run ? bytes : 0;
}

}  // namespace

std::vector<Turn> OrderSteps(std::span<const Step> steps) {
  // Listed last, a job is chosen only when all that could make an earlier one ready has been.
  std::vector<size_t> listed(steps.size());
  std::iota(listed.begin(), listed.end(), 0);
  std::ranges::stable_partition(listed, [&](size_t i) { return !steps[i].is_job; });
  const auto step = [&](size_t i) -> const Step& { return steps[listed[i]]; };
  const Needs needs = NeedsOf(steps, listed);
  std::vector<size_t> order = TopologicalOrder(needs);

  // A step's round is the number of jobs before it. Each round but the last has one job.
  std::vector<size_t> rounds(steps.size());
  size_t jobs = 0;
  for (const size_t i : order) rounds[i] = step(i).is_job ? jobs++ : jobs;
  std::vector<bool> urgent(steps.size());  // The round's job needs it.
  std::vector<int64_t> spare_bytes(jobs + 1);
  for (const size_t i : std::views::reverse(order)) {
    if (urgent[i] || step(i).is_job) {
      for (const size_t needed : needs[i])
        urgent[needed] = urgent[needed] || rounds[needed] == rounds[i];
    } else if (rounds[i] < jobs) {
      spare_bytes[rounds[i]] += BytesOf(step(i));
    }
  }
  const auto is_beside = [&](size_t i) {
    return !urgent[i] && !step(i).is_job && spare_bytes[rounds[i]] >= kLeastBytesBeside;
  };
  std::ranges::stable_sort(order, {}, [&](size_t i) { return std::pair(rounds[i], is_beside(i)); });
  std::vector<Turn> turns;
  turns.reserve(order.size());
  for (const size_t i : order) turns.push_back({listed[i], is_beside(i)});
  return turns;
}

}  // namespace dpuforge::runtime
