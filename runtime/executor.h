// Runs a list of steps over buffers that are planned once.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/arena.h"
#include "op_registry/effort.h"
#include "op_registry/op_def.h"

namespace dpuforge::runtime {

using Inputs = std::span<const void* const>;
using Outputs = std::span<void* const>;

// Where a step would copy its tensors to and from: device memory. A tensor that lives there needs
// no copy. Each list is empty, or has an entry for each tensor, which may be null.
struct Homes {
  std::vector<void*> inputs;   // The step does not change them.
  std::vector<void*> outputs;  // They hold until the step runs again.
};

// One CPU op, or a whole DPU subgraph.
struct Step {
  std::vector<const xir::Op*> inputs;
  std::vector<const xir::Op*> outputs;
  // Empty for a constant, or a view of the first input.
  std::function<void(Inputs, Outputs)> run;
  Homes homes = {};
  bool is_job = false;  // Whether it leaves the processor and the pool to other steps.
};

// What it costs to start a step, whatever that does.
[[nodiscard]] inline Work StepWork() { return {Effort::kScalarStep, 30}; }

// Calls `job` and `others` at the same time, and returns when both have ended.
using Overlap = std::function<void(FunctionRef<void()> job, FunctionRef<void()> others)>;

// Runs an op with `kernel`, or with its plain kernel if that is empty.
[[nodiscard]] Step StepOf(const xir::Op& op, Kernel kernel, ThreadPool& pool);

template <class Ports>
std::vector<const xir::Op*> OpsOf(const Ports& ports) {
  std::vector<const xir::Op*> ops;
  ops.reserve(ports.size());
  for (const auto& port : ports) ops.push_back(port.op);
  return ops;
}

// Sees each tensor as it is made: all those of a float graph, and all that enter or leave a DPU
// subgraph or a custom operator. Others may be fused away.
using Observer = std::function<void(const xir::Op&, const void*)>;

// The graph of the ops must outlive it.
class Executor {
 public:
  // `steps` may be in any order. Throws Error if they depend on each other in a circle.
  // `overlap` is needed if any is a job. Under an observer it is not used.
  Executor(std::vector<Step> steps, const std::vector<const xir::Op*>& inputs,
           const std::vector<const xir::Op*>& outputs, Overlap overlap = {});

  // Whether any step runs beside a job.
  [[nodiscard]] bool overlaps() const;

  // Where an input is best put, or null if that makes no difference.
  [[nodiscard]] void* input_home(size_t input) const { return input_homes_[input]; }

  // Returns the outputs' buffers, which hold until the next run or as long as `inputs` do.
  // With `only`, which comes from `StepsWithout`, the other outputs hold nothing.
  Inputs Run(Inputs inputs, const Observer& observer = {}, const std::vector<bool>* only = nullptr);

  // Which steps all outputs but one need.
  [[nodiscard]] std::vector<bool> StepsWithout(size_t output) const;

 private:
  struct StepSlots {
    std::vector<int> inputs;
    std::vector<int> outputs;
    size_t beside = 0;  // How many of the next steps run at the same time.
  };
  struct Pointers {
    std::vector<const void*> reads;
    std::vector<void*> writes;
  };

  void TakeSteps(std::vector<Step> steps);
  void MoveHome(std::span<Lifetime> lifetimes);
  void RunStep(size_t index, Pointers& pointers);

  std::vector<Step> steps_;
  std::vector<StepSlots> step_slots_;
  std::vector<int> output_slots_;
  std::vector<const xir::Op*> inputs_;
  std::vector<void*> input_homes_;
  std::vector<void*> buffers_;  // By slot; the inputs come first.
  std::unique_ptr<std::byte[]> arena_;
  Overlap overlap_;
  Pointers pointers_;
  Pointers pointers_beside_;
};

}  // namespace dpuforge::runtime
