#include "op_registry/window.h"

#include <algorithm>

#include "base/error.h"
#include "base/math.h"
#include "base/text.h"
#include "op_registry/registry.h"

namespace dpuforge {
namespace {

constexpr int kMaxExtent =
    1 << 24;  // Of a kernel's span, a stride or a pad; sums of them fit an int.

xir::Ints ReadList(const xir::Op& op, std::string_view name, const xir::Ints& fallback, int least) {
  xir::Ints list = op.attr(name, fallback);
  if (list.empty()) list = fallback;
  if (list.size() != fallback.size() || std::ranges::min(list) < least ||
      std::ranges::max(list) > kMaxExtent) {
    throw Error("{} cannot be {}", name, ListText(list));
  }
  return list;
}

int64_t OutputExtent(WindowAxis& axis, std::string_view pad_mode, bool transposed) {
  const int64_t input = axis.input;
  const int64_t stride = axis.stride;
  const int pads = axis.pad_before + axis.pad_after;
  if (pad_mode == "SAME") {
    const int64_t output = transposed ? input * stride : CeilDiv(input + pads, stride);
    const int64_t implied =
        transposed ? axis.span() - stride : (output - 1) * stride + axis.span() - input - pads;
    axis.pad_before += static_cast<int>(std::max<int64_t>(implied, 0) / 2);
    return output;
  }
  if (pad_mode != "FLOOR" && pad_mode != "VALID" && pad_mode != "CEIL")
    throw Error("pad_mode cannot be '{}'", pad_mode);
  if (transposed) return (input - 1) * stride + axis.span() - pads;
  const int64_t room = input + pads - axis.span();
  return (pad_mode == "CEIL" ? CeilDiv(room, stride) : FloorDiv(room, stride)) + 1;
}

void Complete(WindowAxis& axis, std::string_view pad_mode, bool transposed) {
  if (int64_t{axis.kernel - 1} * axis.dilation >= kMaxExtent)
    throw Error("its dilated kernel is too large");
  const int64_t output = OutputExtent(axis, pad_mode, transposed);
  if (output < 1 || output > INT32_MAX / 2) {
    throw Error("a kernel of {} does not fit an input of {} with pads {} and {}", axis.span(),
                axis.input, axis.pad_before, axis.pad_after);
  }
  axis.output = static_cast<int>(output);
  axis.pad_after =
      transposed ? (axis.input - 1) * axis.stride + axis.span() - axis.pad_before - axis.output
                 : std::max(0, (axis.output - 1) * axis.stride + axis.span() - axis.pad_before -
                                   axis.input);
}

}  // namespace

std::vector<Phase> Window::Phases(const WindowAxis& axis) const {
  if (!transposed) {
    Phase phase = {0, 1, axis.output, axis.stride, {}};
    for (int j = 0; j < axis.kernel; ++j)
      phase.taps.push_back({j, j * axis.dilation - axis.pad_before});
    return {phase};
  }
  // It is a stride-1 convolution of the input with stride-1 zeros between its pixels.
  std::vector<Phase> phases;
  for (int first = 0; first < std::min(axis.stride, axis.output); ++first) {
    Phase& phase = phases.emplace_back(
        Phase{first, axis.stride, CeilDiv(axis.output - first, axis.stride), 1, {}});
    for (int j = 0; j < axis.kernel; ++j) {
      const int spread = first + j * axis.dilation - (axis.span() - 1 - axis.pad_before);
      if (spread % axis.stride == 0) phase.taps.push_back({j, spread / axis.stride});
    }
  }
  return phases;
}

xir::Attrs Window::ToAttrs() const {
  return {{"kernel", xir::Ints{w.kernel, h.kernel}},
          {"stride", xir::Ints{w.stride, h.stride}},
          {"dilation", xir::Ints{w.dilation, h.dilation}},
          {"pad", xir::Ints{w.pad_before, w.pad_after, h.pad_before, h.pad_after}},
          {"pad_mode", "FLOOR"}};
}

Window ReadWindow(const xir::Op& op) {
  const xir::Shape& input = op.input().shape();
  if (input.size() != 4) throw Error("its input must be [N, H, W, C], not {}", ListText(input));
  if (op.attr("global", false)) {
    return {.h = {.kernel = input[1], .input = input[1]},
            .w = {.kernel = input[2], .input = input[2]}};
  }
  const bool transposed = WindowKindOf(op).transposed;
  const xir::Ints kernel = ReadList(op, "kernel", {0, 0}, 1);
  const xir::Ints stride = ReadList(op, "stride", {0, 0}, 1);
  const xir::Ints dilation = ReadList(op, "dilation", {1, 1}, 1);
  // A transposed convolution's pads crop, and a negative one is output padding.
  const xir::Ints pad = ReadList(op, "pad", {0, 0, 0, 0}, transposed ? -kMaxExtent : 0);
  if (int64_t{kernel[0]} * kernel[1] > kMaxExtent)
    throw Error("kernel cannot be {}", ListText(kernel));
  Window window = {.h = {kernel[1], stride[1], dilation[1], pad[2], pad[3], input[1]},
                   .w = {kernel[0], stride[0], dilation[0], pad[0], pad[1], input[2]},
                   .transposed = transposed};
  const auto pad_mode = IsFixedPoint(op) ? "FLOOR" : op.attr<std::string>("pad_mode", "FLOOR");
  Complete(window.h, pad_mode, transposed);
  Complete(window.w, pad_mode, transposed);
  return window;
}

WindowKind WindowKindOf(const xir::Op& op) {
  const OpDef* def = FindOpDef(op.type());
  return def != nullptr ? def->window : WindowKind();
}

bool IsConvolution(const xir::Op& op) {
  return WindowKindOf(op).family == WindowKind::kConvolution;
}

ConvShape ReadConvShape(const xir::Op& op) {
  const Window window = ReadWindow(op);
  const xir::Shape& input = op.input().shape();
  const xir::Shape& weights = op.input(0, "weights").shape();
  const bool depthwise = WindowKindOf(op).depthwise;
  const int groups = depthwise ? input[3] : op.attr("group", 1);
  const bool fits =
      weights.size() == 4 && weights[1] == window.h.kernel && weights[2] == window.w.kernel &&
      (depthwise
           ? weights[3] == input[3]
           : groups >= 1 && int64_t{weights[3]} * groups == input[3] && weights[0] % groups == 0);
  if (!fits) {
    throw Error("weights {} do not fit a {}x{} kernel on {} channels in {} groups",
                ListText(weights), window.h.kernel, window.w.kernel, input[3], groups);
  }
  const int outputs = depthwise ? weights[0] * input[3] : weights[0];
  for (const xir::Op* bias : op.inputs("bias")) {
    if (bias->output().elements() != outputs)
      throw Error("bias {} does not fit {} channels", ListText(bias->shape()), outputs);
  }
  return {window, input[0], input[3], outputs, groups, depthwise};
}

}  // namespace dpuforge
