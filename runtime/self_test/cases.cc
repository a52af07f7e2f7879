#include "runtime/self_test/cases.h"

#include <algorithm>
#include <cmath>

#include "dpu/forms.h"
#include "dpu/operation.h"

namespace dpuforge::runtime {
namespace {

using dpu::AluMode;
using dpu::Instruction;
using dpu::kBankWords;
using dpu::Opcode;
using dpu::Program;
using enum dpu::Field;

using Fields = std::initializer_list<std::pair<dpu::Field, int64_t>>;

constexpr bool kSeen = false;
constexpr bool kUnseen = true;
constexpr int kPixels = 7;  // Of a row of outputs.

struct Geometry {
  int kernel = 3;
  int kernel_h = kernel;
  int stride = 1;
  int pad = 0;
  int rows = 0;  // 0 for as many as the engine makes at once.
  int words = 2;
  int depth = 1;
  int gap_words = 0;  // Between input pixels.
  int first_word = 0;
};

// Sets each field in the last instruction that has it.
Program With(Program program, Fields fields) {
  for (const auto& [field, value] : fields) {
    const auto has_it = [field = field](const Instruction& instruction) {
      return std::ranges::count(instruction.format().fields, field, &dpu::FieldLayout::field) > 0;
    };
    std::find_if(program.rbegin(), program.rend(), has_it)->Set(field, value);
  }
  return program;
}

// Spreads sums of random products over the range of int8, with a few beyond it.
int ShiftFor(int products) {
  return static_cast<int>(std::lround(std::log2(85 * std::sqrt(products))));
}

// Inputs are in the first group of banks, and outputs in the second.
class Bodies {
 public:
  explicit Bodies(const dpu::Target& target) : target_(target) {}

  [[nodiscard]] Program Conv(const Geometry& g, Fields fields = {}) const {
    const int shift = ShiftFor(g.kernel * g.kernel_h * g.words * target_.lanes);
    const Program body = Windowed(Opcode::kConvInit, Opcode::kConv, g, target_.group_banks, 1);
    return With(With(body, {{kShiftCut, shift}, {kShiftBias, shift - 1}}), fields);
  }

  [[nodiscard]] Program Alu(AluMode mode, const Geometry& g, Fields fields = {}) const {
    const bool wide = mode == AluMode::kDepthwiseWide;
    const bool sums = wide || mode == AluMode::kDepthwise || mode == AluMode::kDepthwiseNoBias;
    const int shift = sums ? ShiftFor(g.kernel * g.kernel_h * g.depth) + (wide ? 8 : 0) : 0;
    const Program body = Windowed(Opcode::kAluInit, Opcode::kAlu, g, target_.alu_rows, g.words);
    return With(With(body, {{kExecMode, static_cast<int>(mode)},
                            {kKernelD, g.depth},
                            {kJumpReadWeights, g.words * g.depth * (wide ? 2 : 1)},
                            {kShiftCut, shift},
                            {kShiftBias, mode == AluMode::kDepthwise ? shift - 1 : 0}}),
                fields);
  }

  // Fields of an ELEWINIT go to the last operand.
  [[nodiscard]] Program Elew(int operands, Fields fields = {}) const {
    constexpr int kWords = 2;
    constexpr int kRowWords = kPixels * kWords;
    Program body;
    for (int id = 0; id < operands; ++id) {
      body.push_back(Instruction(Opcode::kElewInit, {{kId, id},
                                                     {kBankAddrIn, 2 * kRowWords * id},
                                                     {kJumpRead, kWords},
                                                     {kJumpReadEndl, kRowWords}}));
    }
    body.push_back(Instruction(Opcode::kElew, {{kNum, operands},
                                               {kBankIdOut, target_.group_banks},
                                               {kValidPixelParallel, target_.alu_rows},
                                               {kLength, kPixels},
                                               {kChannelGroup, kWords},
                                               {kJumpWrite, kWords},
                                               {kJumpWriteEndl, kRowWords}}));
    return With(body, fields);
  }

  [[nodiscard]] Program Load(int channels, Fields fields = {}) const {
    return With({Instruction(Opcode::kLoad, {{kRegId, kInputRegion},
                                             {kChannel, channels},
                                             {kLength, kPixels},
                                             {kJumpRead, channels},
                                             {kJumpWrite, target_.Words(channels)}})},
                fields);
  }

  [[nodiscard]] Program Save(int channels, Fields fields = {}) const {
    return With({Instruction(Opcode::kSave, {{kRegId, kOutputRegion},
                                             {kChannel, channels},
                                             {kLength, kPixels},
                                             {kJumpRead, target_.Words(channels)},
                                             {kJumpWrite, channels}})},
                fields);
  }

 private:
  [[nodiscard]] Program Windowed(Opcode init, Opcode work, const Geometry& g, int most_rows,
                                 int output_words) const {
    const int pixel_words = g.words * g.depth + g.gap_words;
    const int row_words = ((kPixels - 1) * g.stride + g.kernel) * pixel_words;
    const auto lap = [&](int index) {
      return (g.first_word + index * g.stride * row_words) % kBankWords;
    };
    return With({Instruction(init), Instruction(work)},
                {{kKernelH, g.kernel_h},
                 {kKernelW, g.kernel},
                 {kStrideH, g.stride},
                 {kStrideW, g.stride},
                 {kPadTop, g.pad},
                 {kPadLeft, g.pad},
                 {kPadBottom, g.kernel_h - 1 - g.pad},
                 {kPadRight, g.kernel - 1 - g.pad},
                 {kValidPixelParallel, g.rows > 0 ? g.rows : most_rows},
                 {kLength, kPixels},
                 {kChannelGroup, g.words},
                 {kJumpRead, pixel_words},
                 {kJumpReadEndl, row_words},
                 {kBankAddrIn, lap(0)},
                 {kBankAddrIn1, lap(1)},
                 {kBankAddrIn2, lap(2)},
                 {kBankAddrIn3, lap(3)},
                 {kBankAddrWeights, g.first_word},
                 {kBankIdOut, target_.group_banks},
                 {kBankAddrOut, g.first_word},
                 {kJumpWrite, output_words},
                 {kJumpWriteEndl, kPixels * output_words}});
  }

  const dpu::Target& target_;
};

Program Joined(Program first, const Program& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// clang-format off
std::vector<SelfTestCase> Transfers(const dpu::Target& target) {
  const Bodies b(target);
  const int lanes = target.lanes;
  return {
    {"load", "LOAD and SAVE of whole rows", kSeen, b.Load(2 * lanes + 3)},
    {"load_slice", "LOAD of some channels, from an odd address", kSeen, b.Load(lanes + 1, {{kJumpRead, 70}, {kDdrAddr, 5}})},
    {"load_wrap", "LOAD and SAVE over the end of a bank", kSeen, b.Load(3 * lanes, {{kBankAddr, kBankWords - 4}})},
    {"load_augment", "LOAD with channel augmentation", kSeen, b.Load(9, {{kJumpRead, 3}, {kPadStart, 3}, {kPadEnd, target.Words(9) * lanes - 6}})},
    {"save_slice", "SAVE into some channels, at an odd address", kSeen, b.Save(lanes + 1, {{kJumpWrite, 70}, {kDdrAddr, 5}})},
    {"save_pair", "two SAVEs on both memory ports", kSeen, Joined(b.Save(40), b.Save(40, {{kHpId, 1}, {kBankId, 1}, {kDdrAddr, 40 * kPixels}}))},
    {"load_many", "LOAD and SAVE of 1,536 words, for their speed", kSeen, b.Load(3 * lanes, {{kLength, 512}})},
    {"save_gaps", "SAVE with jump_read above the pixel's words", kUnseen, b.Save(2 * lanes, {{kJumpRead, 5}})},
    {"load_gaps", "LOAD with gaps between pixels in the bank", kUnseen, b.Load(lanes, {{kJumpWrite, 3}})},
    {"load_long", "LOAD and SAVE of 1,024 pixels", kUnseen, b.Load(lanes, {{kLength, 1024}})},
    {"load_wide", "LOAD and SAVE of 2,048 channels", kUnseen, b.Load(2048, {{kLength, 2}})},
    {"load_constant", "LOAD of a constant", kUnseen, b.Load(lanes, {{kBroadcast, 7}, {kConstValue, 201}})},
    {"load_high_regions", "LOAD from regions 4 to 7", kUnseen,
     Joined(Joined(b.Load(20, {{kRegId, 4}}), b.Load(20, {{kRegId, 5}, {kBankId, 1}})),
            Joined(b.Load(20, {{kRegId, 6}, {kBankId, 2}}), b.Load(20, {{kRegId, 7}, {kBankId, 3}})))},
    {"save_constant", "SAVE of a constant", kUnseen, b.Save(20, {{kConstEn, 1}, {kConstValue, 201}, {kJumpWrite, 23}})},
    {"save_argmax", "SAVE of the index of the largest channel", kUnseen, b.Save(40, {{kArgmax, 2}, {kJumpWrite, 1}, {kLength, 64}})},
    {"save_max", "SAVE of the largest channel", kUnseen, b.Save(5, {{kArgmax, 3}, {kJumpWrite, 1}, {kLength, 64}})},
  };
}

std::vector<SelfTestCase> Convolutions(const dpu::Target& target) {
  const Bodies b(target);
  const int banks = target.group_banks;
  return {
    {"conv_1x1", "CONV 1x1", kSeen, b.Conv({.kernel = 1})},
    {"conv_relu", "CONV 3x3 with padding, unused lanes and ReLU", kSeen, b.Conv({.pad = 1}, {{kActType, 1}, {kChannelOffset, 3}, {kBankIdIn, banks - 1}})},
    {"conv_leaky", "CONV with leaky ReLU", kSeen, b.Conv({}, {{kActType, 3}})},
    {"conv_stride2", "CONV with stride 2", kSeen, b.Conv({.stride = 2, .pad = 1}, {{kStrideOffsetIn, 1}})},
    {"conv_stride_out", "CONV with stride_out 2 and an offset", kSeen, b.Conv({}, {{kStrideOut, 2}, {kStrideOffsetOut, 1}})},
    {"conv_wrap", "CONV over the end of its banks", kSeen, b.Conv({.first_word = kBankWords - 5})},
    {"conv_many", "CONV of 400 steps a pixel, for its speed", kSeen, b.Conv({.kernel = 5, .words = 16})},
    {"conv_position_1", "CONV that starts at the second bank of its group", kUnseen, b.Conv({.pad = 1}, {{kBankIdIn, 1}})},
    {"conv_stride_over_kernel", "CONV 1x1 with stride 2, and 2x2 with stride 3", kUnseen,
     Joined(b.Conv({.kernel = 1, .stride = 2}), b.Conv({.kernel = 2, .stride = 3, .first_word = 512}))},
    {"load_two_signals", "LOAD that signals both CONV and MISC", kUnseen,
     Joined(b.Conv({}), b.Elew(1, {{kBankAddrOut, 512}})), false, false, true},
    {"conv_computed_weights", "CONV whose weights are loaded from a data region, with gaps", kUnseen,
     b.Conv({.kernel = 1, .words = 4}), false, false, false, true},
    {"conv_relu6", "CONV with ReLU6", kUnseen, b.Conv({}, {{kActType, 4}})},
    {"conv_stride8", "CONV with stride 8", kUnseen, b.Conv({.kernel = 8, .stride = 8, .words = 1})},
    {"conv_kernel16", "CONV 12x16 with padding 7 before", kUnseen,
     b.Conv({.kernel = 16, .kernel_h = 12, .pad = 7, .rows = 1, .words = 1}, {{kPadBottom, 11}})},
    {"conv_gaps", "CONV with jump_read above channel_group", kUnseen, b.Conv({.gap_words = 2})},
    {"conv_stride_out4", "CONV with stride_out 4", kUnseen, b.Conv({}, {{kStrideOut, 4}})},
    {"conv_fourth_lap", "CONV whose input goes round its group four times", kUnseen, b.Conv({.kernel_h = banks + 5}, {{kBankIdIn, banks - 1}})},
    {"conv_round_group", "CONV whose output rows go round their group", kUnseen, b.Conv({}, {{kBankIdOut, 2 * banks - 1}})},
    {"conv_third_group", "CONV into a third group of banks", kUnseen, b.Conv({}, {{kBankIdOut, 2 * banks}})},
    {"conv_large_sum", "CONV whose sum passes 2^24", kUnseen, b.Conv({.kernel = 5, .words = 16}, {{kShiftCut, 19}, {kShiftBias, 19}}), true, true},
  };
}

std::vector<SelfTestCase> AluModes(const dpu::Target& target) {
  using enum AluMode;
  const Bodies b(target);
  const auto right = [](int bits) { return dpu::kPoolShift.Encode(bits); };
  const int slope = dpu::kPreluShift.Encode(7);
  const Geometry point = {.kernel = 1};
  return {
    {"depthwise", "depthwise 3x3 with padding and ReLU", kSeen, b.Alu(kDepthwise, {.pad = 1}, {{kActType, 1}})},
    {"depthwise_stride2", "depthwise 5x5 with stride 2 and stride_out 2", kSeen, b.Alu(kDepthwise, {.kernel = 5, .stride = 2, .pad = 2}, {{kStrideOut, 2}})},
    {"average_pool", "average pool 3x3 with padding", kSeen, b.Alu(kAveragePool, {.stride = 2, .pad = 1}, {{kMultiFactor, 7}, {kShiftCut, right(6)}})},
    {"average_global", "average pool of a 7x7 map", kSeen, b.Alu(kAveragePool, {.kernel = 7, .rows = 1, .words = 8}, {{kLength, 1}, {kMultiFactor, 21}, {kShiftCut, right(8)}})},
    {"max_pool", "max pool 3x3 with padding", kSeen, b.Alu(kMaxPool, {.stride = 2, .pad = 1})},
    {"scale", "ALU mode 6, 1x1", kSeen, b.Alu(kDepthwiseNoBias, point)},
    {"hard_sigmoid", "hard sigmoid", kSeen, b.Alu(kHardSigmoid, point, {{kShiftBias, 5}, {kShiftCut, 12}})},
    {"depthwise_relu6", "depthwise with ReLU6", kUnseen, b.Alu(kDepthwise, {}, {{kActType, 4}})},
    {"depthwise_leaky", "depthwise with leaky ReLU", kUnseen, b.Alu(kDepthwise, {}, {{kActType, 3}})},
    {"depthwise_odd", "depthwise 9x4 with stride 3", kUnseen, b.Alu(kDepthwise, {.kernel = 4, .kernel_h = 9, .stride = 3})},
    {"depthwise_depth", "depthwise with kernel_d 2", kUnseen, b.Alu(kDepthwise, {.depth = 2})},
    {"depthwise_offset_out", "ALU with stride_offset_out", kUnseen, b.Alu(kDepthwise, {}, {{kStrideOut, 2}, {kStrideOffsetOut, 1}})},
    {"depthwise_round_group", "ALU whose output rows go round their group", kUnseen, b.Alu(kDepthwise, {}, {{kBankIdOut, 2 * target.group_banks - 1}})},
    {"depthwise_no_bias", "ALU mode 6, 3x3 with ReLU", kUnseen, b.Alu(kDepthwiseNoBias, {}, {{kActType, 1}})},
    {"depthwise_wide", "ALU mode 8, with 16-bit weights", kUnseen, b.Alu(kDepthwiseWide, {})},
    {"average_sliding", "average pool 5x5 with stride 1", kUnseen, b.Alu(kAveragePool, {.kernel = 5}, {{kMultiFactor, 10}, {kShiftCut, right(7)}})},
    {"average_negative", "average pool with a negative multi_factor", kUnseen, b.Alu(kAveragePool, {.stride = 2}, {{kMultiFactor, 256 - 7}, {kShiftCut, right(6)}})},
    {"average_lanes", "average pool with channel_offset", kUnseen, b.Alu(kAveragePool, {.stride = 2}, {{kMultiFactor, 7}, {kShiftCut, right(6)}, {kChannelOffset, 3}})},
    {"max_pool_oblong", "max pool 1x13", kUnseen, b.Alu(kMaxPool, {.kernel = 13, .kernel_h = 1})},
    {"max_pool_column", "max pool 5x1", kUnseen, b.Alu(kMaxPool, {.kernel = 1, .kernel_h = 5})},
    {"max_pool_shift", "max pool with a right shift", kUnseen, b.Alu(kMaxPool, {.kernel = 2}, {{kShiftCut, right(1)}})},
    {"max_pool_lanes", "max pool with channel_offset", kUnseen, b.Alu(kMaxPool, {.kernel = 2}, {{kChannelOffset, 3}})},
    {"max_pool_stride_out", "stride_out 2 outside ALU mode 0", kUnseen, b.Alu(kMaxPool, {.kernel = 2}, {{kStrideOut, 2}})},
    {"max_reduce", "ALU mode 5, max reduce", kUnseen, b.Alu(kMaxReduce, {.kernel = 4, .kernel_h = 1})},
    {"prelu", "ALU mode 1, PReLU", kUnseen, b.Alu(kPrelu, point, {{kShiftPreluN, slope}}), true},
    {"leaky_relu", "ALU mode 4, leaky ReLU", kUnseen, b.Alu(kLeakyRelu, point, {{kMultiFactor, 26}, {kShiftPreluN, slope}})},
  };
}

std::vector<SelfTestCase> Elementwise(const dpu::Target& target) {
  const Bodies b(target);
  const auto right = [](int bits) { return dpu::kElewShift.Encode(bits); };
  const int last = target.group_banks - 1;
  const int half = std::min(target.alu_rows, target.group_banks / 2);
  return {
    {"copy", "ELEW copy that skips rows and pixels", kSeen, b.Elew(1, {{kJumpBank, 2}, {kJumpRead, 4}})},
    {"add", "ELEW add with shifts and ReLU", kSeen, b.Elew(2, {{kShiftRead, 2}, {kShiftWrite, right(1)}, {kActType, 1}})},
    {"add_in_place", "ELEW add onto an operand", kSeen, b.Elew(2, {{kBankIdOut, 0}})},
    {"multiply", "ELEW multiply", kSeen, b.Elew(2, {{kElewType, 1}, {kShiftWrite, right(6)}})},
    {"add_jump_bank", "ELEW add and multiply with jump_bank 2", kUnseen,
     Joined(b.Elew(2, {{kJumpBank, 2}, {kValidPixelParallel, half}, {kShiftWrite, right(1)}}),
            b.Elew(2, {{kJumpBank, 2}, {kValidPixelParallel, half}, {kElewType, 1}, {kShiftWrite, right(6)}, {kBankAddrOut, 512}}))},
    {"add_positions", "ELEW whose operands start at different banks of their groups", kUnseen,
     b.Elew(2, {{kBankIdIn, 1}, {kValidPixelParallel, half}, {kShiftWrite, right(1)}})},
    {"add_three", "ELEW add of three operands", kUnseen, b.Elew(3, {{kShiftWrite, right(1)}})},
    {"add_four", "ELEW add of four operands", kUnseen, b.Elew(4, {{kShiftWrite, right(1)}})},
    {"add_guard_bits", "ELEW that shows its two guard bits", kUnseen, b.Elew(1, {{kShiftRead, 4}, {kShiftWrite, right(-3)}})},
    {"add_round_group", "ELEW whose rows go round their group", kUnseen, b.Elew(2, {{kBankIdIn, last}, {kBankIdOut, target.group_banks + last}})},
    {"add_shared_row", "ELEW with share_pp", kUnseen, b.Elew(2, {{kSharePp, 1}})},
    {"add_shared_pixel", "ELEW with jump_read 0", kUnseen, b.Elew(2, {{kJumpRead, 0}})},
    {"copy_jump_bank", "ELEW with jump_bank 4", kUnseen, b.Elew(1, {{kJumpBank, 4}, {kValidPixelParallel, 2}})},
    {"multiply_relu", "ELEW multiply with ReLU", kUnseen, b.Elew(2, {{kElewType, 1}, {kShiftWrite, right(6)}, {kActType, 1}})},
  };
}
// clang-format on

}  // namespace

std::vector<SelfTestCase> SelfTestCases(const dpu::Target& target) {
  std::vector<SelfTestCase> cases;
  for (const auto family : {Transfers, Convolutions, AluModes, Elementwise})
    std::ranges::move(family(target), std::back_inserter(cases));
  std::ranges::stable_sort(cases, {}, [](const SelfTestCase& test) {
    const dpu::FormInfo* info = dpu::FindForm(test.name);
    return std::pair(test.unseen, info != nullptr ? IndexOf(info->form) : dpu::kFormCount);
  });
  return cases;
}

}  // namespace dpuforge::runtime
