#include "compiler/lower.h"

#include <algorithm>

#include "op_registry/compiled_model.h"
#include "op_registry/dpu_support.h"
#include "op_registry/fixed_point.h"
#include "op_registry/strides.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

class Lowerer {
 public:
  Lowerer(const xir::Op& op, const DdrLayout& layout, const dpu::Target& target)
      : op_(op), layout_(layout), target_(target) {}

  std::vector<Layer> Lower() {
    const std::string& type = op_.type();
    if (IsConvolution(op_)) Convolution();
    if (type == "pool-fix") Pool();
    if (type == "hard-sigmoid-fix") HardSigmoid();
    if (type == "eltwise-fix" || type == "depthwise-fix") Eltwise();
    if (type == "concat-fix") Concat();
    if (type == "upsample-fix") Upsample();
    if (type == "downsample-fix") Downsample();
    if (type == "reshape-fix") Reshape();
    return std::move(layers_);
  }

 private:
  [[nodiscard]] View input() const { return layout_.ViewOf(op_.input()); }
  [[nodiscard]] View output() const { return layout_.ViewOf(op_); }

  void AddPointwise(Layer layer) {
    layer.rows = {.input = layer.output.height, .output = layer.output.height};
    layer.columns = {.input = layer.output.width, .output = layer.output.width};
    layers_.push_back(std::move(layer));
  }

  void AddCopy(const View& from, const View& to, int shift) {
    if (from.region == to.region && from.offset == to.offset) return;
    AddPointwise({.name = op_.name(),
                  .inputs = {from},
                  .output = to,
                  .read_shifts = {0},
                  .write_shift = shift});
  }

  // One layer for each image and each piece of the window.
  void AddWindowed(const Layer& whole, const Window& window) {
    const std::vector<int> tap_order = StoredTapOrder(window);
    for (int image = 0; image < op_.shape()[0]; ++image) {
      const View from = whole.inputs[0].Rows(image * window.h.input, window.h.input);
      const View to = whole.output.Rows(image * window.h.output, window.h.output);
      for (const WindowPiece& y : PiecesOf(window, window.h)) {
        for (const WindowPiece& x : PiecesOf(window, window.w)) {
          Layer& layer = layers_.emplace_back(whole);
          layer.rows = y.axis;
          layer.columns = x.axis;
          layer.inputs = {from.Rows(y.first_input, y.axis.input, y.input_step)
                              .Columns(x.first_input, x.axis.input, x.input_step)};
          layer.output = to.Rows(y.first_output, y.axis.output, y.output_step)
                             .Columns(x.first_output, x.axis.output, x.output_step);
          const auto first_tap =
              std::ranges::find(tap_order, y.first_tap * window.w.kernel + x.first_tap) -
              tap_order.begin();
          layer.weights = whole.weights.Columns(static_cast<int>(first_tap), layer.taps());
        }
      }
    }
  }

  // Each pixel's channels are read as a map that one kernel covers.
  void AddFolded(const Layer& whole, const xir::Shape& folded) {
    const View& from = whole.inputs[0];
    for (int row = 0; row < from.height; ++row) {
      for (int column = 0; column < from.width; ++column) {
        Layer& layer = layers_.emplace_back(whole);
        layer.rows = {.kernel = folded[0], .input = folded[0]};
        layer.columns = {.kernel = folded[1], .input = folded[1]};
        layer.inputs = {{from.region, from.At(row, column, 0), folded[0], folded[1], folded[2],
                         int64_t{folded[1]} * folded[2], folded[2]}};
        layer.output = whole.output.Rows(row, 1).Columns(column, 1);
        layer.weights.width = layer.taps();
        layer.weights.pixel_step = layer.weights.channels = folded[2];
      }
    }
  }

  void Convolution() {
    const ConvShape conv = ReadConvShape(op_);
    const xir::Op& kernels = op_.input(0, "weights");
    const int depth = kernels.shape()[3];
    const int taps = conv.window.taps();
    const View weights = {kConstants,
                          layout_.ViewOf(kernels).offset,
                          kernels.shape()[0],
                          taps,
                          depth,
                          int64_t{taps} * depth,
                          depth};
    const int groups = conv.depthwise ? 1 : conv.groups;
    const int inputs = conv.in_channels / groups;
    const int outputs = conv.out_channels / groups;
    for (int group = 0; group < groups; ++group) {
      const Layer whole = {
          .name = op_.name(),
          .unit = conv.depthwise ? Unit::kAlu : Unit::kConv,
          .inputs = {input().Channels(group * inputs, inputs)},
          .output = output().Channels(group * outputs, outputs),
          .weights = conv.depthwise ? weights : weights.Rows(group * outputs, outputs),
          .biases = layout_.BiasesOf(op_).Channels(group * outputs, outputs),
          .stage = ConvArithmeticOf(op_).stage};
      if (const auto folded = FoldedInput(conv, target_)) {
        AddFolded(whole, *folded);
      } else {
        AddWindowed(whole, conv.window);
      }
    }
  }

  void Pool() {
    const PoolArithmetic pool = PoolArithmeticOf(op_);
    AddWindowed({.name = op_.name(),
                 .unit = Unit::kAlu,
                 .inputs = {input()},
                 .output = output(),
                 .mode = pool.average ? dpu::AluMode::kAveragePool : dpu::AluMode::kMaxPool,
                 .multiplier = pool.multiplier,
                 .write_shift = pool.shift},
                ReadWindow(op_));
  }

  void HardSigmoid() {
    AddPointwise(
        {.name = op_.name(),
         .unit = Unit::kAlu,
         .inputs = {input()},
         .output = output(),
         .stage = {PositionOf(op_.input()), dpu::kSixthShift + RescaleShift(op_.input(), op_)},
         .mode = dpu::AluMode::kHardSigmoid});
  }

  void Eltwise() {
    const EltwiseArithmetic arithmetic = EltwiseArithmeticOf(op_);
    Layer layer = {.name = op_.name(),
                   .output = output(),
                   .stage = {.activation = arithmetic.activation},
                   .multiply = arithmetic.multiply,
                   .read_shifts = arithmetic.read_shifts,
                   .write_shift = arithmetic.shift};
    for (const xir::Op* operand : op_.inputs()) layer.inputs.push_back(layout_.ViewOf(*operand));
    AddPointwise(std::move(layer));
  }

  void Concat() {
    const int axis = NormalizeAxis(op_.attr<int>("axis"), op_.rank());
    // Along any axis but the channels, each piece is some columns of a map with this many rows.
    const auto regroup = [rows = static_cast<int>(AxisSplit(op_.shape(), axis).outer)](View view) {
      view.width = view.height * view.width / rows;
      view.height = rows;
      view.row_step = view.width * view.pixel_step;
      return view;
    };
    int first = 0;
    for (const xir::Op* piece : op_.inputs()) {
      const View from = layout_.ViewOf(*piece);
      if (axis == op_.rank() - 1) {
        AddCopy(from, output().Channels(first, from.channels), RescaleShift(*piece, op_));
        first += from.channels;
      } else {
        AddCopy(regroup(from), regroup(output()).Columns(first, regroup(from).width),
                RescaleShift(*piece, op_));
        first += regroup(from).width;
      }
    }
  }

  void Upsample() {
    const View from = input();
    const int down = output().height / from.height;
    const int across = output().width / from.width;
    for (int y = 0; y < down; ++y) {
      for (int x = 0; x < across; ++x) {
        AddCopy(from, output().Rows(y, from.height, down).Columns(x, from.width, across),
                RescaleShift(op_.input(), op_));
      }
    }
  }

  void Downsample() {
    const View to = output();
    AddCopy(input()
                .Rows(0, to.height, input().height / to.height)
                .Columns(0, to.width, input().width / to.width),
            to, RescaleShift(op_.input(), op_));
  }

  void Reshape() {
    View from = output();
    from.region = input().region;
    from.offset = input().offset;
    AddCopy(from, output(), 0);
  }

  const xir::Op& op_;
  const DdrLayout& layout_;
  const dpu::Target& target_;
  std::vector<Layer> layers_;
};

}  // namespace

std::vector<Layer> Lower(const xir::Op& op, const DdrLayout& layout, const dpu::Target& target) {
  return Lowerer(op, layout, target).Lower();
}

}  // namespace dpuforge::compiler
