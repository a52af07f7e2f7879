// What the files that turn a segment's steps into tasks share.
#pragma once

#include <vector>

#include "compiler/codegen/parameter_banks.h"
#include "compiler/lower/parcels.h"

namespace dpuforge::compiler {

// What outlasts a segment.
struct Chip {
  Chip(Storage& storage, Effort effort, const dpu::Target& target)
      : storage(storage),
        target(target),
        pairs_saves(effort == Effort::kSearch),
        tasks(target),
        conv_weights(target.first_weight_bank(), storage, target, tasks),
        alu_weights(target.alu_weight_bank(), storage, target, tasks),
        biases(target.bias_bank(), storage, target, tasks) {}

  const Storage& storage;
  const dpu::Target& target;
  bool pairs_saves;
  TaskGraphBuilder tasks;
  ParameterBank conv_weights;
  ParameterBank alu_weights;
  ParameterBank biases;
};

// A segment's maps in the banks, for one strip and one chunk after another.
class Pass {
 public:
  // The tasks of a stage keep their order in each of these.
  struct Chains {
    int work;
    int saves;
    int helper;  // For the other computing engine.
  };

  Pass(const SegmentPlan& plan, Chip& chip);
  void Start(int number);

  // Of the operand's channels, those of this pass; and the words that they fill.
  [[nodiscard]] Range ChannelsOf(const Operand& operand) const;
  [[nodiscard]] Range WordsOf(const Operand& operand) const {
    return {0, target.Words(ChannelsOf(operand).size())};
  }
  // Whether an earlier chunk has left the store filled.
  [[nodiscard]] bool Keeps(int store) const {
    return plan.tiling.keep_input && first_channel_ > 0 && !segment.stores[store].sliced;
  }

  [[nodiscard]] const ParcelBand& BandOf(const Stage& stage, int row) const {
    return stage.parcels->bands[row / target.group_banks];
  }
  // Of some rows of a stage of parcels, which lie in one band, those that have a parcel.
  [[nodiscard]] Range Filled(const Stage& stage, Range rows) const;

  // Gives a row its place. Returns false if it has had that since an earlier call.
  bool Claim(int store, int row);
  // Notes that the open task touches some of the operand's words in a row.
  void Access(const Operand& operand, int row, Range words, bool writes);

  const SegmentPlan& plan;
  const Segment& segment;
  Chip& chip;
  TaskGraphBuilder& tasks;
  const dpu::Target& target;
  std::vector<Chains> chains;  // Of each stage.
  int strip = 0;
  Columns columns;
  std::vector<Frame> frames;

 private:
  // What one row's place in a ring holds now.
  struct RowState {
    int cell = 0;
    int lap = -1;  // Counted over all passes.
  };
  RowState& StateOf(int store, int row);

  std::vector<std::vector<RowState>> rows_;  // Of each store.
  int first_channel_ = 0;
};

// The tasks of one step, by its kind.
void AddLoads(Pass& pass, const Step& step);
void AddSaves(Pass& pass, const Step& step);
void AddWindows(Pass& pass, const Step& step);

// The copies around a stage's tail: of all its inputs, and of some words of its results.
void GatherTail(Pass& pass, int stage, const Stage& tail);
void ScatterTail(Pass& pass, int stage, const Stage& tail, Range words);

}  // namespace dpuforge::compiler
