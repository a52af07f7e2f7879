#include "compiler/schedule/tails.h"

#include <algorithm>
#include <utility>

#include "dpu/forms.h"
#include "dpu/timing.h"

namespace dpuforge::compiler {
namespace {

constexpr int kMostParts = 4;
constexpr double kExposedShare = 0.7;   // Of the copies' time, for which CONV has to wait.
constexpr double kMostMiscShare = 0.8;  // Of CONV's work in the segment.

struct Proposal {
  size_t stage;
  int parts = 0;
  double gain = 0;  // Cycles, for one strip of all channels.
  double copies = 0;
};

bool CanSpread(const Stage& stage, const Segment& segment, const dpu::Target& target) {
  if (stage.layer == nullptr || !stage.layer->mixes_channels() || stage.parcels != nullptr)
    return false;
  const int kernel = stage.rows.phase(0).kernel;
  return stage.rows.spread == 1 && stage.columns.spread == 1 && stage.height > 1 &&
         stage.instruction_rows == target.group_banks && stage.height % target.group_banks != 0 &&
         segment.stores[stage.output.store].planes == 0 && kernel <= dpu::kMaxConvStride &&
         MayEmit(target, dpu::Form::kConvLongStride);
}

Proposal Propose(const SegmentPlan& plan, size_t index, int width, const dpu::Target& target) {
  const Stage& stage = plan.segment.stages[index];
  const int rows = stage.height % target.group_banks;
  const int depth = target.Words(stage.weights.channels);
  const int words = target.Words(stage.output.channels);
  const bool sliced = plan.segment.stores[stage.output.store].sliced;
  const int chunks = sliced ? plan.tiling.Chunks(plan.segment) : 1;
  const int kernel = stage.rows.phase(0).kernel;
  const bool joined = stage.JoinsLaps(plan.segment.stores) && stage.height > rows;
  const double plain =
      dpu::ComputeCycles(width, depth, stage.weights.width) - (joined ? dpu::kComputeOverhead : 0);
  Proposal best = {index};
  // CONV has nothing to gain while it waits for its weights.
  if (CeilDiv(stage.height, target.group_banks) * width <= target.lanes) return best;
  for (int parts = 2; parts <= std::min(kMostParts, width / 2); ++parts) {
    const int length = CeilDiv(width, parts);
    const int inputs = stage.columns.Window({0, length}, 0).size();
    const int laps = CeilDiv(parts * rows, target.group_banks);
    const int runs = parts * CeilDiv(rows, target.alu_rows) + laps - 1;
    const int clears = stage.weights.width > 1 ? CeilDiv(parts * rows, target.alu_rows) : 0;
    const double copies = (plan.tiling.keep_input ? 1 : chunks) * kernel * (runs + clears) *
                              dpu::ComputeCycles(inputs, depth, 1) +
                          chunks * runs * plan.segment.stores[stage.output.store].packing *
                              dpu::ComputeCycles(length, CeilDiv(words, chunks), 1);
    const double gain =
        words * (plain - laps * dpu::ComputeCycles(length, depth, stage.weights.width)) -
        kExposedShare * copies;
    if (inputs * depth <= kMaxJump && gain > best.gain) best = {index, parts, gain, copies};
  }
  return best;
}

// Adds the two stores of a tail.
void Accept(const Proposal& proposal, SegmentPlan& plan, Widths& widths,
            const dpu::Target& target) {
  std::vector<Store>& stores = plan.segment.stores;
  Stage& stage = plan.segment.stages[proposal.stage];
  stage.tail = {stage.height % target.group_banks, proposal.parts, static_cast<int>(stores.size())};
  const Stage tail = TailStage(stage, widths.widest_stages[proposal.stage]);
  const int kernel = tail.rows.stride;
  const bool sliced = stores[stage.output.store].sliced;
  stores.push_back({tail.height * kernel, tail.columns.Window({0, tail.width}, 0).size(),
                    stage.inputs[0].channels, kernel});
  stores.push_back({tail.height, tail.width, stage.output.channels, 1, 0, sliced});
  // The copies can run ahead, while CONV makes the band before.
  Range steps;
  for (int index = 0; const Step& step : plan.order.steps) {
    if (step.stage == static_cast<int>(proposal.stage))
      steps = {steps.empty() ? index : steps.end - 1, index + 1};
    ++index;
  }
  const int laps = CeilDiv(tail.height, target.group_banks);
  for (const Store& store : std::span(stores).last(2)) {
    plan.order.stores.push_back({laps, laps, 0, steps});
    widths.widest_stores.push_back(store.width);
  }
}

void Withdraw(const Proposal& proposal, SegmentPlan& plan, Widths& widths) {
  const size_t count = std::exchange(plan.segment.stages[proposal.stage].tail, {}).first_store;
  plan.segment.stores.resize(count, {});
  plan.order.stores.resize(count);
  widths.widest_stores.resize(count);
}

}  // namespace

void SpreadTails(SegmentPlan& plan, Widths& widths, Slack slack, const dpu::Target& target) {
  std::vector<Proposal> proposals;
  for (size_t index = 0; index < plan.segment.stages.size(); ++index) {
    if (CanSpread(plan.segment.stages[index], plan.segment, target))
      proposals.push_back(Propose(plan, index, widths.widest_stages[index], target));
  }
  std::ranges::stable_sort(proposals, std::greater<>(), &Proposal::gain);
  double spare = kMostMiscShare * plan.cost.conv - plan.cost.misc;
  for (const Proposal& proposal : proposals) {
    const double copies = proposal.copies * plan.tiling.strips;
    if (proposal.parts == 0 || copies > spare) continue;
    Accept(proposal, plan, widths, target);
    if (AllocateRings(plan.segment, plan.order, plan.tiling, widths, slack, target)) {
      spare -= copies;
    } else {
      Withdraw(proposal, plan, widths);
    }
  }
}

Stage TailStage(const Stage& stage, int columns) {
  const int kernel = stage.rows.phase(0).kernel;
  Stage tail = stage;
  tail.height = stage.tail.parts * stage.tail.rows;
  tail.width = CeilDiv(columns, stage.tail.parts);
  tail.inputs = {{stage.tail.first_store, 0, stage.inputs[0].channels}};
  tail.output = {stage.tail.first_store + 1, 0, stage.output.channels};
  tail.rows = {.stride = kernel, .phases = {{{kernel, 0}}}};
  tail.columns.phases[0].pad = 0;
  return tail;
}

}  // namespace dpuforge::compiler
