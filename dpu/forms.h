// The one table of the instruction forms that our compiler can emit although AMD's has not been
// seen to. Each has a case of the self-test under its name.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string_view>

#include "dpu/target.h"

namespace dpuforge::dpu {

// From the least risk to the greatest, which is the order in which the self-test tries them.
enum class Form : uint8_t {
  kConvRelu6,
  kDepthwiseRelu6,
  kDepthwiseLeaky,
  kDepthwiseOdd,
  kScaleRelu,
  kMultiplyRelu,
  kPrelu,
  kAverageSliding,
  kMaxPoolOblong,
  kMaxPoolShift,
  kConvLongStride,
  kConvLargeKernel,
  kWideLoad,
  kThirdGroup,
  kArgmax,
  kChannelMax,

  kConvPosition1,
  kMaxPoolColumn,
  kSaveGaps,
  kSumBankStep,
  kSumPositions,
  kStrideOverKernel,
  kLoadTwoSignals,
  kComputedWeights,
};
inline constexpr size_t kFormCount = static_cast<size_t>(Form::kComputedWeights) + 1;

struct FormInfo {
  Form form;
  std::string_view name;
  std::string_view text;
  // AMD's manuals list it, so it is used unless a board has got it wrong. The others are only
  // faster ways of doing something, and are used once a board has confirmed them.
  bool documented;
};

using FormSet = std::bitset<kFormCount>;

[[nodiscard]] constexpr size_t IndexOf(Form form) { return static_cast<size_t>(form); }

// In the order of the enumeration.
[[nodiscard]] std::span<const FormInfo> AllForms();

// Null if no form has this name.
[[nodiscard]] const FormInfo* FindForm(std::string_view name);

[[nodiscard]] bool MayEmit(const Target& target, Form form);

}  // namespace dpuforge::dpu
