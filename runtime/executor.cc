#include "runtime/executor.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/interrupt.h"
#include "op_registry/numeric/array.h"
#include "op_registry/registry.h"
#include "runtime/step_order.h"

namespace dpuforge::runtime {
namespace {

constexpr size_t kAlignment = 64;

template <class Pointer>
void Gather(const std::vector<void*>& buffers, const std::vector<int>& slots,
            std::vector<Pointer>& pointers) {
  pointers.clear();
  for (const int slot : slots) pointers.push_back(buffers[slot]);
}

}  // namespace

Step StepOf(const xir::Op& op, Kernel kernel, ThreadPool& pool) {
  const std::vector<xir::Op*> operands = Operands(op);
  Step step = {{operands.begin(), operands.end()}, {&op}, {}};
  const OpDef* def = FindOpDef(op.type());
  if (!kernel && def == nullptr)
    throw Error("{}: there is no kernel for this custom operator", Where(op));
  if (!kernel && !def->prepare) return step;
  if (!kernel) kernel = WithContext(Where(op), [&] { return def->prepare(op); });
  step.run = [kernel = std::move(kernel), &pool](Inputs inputs, Outputs outputs) {
    kernel({inputs, outputs[0], pool});
  };
  return step;
}

Executor::Executor(std::vector<Step> steps, const std::vector<const xir::Op*>& inputs,
                   const std::vector<const xir::Op*>& outputs, Overlap overlap)
    : inputs_(inputs),
      input_homes_(inputs.size()),
      buffers_(inputs.size()),
      overlap_(std::move(overlap)) {
  TakeSteps(std::move(steps));
  std::unordered_map<const xir::Op*, int> slots;
  std::vector<Lifetime> lifetimes(inputs.size());  // Those outside the arena have no bytes.
  for (int slot = 0; const xir::Op* input : inputs) slots[input] = slot++;
  const auto read = [&](const xir::Op* op, int time) {
    if (!slots.contains(op))
      throw Error("tensor '{}' is read where it is not available", op->output().name);
    lifetimes[slots[op]].last_step = std::max(lifetimes[slots[op]].last_step, time);
    return slots[op];
  };
  int time = 0;
  for (const Step& step : steps_) {
    StepSlots& own = step_slots_[time];
    const int end = time + static_cast<int>(own.beside);  // A job's tensors live until then.
    for (const xir::Op* input : step.inputs) own.inputs.push_back(read(input, end));
    for (const xir::Op* output : step.outputs) {
      if (step.run || own.inputs.empty()) {
        slots[output] = static_cast<int>(buffers_.size());
        // No step writes a constant's or an input's slot.
        buffers_.push_back(step.run ? nullptr
                                    : const_cast<char*>(ConstantBytes(*output).view().data()));
        lifetimes.push_back({step.run ? output->output().bytes() : 0, time, end});
      } else {
        slots[output] = own.inputs[0];
      }
      own.outputs.push_back(slots[output]);
    }
    ++time;
  }
  for (const xir::Op* output : outputs) output_slots_.push_back(read(output, time));

  MoveHome(lifetimes);
  const ArenaPlan plan = PlanArena(lifetimes, kAlignment);
  size_t space = plan.bytes + kAlignment;
  arena_ = std::make_unique_for_overwrite<std::byte[]>(space);
  void* start = arena_.get();
  std::align(kAlignment, plan.bytes, start, space);
  for (size_t slot = 0; slot < buffers_.size(); ++slot) {
    if (lifetimes[slot].bytes > 0)
      buffers_[slot] = static_cast<std::byte*>(start) + plan.offsets[slot];
  }
}

void Executor::TakeSteps(std::vector<Step> steps) {
  step_slots_.resize(steps.size());
  for (size_t job = 0; const Turn& turn : OrderSteps(steps)) {
    if (turn.beside) {
      ++step_slots_[job].beside;
    } else {
      job = steps_.size();
    }
    steps_.push_back(std::move(steps[turn.step]));
  }
}

bool Executor::overlaps() const {
  return std::ranges::any_of(step_slots_, [](const StepSlots& step) { return step.beside > 0; });
}

// A step's outputs come before their readers, so a tensor that passes from one DPU subgraph to
// another stays where the first one puts it.
void Executor::MoveHome(std::span<Lifetime> lifetimes) {
  const auto move = [&](const std::vector<int>& slots, const std::vector<void*>& homes) {
    for (size_t k = 0; k < homes.size(); ++k) {
      const size_t slot = slots[k];
      if (homes[k] == nullptr) continue;
      if (slot < inputs_.size()) input_homes_[slot] = homes[k];
      if (std::exchange(lifetimes[slot].bytes, 0) > 0) buffers_[slot] = homes[k];
    }
  };
  for (size_t i = 0; i < steps_.size(); ++i) {
    move(step_slots_[i].inputs, steps_[i].homes.inputs);
    move(step_slots_[i].outputs, steps_[i].homes.outputs);
  }
}

std::vector<bool> Executor::StepsWithout(size_t output) const {
  std::vector<bool> read(buffers_.size());
  for (size_t i = 0; i < output_slots_.size(); ++i) {
    if (i != output) read[output_slots_[i]] = true;
  }
  std::vector<bool> needed(steps_.size());
  for (size_t i = steps_.size(); i-- > 0;) {
    needed[i] = std::ranges::any_of(step_slots_[i].outputs, [&](int slot) { return read[slot]; });
    for (const int slot : step_slots_[i].inputs) read[slot] = read[slot] || needed[i];
  }
  return needed;
}

void Executor::RunStep(size_t index, Pointers& pointers) {
  Gather(buffers_, step_slots_[index].inputs, pointers.reads);
  Gather(buffers_, step_slots_[index].outputs, pointers.writes);
  CheckInterrupt();
  if (steps_[index].run) steps_[index].run(pointers.reads, pointers.writes);
}

Inputs Executor::Run(Inputs inputs, const Observer& observer, const std::vector<bool>* only) {
  const auto is_wanted = [&](size_t step) { return only == nullptr || (*only)[step]; };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    buffers_[i] = const_cast<void*>(inputs[i]);
    if (observer) observer(*inputs_[i], inputs[i]);
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (!is_wanted(i)) continue;
    if (const size_t last = i + step_slots_[i].beside; last > i && !observer) {
      overlap_([&] { RunStep(i, pointers_); },
               [&] {
                 for (size_t other = i + 1; other <= last; ++other) {
                   if (is_wanted(other)) RunStep(other, pointers_beside_);
                 }
               });
      i = last;
      continue;
    }
    RunStep(i, pointers_);
    for (size_t k = 0; observer && k < pointers_.writes.size(); ++k)
      observer(*steps_[i].outputs[k], pointers_.writes[k]);
  }
  Gather(buffers_, output_slots_, pointers_.reads);
  return pointers_.reads;
}

}  // namespace dpuforge::runtime
