#include "compiler/emit.h"

#include <algorithm>

#include "base/math.h"
#include "compiler/banks.h"

namespace dpuforge::compiler {
namespace {

using dpu::Instruction;
using dpu::Opcode;
using enum dpu::Field;
using Unit = Layer::Unit;

constexpr int kMaxTransferPixels = 512;  // AMD's compiler is seen to move as many.

class Emitter {
 public:
  Emitter(const Schedule& schedule, std::span<const int> first_words, const dpu::Target& target)
      : schedule_(schedule), first_words_(first_words), target_(target) {}

  dpu::Program program;

  void operator()(const TransferTask& task) {
    const View& row = task.row;
    const int words = target_.Words(row.channels);
    const Opcode opcode = task.saves ? Opcode::kSave : Opcode::kLoad;
    const dpu::Field ddr_jump = task.saves ? kJumpWrite : kJumpRead;
    const int most =
        row.pixel_step <= dpu::LayoutOf(opcode, ddr_jump).max() ? kMaxTransferPixels : 1;
    for (int first = 0; first < row.width; first += most) {
      const int length = std::min(most, row.width - first);
      program.push_back(Instruction(opcode, {{kBankId, Bank(task.slot)},
                                             {kBankAddr, Word(task.slot, first * words)},
                                             {ddr_jump, length > 1 ? row.pixel_step : row.channels},
                                             {task.saves ? kJumpRead : kJumpWrite, words},
                                             {kChannel, row.channels},
                                             {kLength, length},
                                             {kRegId, row.region},
                                             {kDdrAddr, row.At(0, first, 0)}}));
    }
  }

  void operator()(const ComputeTask& task) {
    if (task.layer->unit == Unit::kElew) return Elementwise(task);
    const Layer& layer = *task.layer;
    const bool conv = layer.unit == Unit::kConv;
    const int words = target_.Words(task.channels);
    Instruction init(conv ? Opcode::kConvInit : Opcode::kAluInit,
                     {{kKernelH, layer.rows.kernel},
                      {kKernelW, layer.columns.kernel},
                      {kStrideH, task.rows_per_bank},
                      {kStrideW, task.columns.outputs > 1 ? layer.columns.stride : 1},
                      {kJumpRead, words},
                      {kJumpReadEndl, task.rows_per_bank > 1 ? task.row_words : 1},
                      {kJumpWrite, task.output_words},
                      {kActType, static_cast<int>(layer.stage.activation)},
                      {kShiftBias, layer.stage.shift_bias},
                      {kShiftCut, layer.stage.shift_cut}});
    // The far pads name the last real index inside the last kernel position.
    Instruction run(conv ? Opcode::kConv : Opcode::kAlu,
                    {{kBankIdIn, Bank({task.inputs[0].laps[0], task.inputs[0].first_bank})},
                     {kPadTop, task.rows.pad_before},
                     {kPadLeft, task.columns.pad_before},
                     {kPadBottom, layer.rows.kernel - 1 - task.rows.pad_after},
                     {kPadRight, layer.columns.kernel - 1 - task.columns.pad_after},
                     {kBankIdOut, Bank(task.output)},
                     {kBankAddrOut, Word(task.output)},
                     {kBankAddrWeights, task.weights ? Word(*task.weights) : 0},
                     {kBankAddrBias, task.biases ? Word(*task.biases) : 0}});
    // An address names the place where the left padding would be.
    constexpr std::array kLapFields = {kBankAddrIn, kBankAddrIn1, kBankAddrIn2, kBankAddrIn3};
    for (size_t lap = 0; const int buffer : task.inputs[0].laps)
      run.Set(kLapFields.at(lap++), Word({buffer}, -task.columns.pad_before * words));

    (conv ? init : run).Set(kValidPixelParallel, task.rows.outputs);
    Instruction& extent = conv ? run : init;
    extent.Set(kLength, task.columns.outputs);
    extent.Set(kChannelGroup, words);
    // Channels of an ALU do not mix, and the junk in its spare lanes is never saved.
    if (conv) run.Set(kChannelOffset, words * target_.lanes - task.channels);
    if (!conv) SetAluMode(layer, words, init);

    std::optional<Instruction>& current = conv ? conv_init_ : alu_init_;
    if (current != init) program.push_back(current.emplace(init));
    program.push_back(run);
  }

 private:
  [[nodiscard]] int Bank(const Slot& slot) const {
    return FirstBank(schedule_.buffers[slot.buffer].ring, target_) + slot.bank;
  }
  [[nodiscard]] int Word(const Slot& slot, int further = 0) const {
    return FloorMod(first_words_[slot.buffer] + slot.word + further, dpu::kBankWords);
  }

  // Beyond the ranges of the shift fields, every result is saturated or 0 already.
  static void SetAluMode(const Layer& layer, int words, Instruction& init) {
    init.Set(kExecMode, static_cast<int>(layer.mode));
    if (layer.has_weights()) init.Set(kJumpReadWeights, words);
    if (layer.mode == dpu::AluMode::kAveragePool) init.Set(kMultiFactor, layer.multiplier);
    if (layer.mode == dpu::AluMode::kAveragePool || layer.mode == dpu::AluMode::kMaxPool) {
      init.Set(
          kShiftCut,
          std::min(dpu::kPoolShift.Encode(std::max(layer.write_shift, -dpu::kMaxPoolLeftShift)),
                   dpu::kMaxShiftCut));
    }
  }

  void Elementwise(const ComputeTask& task) {
    const Layer& layer = *task.layer;
    const int words = task.output_words;
    for (int id = 0; const WindowInput& input : task.inputs) {
      const Slot start = {input.laps[0], input.first_bank};
      program.push_back(Instruction(
          Opcode::kElewInit, {{kId, id},
                              {kBankIdIn, Bank(start)},
                              {kBankAddrIn, Word(start)},
                              {kJumpRead, words},
                              {kShiftRead, std::min(layer.read_shifts[id], dpu::kMaxElewShift)}}));
      ++id;
    }
    const int shift = std::clamp(layer.write_shift, -dpu::kMaxElewShift, dpu::kMaxElewShift);
    program.push_back(
        Instruction(Opcode::kElew, {{kNum, std::ssize(task.inputs)},
                                    {kElewType, layer.multiply ? 1 : 0},
                                    {kActType, static_cast<int>(layer.stage.activation)},
                                    {kValidPixelParallel, task.rows.outputs},
                                    {kLength, task.columns.outputs},
                                    {kChannelGroup, words},
                                    {kBankIdOut, Bank(task.output)},
                                    {kBankAddrOut, Word(task.output)},
                                    {kJumpWrite, words},
                                    {kShiftWrite, dpu::kElewShift.Encode(shift)}}));
    alu_init_.reset();  // The two may share registers.
  }

  const Schedule& schedule_;
  std::span<const int> first_words_;
  const dpu::Target& target_;
  std::optional<Instruction> conv_init_;
  std::optional<Instruction> alu_init_;
};

}  // namespace

dpu::Program Emit(const Schedule& schedule, std::span<const int> first_words,
                  const dpu::Target& target) {
  Emitter emitter(schedule, first_words, target);
  for (const Task& task : schedule.tasks) std::visit(emitter, task);
  emitter.program.emplace_back(Opcode::kEnd);
  return std::move(emitter.program);
}

}  // namespace dpuforge::compiler
