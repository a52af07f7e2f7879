#include "runtime/executor.h"

#include <numeric>
#include <random>

#include "op_registry/builder.h"
#include "tests/support/support.h"

namespace dpuforge::runtime {
namespace {

constexpr int kWords = 1 << 14;  // Enough for any step to be worth running beside a job.

// Each step gives its number plus the sum of its inputs.
struct Network {
  explicit Network(uint32_t seed) {
    std::mt19937 random(seed);
    Builder builder(graph, Origin{"step"});
    for (uint32_t number = 0; number < 24; ++number) {
      Step step = {.inputs = {}, .outputs = {}, .run = {}, .is_job = random() % 3 == 0};
      uint32_t sum = number;
      for (int k = 0; k < 2 && number > 0; ++k) {
        const size_t source = random() % number;
        step.inputs.push_back(steps[source].outputs[0]);
        sum += sums[source];
      }
      step.outputs = {&builder.Add(
          "data", {}, {{"shape", xir::Shape{kWords}}, {"data_type", xir::kInt32.name()}})};
      step.run = [number](Inputs in, Outputs out) {
        auto* words = static_cast<uint32_t*>(out[0]);
        std::fill_n(words, kWords, number);
        for (const void* input : in)
          std::transform(words, words + kWords, static_cast<const uint32_t*>(input), words,
                         std::plus());
      };
      steps.push_back(std::move(step));
      sums.push_back(sum);
    }
  }

  xir::Graph graph;
  std::vector<Step> steps;
  std::vector<uint32_t> sums;
};

// Were a step beside a job that it needs, or in that job's memory, one of the orders would show it.
TEST(Executor, AJobAndTheStepsBesideItMayRunInEitherOrder) {
  int overlaps = 0;
  for (uint32_t seed = 0; seed < 100; ++seed) {
    const Network network(seed);
    const auto overlap = [&](FunctionRef<void()> job, FunctionRef<void()> others) {
      ++overlaps;
      if (seed % 2 == 0) job();
      others();
      if (seed % 2 == 1) job();
    };
    std::vector<const xir::Op*> results;
    for (size_t i = 0; i < network.steps.size(); i += 3)
      results.push_back(network.steps[i].outputs[0]);
    Executor executor(network.steps, {}, results, overlap);
    for (size_t i = 0; const void* result : executor.Run({})) {
      EXPECT_EQ(static_cast<const uint32_t*>(result)[kWords - 1], network.sums[i]) << seed;
      i += 3;
    }
  }
  EXPECT_GT(overlaps, 100);
}

}  // namespace
}  // namespace dpuforge::runtime
