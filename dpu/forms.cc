#include "dpu/forms.h"

#include <algorithm>
#include <array>

namespace dpuforge::dpu {
namespace {

using enum Form;

constexpr bool kDocumented = true;
constexpr bool kOurs = false;

// clang-format off
constexpr std::array<FormInfo, kFormCount> kForms = {{
  {kConvRelu6, "conv_relu6", "ReLU6", kDocumented},
  {kDepthwiseRelu6, "depthwise_relu6", "ReLU6", kDocumented},
  {kDepthwiseLeaky, "depthwise_leaky", "depthwise leaky ReLU", kDocumented},
  {kDepthwiseOdd, "depthwise_odd", "other depthwise windows than 1x1 to 7x7", kDocumented},
  {kScaleRelu, "depthwise_no_bias", "multiplication with ReLU", kDocumented},
  {kMultiplyRelu, "multiply_relu", "multiplication with ReLU", kDocumented},
  {kPrelu, "prelu", "PReLU", kDocumented},
  {kAverageSliding, "average_sliding", "other sliding averages than 2x2 and 3x3 with stride 2", kDocumented},
  {kMaxPoolOblong, "max_pool_oblong", "max pool windows that are not square", kDocumented},
  {kMaxPoolShift, "max_pool_shift", "max pool with a right shift", kDocumented},
  {kConvLongStride, "conv_stride8", "convolution strides above 3", kDocumented},
  {kConvLargeKernel, "conv_kernel16", "convolution kernels above 11", kDocumented},
  {kWideLoad, "load_wide", "pixels of more than 1,280 channels", kDocumented},
  {kThirdGroup, "conv_third_group", "a third group of banks", kDocumented},
  {kArgmax, "save_argmax", "argmax", kDocumented},
  {kChannelMax, "save_max", "maximum over channels", kDocumented},

  {kConvPosition1, "conv_position_1", "CONV that starts at the second bank of its group", kOurs},
  {kMaxPoolColumn, "max_pool_column", "max pool with a window of one column", kOurs},
  {kSaveGaps, "save_gaps", "SAVE that skips words between pixels", kOurs},
  {kSumBankStep, "add_jump_bank", "ELEW of two operands with jump_bank 2", kOurs},
  {kSumPositions, "add_positions", "ELEW whose operands start at different banks of their groups", kOurs},
  {kStrideOverKernel, "conv_stride_over_kernel", "CONV with a stride above its kernel", kOurs},
  {kLoadTwoSignals, "load_two_signals", "LOAD that signals both CONV and MISC", kOurs},
  {kComputedWeights, "conv_computed_weights", "CONV whose weights are loaded from a data region", kOurs},
}};
// clang-format on

static_assert(std::ranges::all_of(kForms, [](const FormInfo& row) {
  return &row == &kForms[IndexOf(row.form)];
}));
static_assert(kFormCount <= 8 * sizeof(Target::confirmed_forms));

}  // namespace

std::span<const FormInfo> AllForms() { return kForms; }

const FormInfo* FindForm(std::string_view name) {
  const auto* found = std::ranges::find(kForms, name, &FormInfo::name);
  return found != kForms.end() ? found : nullptr;
}

bool MayEmit(const Target& target, Form form) {
  const size_t index = IndexOf(form);
  return kForms[index].documented ? !FormSet(target.faulty_forms)[index]
                                  : FormSet(target.confirmed_forms)[index];
}

}  // namespace dpuforge::dpu
