#include "dpu/isa.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace dpuforge::dpu {
namespace {

constexpr std::array kFieldNames = {
#define DPUFORGE_NAME(enumerator, name) std::string_view(name),
    DPUFORGE_ISA_FIELDS(DPUFORGE_NAME)
#undef DPUFORGE_NAME
};

std::vector<Format> MakeFormats() {
  using enum Field;
  using enum Opcode;
  // A field is {name, word, high bit, low bit}, and a last 1 if it is stored minus one.
  // clang-format off
  return {
      {kLoad, "LOAD", Engine::kLoad, 5, {
          {kBankId, 0, 19, 14}, {kBankAddr, 0, 11, 0},
          {kJumpRead, 1, 25, 10, 1}, {kJumpWrite, 1, 9, 0, 1},
          {kPadIdx, 2, 31, 27, 1}, {kChannel, 2, 23, 10, 1}, {kLength, 2, 9, 0, 1},
          {kPadStart, 3, 31, 27}, {kPadEnd, 3, 26, 22}, {kModeAvg, 3, 21, 20},
          {kBroadcast, 3, 19, 16}, {kConstValue, 3, 15, 8}, {kRegId, 3, 2, 0},
          {kDdrAddr, 4, 28, 0}}},
      {kSave, "SAVE", Engine::kSave, 5, {
          {kBankId, 0, 19, 14}, {kBankAddr, 0, 11, 0},
          {kHpId, 1, 30, 29}, {kArgmax, 1, 28, 27}, {kJumpWrite, 1, 25, 10, 1},
          {kJumpRead, 1, 9, 0, 1},
          {kChannel, 2, 21, 10, 1}, {kLength, 2, 9, 0, 1},
          {kConstEn, 3, 16, 16}, {kConstValue, 3, 15, 8}, {kRegId, 3, 2, 0},
          {kDdrAddr, 4, 28, 0}}},
      {kConvInit, "CONVINIT", Engine::kConv, 4, {
          {kActType, 0, 19, 16}, {kShiftCut, 0, 15, 10}, {kJumpRead, 0, 9, 0, 1},
          {kStrideOut, 1, 31, 28, 1}, {kShiftBias, 1, 15, 10}, {kJumpReadEndl, 1, 9, 0, 1},
          {kStrideH, 2, 31, 28, 1}, {kKernelH, 2, 27, 24, 1},
          {kValidPixelParallel, 2, 15, 13, 1}, {kStrideOffsetIn, 2, 12, 10},
          {kJumpWrite, 2, 9, 0, 1},
          {kStrideW, 3, 31, 28, 1}, {kKernelW, 3, 27, 24, 1}, {kStrideOffsetOut, 3, 12, 10},
          {kJumpWriteEndl, 3, 9, 0, 1}}},
      {kConv, "CONV", Engine::kConv, 5, {
          {kPadLeft, 0, 19, 16}, {kPadTop, 0, 15, 12}, {kBankAddrIn, 0, 11, 0},
          {kChannelGroup, 1, 31, 24, 1}, {kPadRight, 1, 19, 16}, {kPadBottom, 1, 15, 12},
          {kBankAddrOut, 1, 11, 0},
          {kLength, 2, 31, 22, 1}, {kBankIdIn, 2, 17, 12}, {kBankAddrWeights, 2, 11, 0},
          {kBankAddrIn1, 3, 29, 18}, {kBankIdOut, 3, 17, 12}, {kBankAddrBias, 3, 11, 0},
          {kChannelOffset, 4, 28, 24}, {kBankAddrIn3, 4, 23, 12}, {kBankAddrIn2, 4, 11, 0}}},
      {kAluInit, "ALUINIT", Engine::kMisc, 6, {
          {kExecMode, 0, 19, 16}, {kKernelH, 0, 15, 8, 1}, {kKernelW, 0, 7, 0, 1},
          {kStrideH, 1, 31, 24, 1}, {kStrideW, 1, 23, 16, 1}, {kStrideOffsetIn, 1, 15, 8},
          {kStrideOffsetOut, 1, 7, 0},
          {kStrideOut, 2, 31, 24, 1}, {kChannelGroup, 2, 23, 16, 1}, {kChannelOffset, 2, 15, 11},
          {kLength, 2, 10, 0, 1},
          {kShiftPreluP, 3, 27, 22}, {kActType, 3, 21, 18}, {kShiftBias, 3, 17, 12},
          {kShiftCut, 3, 11, 6}, {kShiftPreluN, 3, 5, 0},
          {kMultiFactor, 4, 30, 23}, {kJumpRead, 4, 22, 13, 1}, {kJumpReadEndl, 4, 12, 0, 1},
          {kJumpReadWeights, 5, 31, 23}, {kJumpWrite, 5, 22, 13, 1},
          {kJumpWriteEndl, 5, 12, 0, 1}}},
      {kAlu, "ALU", Engine::kMisc, 5, {
          {kBankIdOut, 0, 19, 14}, {kBankAddrOut, 0, 13, 0},
          {kPadBottom, 1, 30, 23}, {kValidPixelParallel, 1, 22, 20, 1}, {kBankIdIn, 1, 19, 14},
          {kBankAddrIn, 1, 13, 0},
          {kPadTop, 2, 29, 26}, {kPadLeft, 2, 25, 22}, {kPadRight, 2, 21, 14},
          {kBankAddrIn1, 2, 13, 0},
          {kKernelD, 3, 31, 28, 1}, {kBankAddrWeights, 3, 27, 14}, {kBankAddrIn2, 3, 13, 0},
          {kBankAddrBias, 4, 27, 14}, {kBankAddrIn3, 4, 13, 0}}},
      {kElewInit, "ELEWINIT", Engine::kMisc, 3, {
          {kBankIdIn, 0, 19, 14}, {kSharePp, 0, 13, 13},
          {kJumpBank, 1, 31, 29, 1}, {kId, 1, 28, 27}, {kJumpReadEndl, 1, 26, 14, 1},
          {kBankAddrIn, 1, 13, 0},
          {kShiftRead, 2, 15, 12}, {kJumpRead, 2, 11, 0}}},
      {kElew, "ELEW", Engine::kMisc, 3, {
          {kBankIdOut, 0, 19, 14}, {kElewType, 0, 13, 12}, {kActType, 0, 11, 11},
          {kLength, 0, 10, 0, 1},
          {kValidPixelParallel, 1, 31, 29, 1}, {kNum, 1, 28, 27, 1},
          {kJumpWriteEndl, 1, 26, 14, 1}, {kBankAddrOut, 1, 13, 0},
          {kChannelGroup, 2, 24, 17, 1}, {kShiftWrite, 2, 16, 12}, {kJumpWrite, 2, 11, 0, 1}}},
      {kEnd, "END", Engine::kSave, 1, {}},
      {kPoolInit, "POOLINIT", Engine::kMisc, 2, {
          {kShiftCut, 0, 19, 16}, {kKernelW, 0, 15, 13, 1}, {kKernelH, 0, 12, 10, 1},
          {kJumpRead, 0, 9, 0, 1},
          {kJumpWrite, 1, 30, 21, 1}, {kStrideOut, 1, 20, 17, 1}, {kStrideOffsetOut, 1, 16, 14},
          {kValidPixelParallel, 1, 13, 11, 1}, {kStrideOffsetIn, 1, 10, 8},
          {kStrideW, 1, 7, 5, 1}, {kStrideH, 1, 4, 2, 1}, {kPoolType, 1, 1, 0}}},
      {kPool, "POOL", Engine::kMisc, 5, {
          {kChannelGroup, 0, 19, 12, 1}, {kBankAddrIn, 0, 11, 0},
          {kJumpWriteEndl, 1, 29, 18, 1}, {kPadLeft, 1, 17, 15}, {kPadTop, 1, 14, 12},
          {kPadRight, 1, 11, 9}, {kPadBottom, 1, 8, 6}, {kBankIdIn, 1, 5, 0},
          {kJumpReadEndl, 2, 27, 16, 1}, {kLength, 2, 15, 6, 1}, {kBankIdOut, 2, 5, 0},
          {kDownsampleKernelW, 3, 31, 24, 1}, {kBankAddrIn1, 3, 23, 12},
          {kBankAddrOut, 3, 11, 0},
          {kDownsampleKernelH, 4, 31, 24, 1}, {kBankAddrIn3, 4, 23, 12},
          {kBankAddrIn2, 4, 11, 0}}},
      {kDwInit, "DWINIT", Engine::kMisc, 3, {
          {kJumpRead, 0, 19, 10, 1}, {kJumpReadEndl, 0, 9, 0, 1},
          {kStrideOffsetIn, 1, 31, 29}, {kValidPixelParallel, 1, 28, 26, 1},
          {kStrideW, 1, 25, 22, 1}, {kStrideH, 1, 21, 18, 1}, {kKernelW, 1, 17, 14, 1},
          {kKernelH, 1, 13, 10, 1}, {kJumpWriteEndl, 1, 9, 0, 1},
          {kJumpWrite, 2, 28, 19, 1}, {kStrideOut, 2, 18, 15, 1}, {kStrideOffsetOut, 2, 14, 12},
          {kShiftBias, 2, 11, 6}, {kShiftCut, 2, 5, 0}}},
      {kDptwise, "DPTWISE", Engine::kMisc, 5, {
          {kChannelGroup, 0, 19, 12, 1}, {kBankAddrIn, 0, 11, 0},
          {kPadLeft, 1, 31, 28}, {kPadRight, 1, 27, 24}, {kPadTop, 1, 23, 20},
          {kPadBottom, 1, 19, 16}, {kBankAddrOut, 1, 11, 0},
          {kActType, 2, 31, 28}, {kLength, 2, 27, 18, 1}, {kBankIdIn, 2, 17, 12},
          {kBankAddrWeights, 2, 11, 0},
          {kBankAddrIn1, 3, 29, 18}, {kBankIdOut, 3, 17, 12}, {kBankAddrBias, 3, 11, 0},
          {kChannelOffset, 4, 28, 24}, {kBankAddrIn3, 4, 23, 12}, {kBankAddrIn2, 4, 11, 0}}},
  };
  // clang-format on
}

// Where ISA0 differs. Its ELEW makes one row.
std::vector<Format> MakeIsa0Formats() {
  using enum Field;
  using enum Opcode;
  // clang-format off
  return {
      {kLoad, "LOAD", Engine::kLoad, 4, {
          {kBankId, 0, 17, 12}, {kBankAddr, 0, 11, 0},
          {kPadStart, 1, 30, 26}, {kPadEnd, 1, 25, 21}, {kPadIdx, 1, 20, 16, 1},
          {kJumpRead, 1, 15, 0, 1},
          {kJumpWrite, 2, 31, 24, 1}, {kLength, 2, 23, 14, 1}, {kChannel, 2, 11, 0, 1},
          {kRegId, 3, 31, 29}, {kDdrAddr, 3, 28, 0}}},
      {kSave, "SAVE", Engine::kSave, 4, {
          {kHpId, 0, 19, 18}, {kBankId, 0, 17, 12}, {kBankAddr, 0, 11, 0},
          {kJumpWrite, 1, 15, 0, 1},
          {kJumpRead, 2, 31, 24, 1}, {kLength, 2, 23, 14, 1}, {kChannel, 2, 11, 0, 1},
          {kRegId, 3, 31, 29}, {kDdrAddr, 3, 28, 0}}},
      {kElewInit, "ELEWINIT", Engine::kMisc, 2, {
          {kBankIdIn, 0, 19, 14}, {kShiftRead, 0, 13, 10}, {kJumpRead, 0, 9, 0, 1},
          {kId, 1, 13, 12}, {kBankAddrIn, 1, 11, 0}}},
      {kElew, "ELEW", Engine::kMisc, 3, {
          {kBankIdOut, 0, 19, 14}, {kShiftWrite, 0, 13, 10}, {kJumpWrite, 0, 9, 0, 1},
          {kNum, 1, 31, 30, 1}, {kChannelGroup, 1, 29, 22, 1}, {kActType, 1, 21, 21},
          {kLength, 1, 20, 12, 1}, {kBankAddrOut, 1, 11, 0}}},
  };
  // clang-format on
}

// The table again, indexed for the simulator's and the compiler's many look-ups.
struct IndexEntry {
  const Format* format = nullptr;
  std::array<const FieldLayout*, kFieldNames.size()> fields = {};
};

const IndexEntry& Index(Opcode opcode) {
  static const auto index = [] {
    std::array<IndexEntry, 16> entries;
    for (const Format& format : Formats()) {
      IndexEntry& entry = entries[static_cast<size_t>(format.opcode)];
      entry.format = &format;
      for (const FieldLayout& layout : format.fields) {
        entry.fields[static_cast<size_t>(layout.field)] = &layout;
      }
    }
    return entries;
  }();
  return index[static_cast<size_t>(opcode)];
}

}  // namespace

std::string_view EngineName(Engine engine) {
  constexpr std::array<std::string_view, kEngineCount> kNames = {"LOAD", "SAVE", "CONV", "MISC"};
  return kNames[EngineIndex(engine)];
}

std::string_view FieldName(Field field) { return kFieldNames[static_cast<size_t>(field)]; }

std::span<const Format> Formats() {
  static const std::vector<Format> formats = MakeFormats();
  return formats;
}

const Format* FindFormat(Opcode opcode) { return Index(opcode).format; }

const Format* FindIsa0Format(Opcode opcode) {
  static const std::vector<Format> formats = MakeIsa0Formats();
  if (opcode == Opcode::kAlu || opcode == Opcode::kAluInit) return nullptr;
  const auto found = std::ranges::find(formats, opcode, &Format::opcode);
  return found != formats.end() ? &*found : FindFormat(opcode);
}

const FieldLayout& LayoutOf(Opcode opcode, Field field) {
  const FieldLayout* layout = Index(opcode).fields[static_cast<size_t>(field)];
  if (layout == nullptr) {
    throw InternalError("opcode {} has no field {}", static_cast<int>(opcode), FieldName(field));
  }
  return *layout;
}

}  // namespace dpuforge::dpu
