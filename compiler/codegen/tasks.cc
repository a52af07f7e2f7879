#include "compiler/codegen/tasks.h"

#include <algorithm>

#include "compiler/codegen/pass.h"

namespace dpuforge::compiler {
namespace {

// One instruction takes rows at one depth of successive banks, as far as no operand's go round.
void AddElementwise(Pass& pass, const Step& step) {
  const Stage& stage = pass.segment.stages[step.stage];
  const Store& output = pass.segment.stores[stage.output.store];
  const Range words = pass.WordsOf(stage.output);
  const auto source = [&](int row) { return row / stage.rows.spread * stage.rows.stride; };
  for (int first = step.rows.begin; first < step.rows.begin + output.packing; ++first) {
    for (int row = first, count = 0; row < step.rows.end; row += count * output.packing) {
      count = std::min(stage.instruction_rows, CeilDiv(step.rows.end - row, output.packing));
      for (const Operand& input : stage.inputs) {
        const Frame& frame = pass.frames[input.store];
        while (frame.LapOf(source(row + (count - 1) * output.packing)) != frame.LapOf(source(row)))
          --count;
      }
      pass.tasks.Begin(pass.chains[step.stage].work, stage.op);
      for (int phase = 0; phase < stage.columns.spread; ++phase) {
        const Range columns = stage.columns.OfPhase(pass.columns.stages[step.stage], phase);
        for (Range run = {}; !columns.empty() && run.end < words.end;) {
          const int end = pass.frames[stage.output.store].RunOf(stage.output.word + run.end).end;
          run = {run.end, std::min(end - stage.output.word, words.end)};
          EmitElementwise(stage, {row, count, 0, columns, phase, run}, pass.frames,
                          pass.tasks.instructions());
        }
      }
      for (int y = row; y < row + count * output.packing; y += output.packing) {
        for (const Operand& input : stage.inputs) pass.Access(input, source(y), words, false);
        pass.Access(stage.output, y, words, true);
      }
      pass.tasks.End();
    }
  }
}

void AddStep(Pass& pass, const Step& step) {
  const Stage& stage = pass.segment.stages[step.stage];
  if (pass.Keeps(stage.output.store)) return;
  if (stage.layer == nullptr) return AddLoads(pass, step);
  (stage.layer->unit == Layer::Unit::kElew ? AddElementwise : AddWindows)(pass, step);
  if (stage.saves) AddSaves(pass, step);
}

}  // namespace

TaskGraph MakeTasks(const Plan& plan, Storage& storage, Effort effort, const dpu::Target& target) {
  Chip chip(storage, effort, target);
  for (const SegmentPlan& segment : plan.segments) {
    Pass pass(segment, chip);
    const int count = segment.tiling.Chunks(segment.segment) * segment.tiling.strips;
    for (int number = 0; number < count; ++number) {
      pass.Start(number);
      for (const Step& step : segment.order.steps) AddStep(pass, step);
    }
  }
  return chip.tasks.Finish();
}

}  // namespace dpuforge::compiler
