#include "compiler/codegen/generate.h"

#include <numeric>
#include <utility>

#include "base/error.h"
#include "compiler/codegen/tasks.h"
#include "compiler/codegen/tokens.h"
#include "compiler/lower/lower.h"
#include "dpu/footprint.h"
#include "dpu/token_check.h"
#include "dpu/unseen.h"

namespace dpuforge::compiler {
namespace {

void CheckProgram(const dpu::Program& program, const Storage& storage, const dpu::Target& target) {
  dpu::Regions regions;
  for (int region = 0; region < kUsedRegions; ++region)
    regions[region] = {storage.region_bytes(region), region == kWorkspace || region == kOutputs};
  dpu::CheckDdrBounds(program, target, regions);
  const int lead = dpu::CheckTokens(program, target).max_lead;
  if (lead > dpu::kMaxTokenLead) throw Error("its signals lead by {}", lead);
  const dpu::Unseen unseen = dpu::FindUnseen(program, target);
  if (!unseen.addressing.empty()) throw Error("it has {}", *unseen.addressing.begin());
}

Stream Schedule(const TaskGraph& tasks, const dpu::Target& target, bool serial) {
  std::vector<int> order(tasks.tasks.size());
  std::iota(order.begin(), order.end(), 0);
  Stream stream = Linearize(tasks, serial ? order : Interleave(tasks, target));
  stream.program =
      InsertTokens(std::move(stream.program), target, serial ? Overlap::kNone : Overlap::kFull);
  return stream;
}

}  // namespace

Code Generate(std::span<xir::Op* const> ops, const dpu::Target& target, bool serial,
              Dumper dumper) {
  const Effort effort = serial ? Effort::kNaive : Effort::kSearch;
  Storage storage(ops);
  const Plan plan = MakePlan(Lower(ops, storage, target), storage, effort, target);
  storage.AssignAddresses(BufferUses(plan, storage));
  try {
    TaskGraph tasks = MakeTasks(plan, storage, effort, target);
    std::string dump = dumper != nullptr ? dumper({ops, storage, plan, tasks, target}) : "";
    Stream stream = Schedule(std::exchange(tasks, {}), target, serial);  // They are large.
    CheckProgram(stream.program, storage, target);
    return {std::move(storage), std::move(stream), std::move(dump)};
  } catch (const Error& error) {  // From here on, a fault is ours and not the user's.
    throw InternalError("the generated code is faulty: {}", error.what());
  }
}

}  // namespace dpuforge::compiler
