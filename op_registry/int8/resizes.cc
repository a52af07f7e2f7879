// Enlarging and shrinking int8 maps by whole factors.
#include <bit>

#include "op_registry/int8/families.h"
#include "op_registry/int8/pieces.h"

namespace dpuforge::int8 {
namespace {

Reason NeedsWholeFactors(const xir::Op& small, const xir::Op& large) {
  const auto divides = [&](int axis) { return large.shape()[axis] % small.shape()[axis] == 0; };
  return divides(1) && divides(2) ? Reason() : "its factors are not whole numbers";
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

// It holds for a float op and for an int8 one.
Reason EnlargementObstacle(const xir::Op& op) {
  const ResizeMode mode = ResizeModeOf(op);
  if (mode.aligns_corners) return "it aligns the corners";
  if (Reason reason = NeedsWholeFactors(op.input(), op)) return reason;
  if (mode.nearest) return std::nullopt;
  for (const int axis : {1, 2}) {
    const int factor = op.shape()[axis] / op.input().shape()[axis];
    if (factor > kMaxPhases || !std::has_single_bit<unsigned>(factor))
      return "it interpolates by another factor than 2, 4 or 8";
  }
  if (LargestWeight(op) > INT8_MAX) return "its interpolation needs weights of more than 8 bits";
  return std::nullopt;
}

Reason NeedsEnlargement(const xir::Op& op) {
  return op.inputs("size").empty() ? EnlargementObstacle(op) : "its size is an input";
}

Reason NeedsDecimation(const xir::Op& op) {
  const ResizeMode mode = ResizeModeOf(op);
  if (!op.inputs("size").empty() || !mode.nearest || mode.aligns_corners || mode.half_pixel_centres)
    return "it does not keep the first pixel of each cell";
  return NeedsWholeFactors(op, op.input());
}

xir::Op* LowerResize(Int8Rewrite& layer) {
  const auto factor = [&](int axis) {
    const auto [small, large] = std::minmax(layer.op.input().shape()[axis], layer.op.shape()[axis]);
    const int whole = large / small;
    return static_cast<float>(whole);
  };
  const ResizeMode mode = ResizeModeOf(layer.op);
  xir::Attrs attrs = {{"mode", std::string(mode.nearest ? "NEAREST" : "BILINEAR")},
                      {"scale", std::vector{factor(2), factor(1)}}};
  if (!mode.nearest) attrs.Set("half_pixel_centers", mode.half_pixel_centres);
  return layer.Emit(std::move(attrs));
}

Reason UpsampleObstacle(const xir::Op& op, const dpu::Target& /*target*/) {
  if (Reason reason = EnlargementObstacle(op); reason || ResizeModeOf(op).nearest) return reason;
  const int shift = BilinearTapsOf(op, 1).shift + BilinearTapsOf(op, 2).shift;
  return FitsShiftCut(RescaleShift(op.input(), op) + shift) ? Reason() : kFarApart;
}

}  // namespace

std::vector<Int8Def> Resizes() {
  return {{ops::Resize("upsample-fix", "`resize` in int8.", xir::kFixed8),
           {{"resize", NeedsEnlargement, SolveCopy, SameChannels, RangeRule::kCopies, LowerResize}},
           UpsampleObstacle,
           {KeepsSign}},
          {ops::Resize("downsample-fix", "Keeps the first pixel of each cell of `scale` pixels.",
                       xir::kFixed8),
           {{"resize", NeedsDecimation, SolveCopy, SameChannels, RangeRule::kCopies, LowerResize}},
           [](const xir::Op& op, const dpu::Target&) { return NeedsWholeFactors(op, op.input()); },
           {.non_negative = KeepsSign, .only_moves = true}}};
}

}  // namespace dpuforge::int8
