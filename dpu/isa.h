// The instruction table of the DPUCZDX8G: the one place that knows where a field lies.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace dpuforge::dpu {

// The values are bit numbers in an instruction's two token masks.
enum class Engine : uint8_t { kLoad, kSave, kConv, kMisc };
inline constexpr int kEngineCount = 4;

[[nodiscard]] std::string_view EngineName(Engine engine);
constexpr int EngineIndex(Engine engine) { return static_cast<int>(engine); }
constexpr unsigned EngineBit(Engine engine) { return 1U << EngineIndex(engine); }

enum class Opcode : uint8_t {
  kLoad = 0,
  kSave = 4,
  kConvInit = 9,
  kConv = 8,
  kAluInit = 1,
  kAlu = 2,
  kElewInit = 13,
  kElew = 14,
  kEnd = 7,
  // These four drive the engines that ISA0 has in place of the ALU.
  kPoolInit = 6,
  kPool = 12,
  kDwInit = 11,
  kDptwise = 10,
};

// clang-format off
#define DPUFORGE_ISA_FIELDS(X) \
  X(kActType, "act_type") X(kArgmax, "argmax") \
  X(kBankAddr, "bank_addr") X(kBankAddrBias, "bank_addr_bias") \
  X(kBankAddrIn, "bank_addr_in") X(kBankAddrIn1, "bank_addr_in_1") \
  X(kBankAddrIn2, "bank_addr_in_2") X(kBankAddrIn3, "bank_addr_in_3") \
  X(kBankAddrOut, "bank_addr_out") X(kBankAddrWeights, "bank_addr_weights") \
  X(kBankId, "bank_id") X(kBankIdIn, "bank_id_in") \
  X(kBankIdOut, "bank_id_out") X(kBroadcast, "broadcast") \
  X(kChannel, "channel") X(kChannelGroup, "channel_group") \
  X(kChannelOffset, "channel_offset") X(kConstEn, "const_en") \
  X(kConstValue, "const_value") X(kDdrAddr, "ddr_addr") \
  X(kDownsampleKernelH, "downsample_kernel_h") X(kDownsampleKernelW, "downsample_kernel_w") \
  X(kElewType, "elew_type") X(kExecMode, "exec_mode") \
  X(kHpId, "hp_id") X(kId, "id") \
  X(kJumpBank, "jump_bank") X(kJumpRead, "jump_read") \
  X(kJumpReadEndl, "jump_read_endl") X(kJumpReadWeights, "jump_read_weights") \
  X(kJumpWrite, "jump_write") X(kJumpWriteEndl, "jump_write_endl") \
  X(kKernelD, "kernel_d") X(kKernelH, "kernel_h") \
  X(kKernelW, "kernel_w") X(kLength, "length") \
  X(kModeAvg, "mode_avg") X(kMultiFactor, "multi_factor") \
  X(kNum, "num") X(kPadBottom, "pad_bottom") \
  X(kPadEnd, "pad_end") X(kPadIdx, "pad_idx") \
  X(kPadLeft, "pad_left") X(kPadRight, "pad_right") \
  X(kPadStart, "pad_start") X(kPadTop, "pad_top") \
  X(kPoolType, "pool_type") X(kRegId, "reg_id") \
  X(kSharePp, "share_pp") X(kShiftBias, "shift_bias") \
  X(kShiftCut, "shift_cut") X(kShiftPreluN, "shift_prelu_n") \
  X(kShiftPreluP, "shift_prelu_p") X(kShiftRead, "shift_read") \
  X(kShiftWrite, "shift_write") X(kStrideH, "stride_h") \
  X(kStrideOffsetIn, "stride_offset_in") X(kStrideOffsetOut, "stride_offset_out") \
  X(kStrideOut, "stride_out") X(kStrideW, "stride_w") \
  X(kValidPixelParallel, "valid_pixel_parallel")
// clang-format on

enum class Field : uint8_t {
#define DPUFORGE_ENUMERATOR(enumerator, name) enumerator,
  DPUFORGE_ISA_FIELDS(DPUFORGE_ENUMERATOR)
#undef DPUFORGE_ENUMERATOR
};

// As assembly text spells it.
[[nodiscard]] std::string_view FieldName(Field field);

struct FieldLayout {
  Field field;
  int word;
  int high_bit;
  int low_bit;
  int min = 0;  // 1 for a field that is stored minus one.

  [[nodiscard]] uint32_t mask() const { return (2U << (high_bit - low_bit)) - 1; }
  [[nodiscard]] int max() const { return static_cast<int>(mask()) + min; }
  [[nodiscard]] int ValueIn(std::span<const uint32_t> words) const {
    return static_cast<int>((words[word] >> low_bit) & mask()) + min;
  }
};

struct Format {
  Opcode opcode;
  std::string_view mnemonic;
  Engine engine;
  int words;
  std::vector<FieldLayout> fields;  // In the order that assembly text has them.
};

inline constexpr int kMaxInstructionWords = 6;

[[nodiscard]] std::span<const Format> Formats();

// Null for an unassigned opcode.
[[nodiscard]] const Format* FindFormat(Opcode opcode);
// The same for ISA0, which is only read.
[[nodiscard]] const Format* FindIsa0Format(Opcode opcode);

// Throws InternalError if the instruction has no such field.
[[nodiscard]] const FieldLayout& LayoutOf(Opcode opcode, Field field);

}  // namespace dpuforge::dpu
