#include "compiler/schedule/bands.h"

#include <algorithm>
#include <bit>

#include "dpu/forms.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

constexpr int kMaxConvPacking = 3;  // `stride_out`.
constexpr int kMaxBankStep = 2;     // `jump_bank`.

int MaxLaps(const Layer& layer) {
  return layer.unit == Unit::kConv ? dpu::kSafeConvLaps : dpu::kMaxLaps;
}

// A power of two divides the group, so that output rows never go round it.
int MostRows(const Layer& layer, const dpu::Target& target) {
  return layer.unit == Unit::kConv ? target.group_banks
                                   : static_cast<int>(std::bit_floor<unsigned>(target.alu_rows));
}

bool StaysWithinLaps(const Stage& stage, const Store& input, int rows, int laps,
                     const dpu::Target& target) {
  const int outputs = CeilDiv(stage.height, stage.rows.spread);
  for (int first = 0; first < std::min(outputs, target.group_banks); first += rows) {
    for (int phase = 0; phase < stage.rows.spread; ++phase) {
      const Range window = stage.rows.Window({first, std::min(first + rows, outputs)}, phase);
      if (input.LapOf(window.end - 1, target) - input.LapOf(window.begin, target) >= laps)
        return false;
    }
  }
  return true;
}

// Whether a CONV of so many rows at a time has only forms that the target allows.
bool HasAllowedForms(const Stage& stage, const Store& input, int rows, const dpu::Target& target) {
  const bool any_start = MayEmit(target, dpu::Form::kConvPosition1);
  for (int phase = 0; phase < stage.rows.spread; ++phase) {
    const int outputs = stage.rows.OfPhase({0, stage.height}, phase).end;
    if (outputs % rows == 1 && stage.rows.Overhangs(outputs - 1, phase, input.height)) return false;
    for (int first = 0; !any_start && first < std::min(outputs, target.group_banks);
         first += rows) {
      const int top = stage.rows.Window({first, first + 1}, phase).begin + input.origin;
      if (FloorMod(FloorDiv(top, input.packing), target.group_banks) == 1) return false;
    }
  }
  return true;
}

}  // namespace

int PackingToRead(const Layer& layer, const Axis& rows, const dpu::Target& target) {
  if (layer.unit == Unit::kElew) return 0;
  // With one output row, the stride field only says how the rows are packed.
  if (layer.output.height > 1) return rows.stride;
  return dpu::DensestRowPacking(rows.phase(0).kernel, MaxLaps(layer), target);
}

int OriginToRead(const Stage& stage, int input_height, int packing, const dpu::Target& target) {
  if (packing == 0) return 0;
  const int lap_rows = packing * target.group_banks;
  // A phase with less padding than the origin allows for would start at the second bank.
  const bool avoids =
      stage.layer->unit == Unit::kConv && !MayEmit(target, dpu::Form::kConvPosition1);
  int pad = stage.rows.phase(0).pad;
  for (int phase = 1; phase < stage.rows.spread; ++phase) {
    const int other = stage.rows.phase(phase).pad;
    pad = avoids ? std::min(pad, other) : std::max(pad, other);
  }
  const int origin = FloorMod(pad, lap_rows);
  // A small map under a small window is on chip whole, so what counts is the laps that it fills.
  const bool small = input_height <= 2 * lap_rows && stage.rows.phase(0).kernel <= 3 &&
                     stage.height > 1 && (!avoids || (pad >= 0 && target.group_banks > 2));
  return small && CeilDiv(input_height + origin, lap_rows) > CeilDiv(input_height, lap_rows)
             ? 0
             : origin;
}

int NaturalPacking(const Layer& layer) {
  return layer.rows.spread <= kMaxPhases ? layer.rows.spread : 1;
}

bool CanWrite(const Layer& layer, int packing, const dpu::Target& target) {
  if (layer.unit == Unit::kElew || packing == layer.rows.spread) return true;
  if (layer.rows.spread > 1) return false;
  if (layer.unit == Unit::kConv) return packing <= kMaxConvPacking;
  // An ALU's output starts at an even bank.
  return layer.mode == dpu::AluMode::kDepthwise && packing == 2 && MostRows(layer, target) >= 4;
}

int ElewBankStep(const Axis& rows, const Store& input, const Store& output) {
  const int advance = output.packing * rows.stride;
  const int bank_rows = input.packing * rows.spread;
  return advance % bank_rows == 0 && advance / bank_rows <= kMaxBankStep ? advance / bank_rows : 0;
}

bool CanShare(const Layer& layer, const dpu::Target& target) {
  const auto suits = [](const Axis& axis) {
    return axis.spread == 1 && axis.phase(0).kernel <= dpu::kMaxConvKernel &&
           axis.stride <= std::min(axis.phase(0).kernel, kMaxConvPacking);
  };
  return layer.unit == Unit::kAlu && layer.mode == dpu::AluMode::kDepthwise && !layer.is_ramp &&
         !layer.alone && layer.output.height > 1 && suits(layer.rows) && suits(layer.columns) &&
         ConvCanApply(layer.stage.activation, target);
}

bool ChooseBand(Stage& stage, std::span<const Store> stores, const dpu::Target& target) {
  if (stage.layer == nullptr) return true;
  const Layer& layer = *stage.layer;
  const Store& output = stores[stage.output.store];
  int rows = MostRows(layer, target);
  if (layer.unit == Unit::kElew) {
    stage.band = rows * output.packing;
    for (const Operand& input : stage.inputs) {
      const int step = ElewBankStep(stage.rows, stores[input.store], output);
      rows = std::min(rows, step > 0 ? target.group_banks / step : 1);
    }
    stage.instruction_rows = rows;
    return true;
  }
  if (stage.parcels != nullptr) {
    stage.instruction_rows = rows;
    stage.band = target.group_banks;
    return true;
  }
  const Store& input = stores[stage.inputs[0].store];
  stage.shared = stage.shared &&
                 StaysWithinLaps(stage, input, target.group_banks, dpu::kSafeConvLaps, target) &&
                 HasAllowedForms(stage, input, target.group_banks, target);
  if (stage.shared) stage.band = target.group_banks;
  const bool conv = layer.unit == Unit::kConv;
  if (input.packing > (conv ? dpu::kMaxConvStride : dpu::kMaxAluKernel)) return false;
  const int fewest = stage.height == 1
                         ? rows
                         : std::min(rows, 2 * (conv ? 1 : output.packing / stage.rows.spread));
  while (rows >= fewest && !StaysWithinLaps(stage, input, rows, MaxLaps(layer), target)) rows /= 2;
  stage.instruction_rows = rows;
  stage.band = std::max(stage.band, rows * stage.rows.spread);
  return rows >= fewest && (!conv || HasAllowedForms(stage, input, rows, target));
}

}  // namespace dpuforge::compiler
