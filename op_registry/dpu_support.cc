#include "op_registry/dpu_support.h"

#include <numeric>

#include "base/error.h"
#include "dpu/limits.h"
#include "op_registry/array.h"
#include "op_registry/fixed_point.h"
#include "op_registry/integer_forms.h"
#include "op_registry/registry.h"

namespace dpuforge {
namespace {

using dpu::Activation;
using Reason = std::optional<std::string>;

constexpr int kMaxPieces = 64;  // Along one axis; each costs instructions.

struct PieceKernel {
  int h = 1;
  int w = 1;
};

// Also finds the largest kernel among the pieces.
Reason WindowObstacle(const Window& window, int max_kernel, PieceKernel& largest) {
  for (const auto& [axis, kernel] :
       {std::pair(&window.h, &largest.h), std::pair(&window.w, &largest.w)}) {
    if (window.transposed && axis->dilation > 1) return "it is both transposed and dilated";
    if (axis->dilation > kMaxPieces || (window.transposed && axis->stride > kMaxPieces)) {
      return fmt::format("its dilation or stride is above {}", kMaxPieces);
    }
    for (const WindowPiece& piece : PiecesOf(window, *axis)) {
      const WindowAxis& a = piece.axis;
      if (a.kernel > max_kernel)
        return fmt::format("its kernel of {} is above the limit of {}", a.kernel, max_kernel);
      if (a.input < 1 || a.pad_before >= a.kernel || a.pad_after >= a.kernel)
        return "some of its outputs see only padding";
      if (a.pad_before > dpu::kMaxLeadingPad)
        return fmt::format("its padding is above the limit of {}", dpu::kMaxLeadingPad);
      *kernel = std::max(*kernel, a.kernel);
    }
  }
  return std::nullopt;
}

Reason AluWindowObstacle(const Window& window, bool has_weights, const dpu::Target& target) {
  PieceKernel kernel;
  if (Reason reason = WindowObstacle(window, dpu::kMaxAluKernel, kernel)) return reason;
  const int packing = dpu::DensestRowPacking(kernel.h, dpu::kMaxLaps, target);
  const int bank_rows = CeilDiv(kernel.h, packing * target.group_banks) * packing;
  if ((has_weights ? kernel.h : bank_rows) * kernel.w <= dpu::kBankWords) return std::nullopt;
  return fmt::format("its {}x{} window does not fit the on-chip banks", kernel.h, kernel.w);
}

Reason ConvolutionObstacle(const xir::Op& op, const dpu::Target& target) {
  const ConvShape conv = ReadConvShape(op);
  const ConvArithmetic arithmetic = ConvArithmeticOf(op);
  if (arithmetic.gate || arithmetic.slope) return "the DPU has no such activation";
  const dpu::OutputStage& stage = arithmetic.stage;
  for (const xir::Op* operand : Operands(op)) {
    if (operand != &op.input() && !IsConstant(*operand))
      return "its weights are computed at run time";
  }
  if (stage.shift_cut > dpu::kMaxShiftCut) return "its fix positions are too far apart";
  if (stage.activation == Activation::kLeakyRelu &&
      !(conv.depthwise ? target.alu_leaky_relu : target.conv_leaky_relu)) {
    return "this DPU is built without leaky ReLU";
  }
  if (conv.depthwise) {
    if (conv.group_outputs() > 1) return "it is depthwise with a channel multiplier";
    return AluWindowObstacle(conv.window, true, target);
  }
  PieceKernel kernel;
  if (Reason reason = WindowObstacle(conv.window, dpu::kMaxConvKernel, kernel)) return reason;
  const int words = target.Words(conv.group_inputs());
  if ((words <= dpu::kMaxPixelWords && kernel.h * kernel.w * words <= dpu::kBankWords) ||
      FoldedInput(conv, target))
    return std::nullopt;
  return fmt::format("a {}x{} kernel over {} channels does not fit the on-chip banks", kernel.h,
                     kernel.w, conv.group_inputs());
}

Reason EltwiseObstacle(const xir::Op& op) {
  const EltwiseArithmetic arithmetic = EltwiseArithmeticOf(op);
  if (op.inputs().size() > 2) return "it has more than two operands";
  if (op.input(0).shape() != op.inputs().back()->shape())
    return "its operands have different shapes";
  if (arithmetic.activation != Activation::kNone && arithmetic.activation != Activation::kRelu) {
    return "the element-wise engine has no activation but ReLU";
  }
  if (arithmetic.multiply && arithmetic.shift > dpu::kMaxElewShift)
    return "its fix positions are too far apart";
  return std::nullopt;
}

Reason ResizeObstacle(const xir::Op& op) {
  const bool enlarges = op.type() == "upsample-fix";
  const xir::Shape& small = enlarges ? op.input().shape() : op.shape();
  const xir::Shape& large = enlarges ? op.shape() : op.input().shape();
  if (enlarges && (op.attr<std::string>("mode") != "NEAREST" || op.attr("align_corners", false)))
    return "it interpolates";
  if (large[1] % small[1] != 0 || large[2] % small[2] != 0)
    return "its factors are not whole numbers";
  return std::nullopt;
}

}  // namespace

std::optional<std::string> WhyNotOnDpu(const xir::Op& op, const dpu::Target& target) {
  const std::string& type = op.type();
  if (op.data_type() != xir::kFixed8 || !type.ends_with("-fix")) {
    return WhyFloatOnly(op).value_or(
        "it is not quantized, or not at positions that the DPU can apply");
  }
  if (op.output().bytes() > dpu::kMaxRegionBytes)
    return "its result is larger than a DPU memory region";
  if (IsConvolution(op)) return ConvolutionObstacle(op, target);
  if (type == "pool-fix") return AluWindowObstacle(ReadWindow(op), false, target);
  if (type == "eltwise-fix" || type == "depthwise-fix") return EltwiseObstacle(op);
  if (type == "upsample-fix" || type == "downsample-fix") return ResizeObstacle(op);
  if (type == "hard-sigmoid-fix") {
    const int position = PositionOf(op.input());
    const int shift = dpu::kSixthShift + RescaleShift(op.input(), op);
    if (position >= 0 && position <= dpu::kMaxShiftBias && shift >= 0 && shift <= dpu::kMaxShiftCut)
      return std::nullopt;
    return "its fix positions are too far apart";
  }
  if (type == "concat-fix" || type == "reshape-fix") return std::nullopt;
  return "the DPU has no such operator";
}

std::vector<WindowPiece> PiecesOf(const Window& window, const WindowAxis& axis) {
  std::vector<WindowPiece> pieces;
  for (const Phase& phase : window.Phases(axis)) {
    const int taps = static_cast<int>(phase.taps.size());
    const Phase::Tap first = taps > 0 ? phase.taps[0] : Phase::Tap{0, 0};
    // With a single tap, the pixels between two windows need not even be loaded.
    const int spacing = taps > 1 ? phase.taps[1].offset - first.offset : phase.input_step;
    const int common = std::gcd(spacing, phase.input_step);
    const int parts = spacing / common;
    for (int part = 0; part < std::min(parts, phase.count); ++part) {
      const int start = part * phase.input_step + first.offset;
      WindowAxis plain = {.kernel = taps,
                          .stride = phase.input_step / common,
                          .pad_before = std::max(0, CeilDiv(-start, spacing)),
                          .output = CeilDiv(phase.count - part, parts)};
      const int first_input = start + plain.pad_before * spacing;
      const int reach = (plain.output - 1) * plain.stride + taps - plain.pad_before;
      plain.input = std::min(reach, CeilDiv(axis.input - first_input, spacing));
      plain.pad_after = reach - plain.input;
      pieces.push_back({first_input, spacing, phase.first_output + part * phase.output_step,
                        parts * phase.output_step, first.index, plain});
    }
  }
  return pieces;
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

}  // namespace dpuforge
