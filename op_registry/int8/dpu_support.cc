#include "op_registry/int8/dpu_support.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/error.h"
#include "dpu/limits.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/int8/integer_forms.h"
#include "op_registry/int8/moves.h"
#include "op_registry/numeric/array.h"
#include "op_registry/registry.h"

namespace dpuforge {
namespace {

using dpu::Activation;
using Reason = std::optional<std::string>;

constexpr int kMaxPieces = 64;  // Along one axis; each costs instructions.

constexpr int kMaxBlocks = 4096;
constexpr int kMaxGainBits = 6;  // Of a weight that is a power of two.
constexpr const char* kNotWhole = "its factors are not whole numbers";
constexpr const char* kFarApart = "its fix positions are too far apart";

bool FitsShiftCut(int shift) { return shift >= 0 && shift <= dpu::kMaxShiftCut; }

// Whether weights of one bit can apply it.
bool FitsUnitWeights(int shift) { return shift >= -kMaxGainBits && shift <= dpu::kMaxShiftCut; }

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
  if (arithmetic.slope) return "the only slope that the DPU applies to a sum is 26/256";
  if (arithmetic.gate && (!FitsShiftCut(arithmetic.gate->sigmoid_shift) ||
                          arithmetic.gate->swish_shift > dpu::kMaxElewShift)) {
    return kFarApart;
  }
  const dpu::OutputStage& stage = arithmetic.stage;
  for (const xir::Op* operand : Operands(op)) {
    if (operand != &op.input() && !IsConstant(*operand))
      return "its weights are computed at run time";
  }
  if (!FitsShiftCut(stage.shift_cut)) return kFarApart;
  if (stage.activation == Activation::kLeakyRelu &&
      !(conv.depthwise ? target.alu_leaky_relu : target.conv_leaky_relu)) {
    return "this DPU is built without leaky ReLU";
  }
  if (conv.depthwise) return AluWindowObstacle(conv.window, true, target);
  PieceKernel kernel;
  if (Reason reason = WindowObstacle(conv.window, dpu::kMaxConvKernel, kernel)) return reason;
  if (FitsBanks(conv, target)) return std::nullopt;
  return fmt::format("a {}x{} kernel over {} channels does not fit the on-chip banks", kernel.h,
                     kernel.w, conv.group_inputs());
}

Reason EltwiseObstacle(const xir::Op& op) {
  const EltwiseArithmetic arithmetic = EltwiseArithmeticOf(op);
  if (op.inputs().size() > 2 && (std::ssize(op.inputs()) > kMaxPieces ||
                                 std::ranges::max(arithmetic.read_shifts) > dpu::kGuardBits ||
                                 !FitsUnitWeights(arithmetic.shift) ||
                                 !FitsShiftCut(std::max(arithmetic.shift, 0) + dpu::kGuardBits))) {
    return "it has more than two operands, and their fix positions are too far apart";
  }
  if (arithmetic.activation != Activation::kNone && arithmetic.activation != Activation::kRelu) {
    return "the element-wise engine has no activation but ReLU";
  }
  if (arithmetic.multiply && arithmetic.shift > dpu::kMaxElewShift) return kFarApart;
  return std::nullopt;
}

// Of a bilinear enlargement: the product of the largest weight along each axis.
int LargestWeight(const xir::Op& op) {
  int largest = 1;
  for (const int axis : {1, 2}) {
    int weight = 0;
    for (const BilinearTaps::Phase& phase : BilinearTapsOf(op, axis).phases)
      weight = std::max({weight, phase.weights[0], phase.weights[1]});
    largest *= weight;
  }
  return largest;
}

Reason ResizeObstacle(const xir::Op& op) {
  if (op.type() == "downsample-fix") {
    const xir::Shape& from = op.input().shape();
    if (from[1] % op.shape()[1] == 0 && from[2] % op.shape()[2] == 0) return std::nullopt;
    return kNotWhole;
  }
  if (Reason reason = EnlargementObstacle(op)) return reason;
  if (op.attr<std::string>("mode") == "NEAREST" ||
      FitsShiftCut(RescaleShift(op.input(), op) + BilinearTapsOf(op, 1).shift +
                   BilinearTapsOf(op, 2).shift)) {
    return std::nullopt;
  }
  return kFarApart;
}

Reason MoveObstacle(const xir::Op& op) {
  const Moves moves = MovesOf(op);
  if (moves.shape != op.shape()) return "it drops an axis";

  int64_t copies = 0;
  for (const Move& block : moves.blocks) {
    if (block.back().from_step != 1 || block.back().to_step != 1) {
      if (!FitsUnitWeights(RescaleShift(op.input(), op))) return kFarApart;
    }
    int64_t lines = 1;  // The DPU cannot step backwards.
    for (const AxisMove& axis : std::span(block).first(block.size() - 1))
      lines *= axis.from_step < 0 ? axis.count : 1;
    copies += lines;
  }
  if (copies > kMaxBlocks) return fmt::format("it takes more than {} separate copies", kMaxBlocks);
  return std::nullopt;
}

Reason SelectionObstacle(const xir::Op& op, const dpu::Target& target) {
  if (SelectedAxis(op) != op.input().rank() - 1)
    return "it looks along another axis than the channels";
  if (!target.save_argmax) return "this DPU is built without argmax";
  return std::nullopt;
}

Reason PreluObstacle(const xir::Op& op) {
  if (!IsConstant(op.input(1))) return "its slopes are computed at run time";
  if (std::ranges::min(ConstantValues<int8_t>(op.input(1))) < 0 &&
      !FitsShiftCut(PreluArithmeticOf(op).negative_shift)) {
    return kFarApart;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> WhyNotOnDpu(const xir::Op& op, const dpu::Target& target) {
  const std::string& type = op.type();
  if (op.data_type() != xir::kFixed8 || !IsFixedPoint(op)) {
    const bool from_dpu = std::ranges::all_of(
        op.producers(), [](const xir::Op* input) { return input->type() == "fix2float"; });
    return WhyFloatOnly(op).value_or(
        from_dpu ? "it is not quantized, or not at positions that the DPU can apply"
                 : "it reads float values from the CPU, so it stays float with them");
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
    if (position < 0 || position > dpu::kMaxShiftBias || !FitsShiftCut(shift)) return kFarApart;
    return std::nullopt;
  }
  if (type == "gather-channels-fix")
    return FitsUnitWeights(RescaleShift(op.input(), op)) ? Reason() : kFarApart;
  if (IsMove(op)) return MoveObstacle(op);
  if (type == "argmax-fix" || type == "reduction_max-fix") return SelectionObstacle(op, target);
  if (type == "prelu-fix") return PreluObstacle(op);
  if (type == "concat-fix" || type == "reshape-fix") return std::nullopt;
  return "the DPU has no such operator";
}

std::optional<std::string> EnlargementObstacle(const xir::Op& op) {
  const xir::Shape& small = op.input().shape();
  const xir::Shape& large = op.shape();
  if (op.attr("align_corners", false)) return "it aligns the corners";
  if (large[1] % small[1] != 0 || large[2] % small[2] != 0) return kNotWhole;
  if (op.attr<std::string>("mode") == "NEAREST") return std::nullopt;
  for (const int axis : {1, 2}) {
    const int factor = large[axis] / small[axis];
    if (factor > kMaxPhases || !std::has_single_bit<unsigned>(factor))
      return "it interpolates by another factor than 2, 4 or 8";
  }
  if (LargestWeight(op) > INT8_MAX) return "its interpolation needs weights of more than 8 bits";
  return std::nullopt;
}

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
                          parts * phase.output_step, first.index, plain});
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

BilinearTaps BilinearTapsOf(const xir::Op& op, int axis) {
  const int factor = op.shape()[axis] / op.input().shape()[axis];
  const bool centres = op.attr("half_pixel_centers", false) && factor > 1;
  const int parts = centres ? 2 * factor : factor;
  BilinearTaps taps = {{}, std::countr_zero<unsigned>(parts)};
  for (int phase = 0; phase < factor; ++phase) {
    const int source = centres ? 2 * phase + 1 - factor : phase;
    const int share = FloorMod(source, parts);
    taps.phases.push_back({FloorDiv(source, parts), {parts - share, share}});
  }
  return taps;
}

bool FitsBanks(const ConvShape& conv, const dpu::Target& target) {
  PieceKernel kernel;
  if (WindowObstacle(conv.window, dpu::kMaxConvKernel, kernel)) return false;
  const int words = target.Words(conv.group_inputs());
  return (words <= dpu::kMaxPixelWords && kernel.h * kernel.w * words <= dpu::kBankWords) ||
         FoldedInput(conv, target);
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
