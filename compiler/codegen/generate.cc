#include "compiler/codegen/generate.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "compiler/codegen/tasks.h"
#include "compiler/codegen/tokens.h"
#include "compiler/lower/lower.h"
#include "compiler/schedule/ways.h"
#include "dpu/footprint.h"
#include "dpu/timing.h"
#include "dpu/token_check.h"

namespace dpuforge::compiler {
namespace {

dpu::Unseen CheckProgram(const dpu::Program& program, const Storage& storage,
                         const dpu::Target& target) {
  dpu::Regions regions;
  for (int region = 0; region < kUsedRegions; ++region)
    regions[region] = {storage.region_bytes(region), region == kWorkspace || region == kOutputs};
  dpu::CheckDdrBounds(program, target, regions);
  const int lead = dpu::CheckTokens(program, target).max_lead;
  if (lead > dpu::kMaxTokenLead) throw Error("its signals lead by {}", lead);
  dpu::Unseen unseen = dpu::FindUnseen(program, target);
  if (!unseen.addressing.empty()) throw Error("it has {}", *unseen.addressing.begin());
  for (const dpu::FormInfo& info : dpu::AllForms()) {
    if (unseen.forms[IndexOf(info.form)] && !info.documented && !MayEmit(target, info.form))
      throw Error("it has a {}", info.text);
  }
  return unseen;
}

double CyclesOf(const Stream& stream, const dpu::Target& target) {
  return dpu::Estimate(stream.program, target).cycles;
}

Stream Schedule(const TaskGraph& tasks, const dpu::Target& target, bool serial) {
  const auto in_order = [&](std::span<const int> order) {
    Stream stream = Linearize(tasks, order);
    stream.program =
        InsertTokens(std::move(stream.program), target, serial ? Overlap::kNone : Overlap::kFull);
    return stream;
  };
  if (serial) {
    std::vector<int> order(tasks.tasks.size());
    std::iota(order.begin(), order.end(), 0);
    return in_order(order);
  }
  Stream best;
  double least = INFINITY;
  for (const std::vector<int>& order : Interleavings(tasks, target)) {
    Stream stream = in_order(order);
    const double cycles = CyclesOf(stream, target);
    if (cycles >= least) continue;
    least = cycles;
    best = std::move(stream);
  }
  return best;
}

Code GenerateOnce(std::span<xir::Op* const> ops, const dpu::Target& target, bool serial,
                  Dumper dumper) {
  const Effort effort = serial ? Effort::kNaive : Effort::kSearch;
  Storage storage(ops, target);
  const std::vector<int> ways = serial ? std::vector<int>(ops.size()) : ChooseWays(ops, target);
  const Plan plan = MakePlan(Lower(ops, ways, storage, target), storage, effort, target);
  storage.AssignAddresses(BufferUses(plan, storage));
  try {
    TaskGraph tasks = MakeTasks(plan, storage, effort, target);
    std::string dump = dumper != nullptr ? dumper({ops, storage, plan, tasks, target}) : "";
    Stream stream = Schedule(std::exchange(tasks, {}), target, serial);  // They are large.
    dpu::Unseen unseen = CheckProgram(stream.program, storage, target);
    return {std::move(storage), std::move(stream), std::move(unseen), std::move(dump)};
  } catch (const Error& error) {  // From here on, a fault is ours and not the user's.
    throw InternalError("the generated code is faulty: {}", error.what());
  }
}

}  // namespace

// The planner's costs are rough, so a confirmed form is kept only if the finished program gains.
Code Generate(std::span<xir::Op* const> ops, const dpu::Target& target, bool serial,
              Dumper dumper) {
  dpu::Target cautious = target;
  // This one decides what runs on the DPU, and has no other way.
  cautious.confirmed_forms &= uint64_t{1} << IndexOf(dpu::Form::kComputedWeights);
  Code usual = GenerateOnce(ops, cautious, serial, dumper);
  if (target.confirmed_forms == cautious.confirmed_forms || serial) return usual;
  Code bold = GenerateOnce(ops, target, serial, dumper);
  const bool gains = CyclesOf(bold.stream, target) < CyclesOf(usual.stream, target);
  return gains ? std::move(bold) : std::move(usual);
}

}  // namespace dpuforge::compiler
