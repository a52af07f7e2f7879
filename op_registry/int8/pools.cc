// Pools in int8, and the operators that select one element of each pixel.
#include "op_registry/int8/families.h"
#include "op_registry/int8/pieces.h"

namespace dpuforge::int8 {

std::optional<Window> PoolWindow(const xir::Op& op) {
  if (WindowKindOf(op).family == WindowKind::kPool) return ReadWindow(op);
  if (op.input().rank() != 4) return std::nullopt;
  Window window;
  for (const int listed : op.attr<xir::Ints>("axis")) {
    const int axis = NormalizeAxis(listed, 4);
    if (axis != 1 && axis != 2) return std::nullopt;
    (axis == 1 ? window.h : window.w).kernel = op.input().shape()[axis];
  }
  return window;
}

namespace {

Reason PoolObstacle(const xir::Op& op) {
  const std::optional<Window> window = PoolWindow(op);
  if (!window) return "it reduces other axes than the height and width of a map";
  const int pads =
      window->h.pad_before + window->h.pad_after + window->w.pad_before + window->w.pad_after;
  if (pads > 0 && !CountsPadding(op)) return "the DPU counts padding in an average";
  return std::nullopt;
}

void SolveAverage(LayerPositions& layer) {
  layer.output = std::max(layer.output, layer.operands[0]);
  Cap(layer.output, layer.operands[0] + dpu::kMaxPoolLeftShift);
}

xir::Op* LowerPool(Int8Rewrite& layer) {
  xir::Attrs attrs = PoolWindow(layer.op).value_or(Window()).ToAttrs();
  attrs.Set("type", FormTraitsOf(layer.op).averages ? "AVG" : "MAX");
  return layer.Emit(std::move(attrs));
}

float AverageGain(const xir::Op& op) {
  const Window window = PoolWindow(op).value_or(Window());
  return static_cast<float>(dpu::PoolReciprocal(window.h.kernel, window.w.kernel).value() *
                            window.taps());
}

// A window of nothing but padding has -128 for its maximum.
bool PoolKeepsSign(const xir::Op& op, bool inputs_are) {
  const Window window = ReadWindow(op);
  return inputs_are &&
         std::ranges::all_of(std::array{window.h, window.w}, [](const WindowAxis& axis) {
           return std::max(axis.pad_before, axis.pad_after) < axis.kernel;
         });
}

Int8Def Pool() {
  const auto maximum = [](std::string_view from, FormTraits traits) -> Int8Form {
    return {from, PoolObstacle, SolveCopy, SameChannels, RangeRule::kCopies, LowerPool, traits};
  };
  const auto average = [](std::string_view from) -> Int8Form {
    return {from,      PoolObstacle,       SolveAverage, SameChannels, RangeRule::kWithin,
            LowerPool, {.averages = true}, {},           AverageGain};
  };
  return {ops::Pool("pool-fix",
                    "Either pool in int8. The average uses the DPU's approximate reciprocal.",
                    xir::kFixed8, ops::FixedPool),
          {maximum("maxpool2d", {.keeps_scale = true}), maximum("reduction_max", {}),
           average("avgpool2d"), average("reduction_mean")},
          [](const xir::Op& op, const dpu::Target& target) {
            return WhyNotOnAlu(ReadWindow(op), false, target);
          },
          {PoolKeepsSign}};
}

TensorType InferSelection(const xir::Op& op) {
  ops::RequireType(op, xir::kFixed8);
  const bool index = op.type() == "argmax-fix";
  xir::Shape shape = op.input().shape();
  const int axis = SelectedAxis(op);
  if (index && shape[axis] > INT8_MAX + 1)
    throw Error("an int8 cannot hold an index among {}", shape[axis]);
  shape[axis] = 1;
  if (!op.attr("keep_dims", index) && shape.size() > 1) shape.erase(shape.begin() + axis);
  return {shape, xir::kFixed8};
}

Kernel Selection(const xir::Op& op) {
  const bool index = op.type() == "argmax-fix";
  return [index, split = AxisSplit(op.input().shape(), SelectedAxis(op)),
          shift = index ? 0 : RescaleShift(op.input(), op)](const Call& call) {
    for (int64_t line = 0; line < split.outer * split.inner; ++line) {
      const int8_t* in =
          call.In<int8_t>() + line / split.inner * split.extent * split.inner + line % split.inner;
      int64_t best = 0;
      for (int64_t i = 1; i < split.extent; ++i) {
        if (in[i * split.inner] > in[best * split.inner]) best = i;
      }
      call.Out<int8_t>()[line] = dpu::Requantize(index ? best : in[best * split.inner], shift);
    }
  };
}

Reason SelectionObstacle(const xir::Op& op, const dpu::Target& target) {
  if (SelectedAxis(op) != op.input().rank() - 1)
    return "it looks along another axis than the channels";
  if (!target.save_argmax) return "this DPU is built without argmax";
  return std::nullopt;
}

Reason NeedsChannelAxis(const xir::Op& op) {
  const auto& axes = op.attr<xir::Ints>("axis");
  if (op.input().rank() == 4 && axes.size() == 1 && NormalizeAxis(axes[0], 4) == 3)
    return std::nullopt;
  return "it reduces other axes than the channels of a map";
}

// Gains would change which channel is the largest.
ChannelFlow OnlyChannel(const xir::Op& op, size_t operand) {
  return op.input().shape().back() == 1 ? SameChannels(op, operand) : ChannelFlow();
}

xir::Op* LowerChannelMaximum(Int8Rewrite& layer) {
  return layer.Emit({{"axis", xir::Ints{3}}, {"keep_dims", true}});
}

Int8Def Selecting(const char* type, const char* doc, std::vector<Int8Form> forms) {
  return {{.type = type, .doc = doc, .infer = InferSelection, .prepare = Selection},
          std::move(forms),
          SelectionObstacle};
}

}  // namespace

std::vector<Int8Def> Pools() {
  return {
      Pool(),
      // An index has no position, so `LowerToIntegers` makes this one without a form.
      Selecting("argmax-fix", "The first index of the maximum along `axis`, of at most 128.", {}),
      Selecting("reduction_max-fix", "The int8 maximum along the one axis in `axis`.",
                {{"reduction_max", NeedsChannelAxis, SolveCopy, OnlyChannel, RangeRule::kCopies,
                  LowerChannelMaximum}})};
}

}  // namespace dpuforge::int8
