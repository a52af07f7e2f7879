#include "op_registry/int8/folds.h"

#include <algorithm>
#include <numeric>

#include "base/math.h"
#include "dpu/limits.h"

namespace dpuforge {
namespace {

constexpr int kMaxFold = 256;
constexpr int kMaxFoldedPhases = 32;  // Each has weights of its own.

}  // namespace

int FoldedAxis::largest_kernel() const {
  return std::ranges::max_element(phases, {}, &Phase::kernel)->kernel;
}

std::optional<FoldedAxis> FoldAxis(const Window& window, const WindowAxis& axis, AxisFold fold) {
  if (axis.span() > dpu::kMaxConvKernel * kMaxFold || axis.stride > kMaxFold) return std::nullopt;
  // So many outputs lie between two that have the same taps, and so many inputs.
  const int period = window.transposed ? axis.stride : 1;
  const int advance = window.transposed ? 1 : axis.stride;
  int count = fold.phases;
  while (count * fold.outputs * advance % (period * fold.inputs) != 0) {
    count += fold.phases;
    if (count > kMaxFoldedPhases) return std::nullopt;
  }
  const int outputs = CeilDiv(axis.output, fold.outputs);
  const int inputs = CeilDiv(axis.input, fold.inputs);
  const std::vector<Phase> plain = window.Phases(axis);
  FoldedAxis folded = {fold, count * fold.outputs * advance / (period * fold.inputs), 0, {}};
  for (int index = 0; index < std::min(count, outputs); ++index) {
    std::vector<FoldedAxis::Tap> taps;
    for (int slot = 0; slot < fold.outputs; ++slot) {
      const int output = index * fold.outputs + slot;
      if (output >= axis.output) break;
      for (const Phase::Tap& tap : plain[output % period].taps) {
        const int input = output / period * advance + tap.offset;
        taps.push_back(
            {tap.index, FloorDiv(input, fold.inputs), FloorMod(input, fold.inputs), slot});
      }
    }
    if (taps.empty()) return std::nullopt;
    const auto [low, high] = std::ranges::minmax(taps, {}, &FoldedAxis::Tap::input);
    const int kernel = high.input - low.input + 1;
    const int last = (CeilDiv(outputs - index, count) - 1) * folded.stride + low.input;
    if (kernel > dpu::kMaxConvKernel || -low.input > dpu::kMaxLeadingPad || high.input < 0 ||
        last >= inputs) {
      return std::nullopt;
    }
    folded.input = std::clamp(last + kernel, folded.input, inputs);
    folded.phases.push_back({kernel, -low.input, std::move(taps)});
  }
  return folded;
}

std::vector<int> InputFolds(const WindowAxis& axis) {
  std::vector<int> folds;
  for (int fold = 1; fold <= std::min(kMaxFold, axis.input); ++fold) {
    if (kMaxFold % fold == 0 || fold <= 6 || axis.stride % fold == 0) folds.push_back(fold);
  }
  return folds;
}

bool KernelFits(int64_t taps, int64_t channels, const dpu::Target& target) {
  const int64_t words = CeilDiv(channels, int64_t{target.lanes});
  return words <= dpu::kMaxPixelWords && taps * words <= dpu::kBankWords;
}

}  // namespace dpuforge
