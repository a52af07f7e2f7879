#include "op_registry/int8/pieces.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/math.h"
#include "dpu/limits.h"
#include "op_registry/attributes.h"
#include "op_registry/int8/folds.h"

namespace dpuforge {
namespace {

constexpr int kMaxPieces = 64;  // Along one axis; each costs instructions.

// Also finds the largest kernel among the pieces.
Reason AxisObstacle(const Window& window, const WindowAxis& axis, int max_kernel, int max_dilation,
                    int& largest) {
  if (window.transposed && axis.dilation > 1) return "it is both transposed and dilated";
  if (axis.dilation > max_dilation || (window.transposed && axis.stride > kMaxPieces))
    return fmt::format("its dilation or stride is above {}", kMaxPieces);
  largest = 1;
  for (const WindowPiece& piece : PiecesOf(window, axis)) {
    const WindowAxis& a = piece.axis;
    if (a.kernel > max_kernel)
      return fmt::format("its kernel of {} is above the limit of {}", a.kernel, max_kernel);
    if (a.pad_before > dpu::kMaxLeadingPad)
      return fmt::format("its padding is above the limit of {}", dpu::kMaxLeadingPad);
    largest = std::max(largest, a.kernel);
  }
  return std::nullopt;
}

struct PieceKernel {
  int h = 1;
  int w = 1;
};

Reason WindowObstacle(const Window& window, int max_kernel, bool has_weights,
                      PieceKernel& largest) {
  if (Reason reason = AxisObstacle(window, window.h, max_kernel, kMaxPieces, largest.h))
    return reason;
  return AxisObstacle(window, window.w, max_kernel,
                      has_weights && IsDilatedRow(window) ? INT32_MAX : kMaxPieces, largest.w);
}

bool SomeFoldFits(const ConvShape& conv, const dpu::Target& target) {
  constexpr int64_t kMostBytes = dpu::kMaxRegionBytes / 8;  // Each phase has weights of its own.
  const Window& window = conv.window;
  for (const int down : InputFolds(window.h)) {
    const auto rows = down > 1 ? FoldAxis(window, window.h, {down}) : std::nullopt;
    const int height = rows       ? rows->largest_kernel()
                       : down > 1 ? 0
                                  : PlainKernel(window, window.h).value_or(0);
    if (height == 0) continue;
    for (const int across : InputFolds(window.w)) {
      const auto columns = FoldAxis(window, window.w, {across});
      if (!columns) continue;
      const int64_t taps = int64_t{height} * columns->largest_kernel();
      const int64_t channels = int64_t{down} * across * conv.group_inputs();
      const int64_t phases = (rows ? std::ssize(rows->phases) : 1) * std::ssize(columns->phases);
      if (KernelFits(taps, channels, target) &&
          phases * taps * channels * conv.out_channels <= kMostBytes)
        return true;
    }
  }
  return false;
}

}  // namespace

std::vector<WindowPiece> PiecesOf(const Window& window, const WindowAxis& axis) {
  std::vector<WindowPiece> pieces;
  for (const Phase& phase : window.Phases(axis)) {
    const int taps = static_cast<int>(phase.taps.size());
    const Phase::Tap first = taps > 0 ? phase.taps[0] : Phase::Tap{0, 0};
    const int spacing = taps > 1 ? phase.taps[1].offset - first.offset : 1;
    const int common = std::gcd(spacing, phase.input_step);
    const int parts = spacing / common;
    const int stride = phase.input_step / common;
    for (int part = 0; part < std::min(parts, phase.count); ++part) {
      // Counted in steps of `spacing` from `start`, the real inputs are those in [begin, end).
      const int start = part * phase.input_step + first.offset;
      const int begin = CeilDiv(-start, spacing);
      const int end = CeilDiv(axis.input - start, spacing);
      const int outputs = CeilDiv(phase.count - part, parts);
      const int low = taps > 0 && begin < end
                          ? std::clamp(CeilDiv(begin - taps + 1, stride), 0, outputs)
                          : outputs;
      const int high = std::clamp(CeilDiv(end, stride), low, outputs);
      const auto add = [&](int first_output, int first_input, const WindowAxis& plain) {
        if (plain.output == 0) return;
        pieces.push_back({start + first_input * spacing, spacing,
                          phase.first_output + (part + first_output * parts) * phase.output_step,
                          parts * phase.output_step, first.index,
                          taps > 1 ? phase.taps[1].index - first.index : 1, plain});
      };
      const int first_input = std::max(begin, low * stride);
      add(0, 0, {.kernel = 0, .output = low});
      add(low, first_input,
          {.kernel = taps,
           .stride = stride,
           .pad_before = first_input - low * stride,
           .pad_after = std::max(0, (high - 1) * stride + taps - end),
           .input = end - first_input,
           .output = high - low});
      add(high, 0, {.kernel = 0, .output = outputs - high});
    }
  }
  return pieces;
}

std::optional<int> PlainKernel(const Window& window, const WindowAxis& axis) {
  int largest = 0;
  if (AxisObstacle(window, axis, dpu::kMaxConvKernel, kMaxPieces, largest)) return std::nullopt;
  return largest;
}

Window WithStoredPadding(Window window) {
  for (WindowAxis* axis : {&window.h, &window.w}) {
    if (!window.transposed && axis->pad_before > int64_t{dpu::kMaxLeadingPad} * axis->dilation)
      axis->input += std::exchange(axis->pad_before, 0);
  }
  return window;
}

bool NeedsFold(const Window& window) {
  return !PlainKernel(window, window.h) || !PlainKernel(window, window.w);
}

bool IsDilatedRow(const Window& window) {
  constexpr int kLeastDilation = 16;  // It becomes the map's width.
  return !window.transposed && window.h.input == 1 && window.h.output == 1 &&
         window.h.kernel == 1 && window.h.pad_before == 0 && window.w.stride == 1 &&
         window.w.kernel > 1 && window.w.kernel <= dpu::kMaxConvKernel &&
         window.w.dilation >= kLeastDilation;
}

BilinearTaps BilinearTapsOf(const xir::Op& op, int axis) {
  const int factor = op.shape()[axis] / op.input().shape()[axis];
  const bool centres = ResizeModeOf(op).half_pixel_centres && factor > 1;
  const int parts = centres ? 2 * factor : factor;
  BilinearTaps taps = {{}, std::countr_zero<unsigned>(parts)};
  for (int phase = 0; phase < factor; ++phase) {
    const int source = centres ? 2 * phase + 1 - factor : phase;
    const int share = FloorMod(source, parts);
    taps.phases.push_back({FloorDiv(source, parts), {parts - share, share}});
  }
  return taps;
}

std::optional<xir::Shape> FoldedInput(const ConvShape& conv, const dpu::Target& target) {
  const Window& window = conv.window;
  const bool dense = window.taps() == 1 && conv.groups == 1 && window.h.stride == 1 &&
                     window.w.stride == 1 && window.h.output == window.h.input &&
                     window.w.output == window.w.input && window.h.pad_before == 0 &&
                     window.w.pad_before == 0;
  if (!dense || target.Words(conv.in_channels) <= dpu::kMaxPixelWords) return std::nullopt;
  for (int width = 1; width <= dpu::kMaxConvKernel; ++width) {
    for (int height = 1; height <= dpu::kMaxConvKernel; ++height) {
      const int pixels = height * width;
      const int words = target.Words(conv.in_channels / pixels);
      if (conv.in_channels % pixels == 0 && words <= dpu::kMaxPixelWords &&
          pixels * words <= dpu::kBankWords) {
        return xir::Shape{height, width, conv.in_channels / pixels};
      }
    }
  }
  return std::nullopt;
}

Reason WhyNotOnConv(const ConvShape& conv, const dpu::Target& target) {
  PieceKernel kernel;
  if (Reason reason = WindowObstacle(conv.window, dpu::kMaxConvKernel, true, kernel))
    return SomeFoldFits(conv, target) ? std::nullopt : reason;
  if (KernelFits(int64_t{kernel.h} * kernel.w, conv.group_inputs(), target) ||
      FoldedInput(conv, target)) {
    return std::nullopt;
  }
  return fmt::format("a {}x{} kernel over {} channels does not fit the on-chip banks", kernel.h,
                     kernel.w, conv.group_inputs());
}

Reason WhyNotOnAlu(const Window& window, bool has_weights, const dpu::Target& target) {
  PieceKernel kernel;
  if (Reason reason = WindowObstacle(has_weights ? WithStoredPadding(window) : window,
                                     dpu::kMaxAluKernel, has_weights, kernel))
    return reason;
  const int packing = dpu::DensestRowPacking(kernel.h, dpu::kMaxLaps, target);
  const int bank_rows = CeilDiv(kernel.h, packing * target.group_banks) * packing;
  if ((has_weights ? kernel.h : bank_rows) * kernel.w <= dpu::kBankWords) return std::nullopt;
  return fmt::format("its {}x{} window does not fit the on-chip banks", kernel.h, kernel.w);
}

}  // namespace dpuforge
