#include "tests/support/random_fixed_graph.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "op_registry/builder.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/window.h"
#include "tests/support/random_ramps.h"

namespace dpuforge::test {
namespace {

using xir::Ints;
using xir::Op;

constexpr int64_t kMaxElements = 200'000;
constexpr int64_t kMaxProducts = 6'000'000;
constexpr int kPosition = 4;

class Generator {
 public:
  explicit Generator(uint32_t seed)
      : random_(seed), builder_(graph_, Origin{"net"}), attends_(seed % 5 == 2) {}

  RandomNetwork Make() {
    // Concats and slices stay on chip only between words, so most networks have round widths.
    unit_ = std::array{1, 4, 8, 8, 10, 12, 14, 16, 16}[Between(0, 8)];
    xir::Shape shape = {OneIn(16) ? 2 : 1, Between(1, 44), Between(1, 44), Channels()};
    if (OneIn(5)) shape = {1, Between(8, 36), Between(100, 330), Between(1, 4)};
    if (OneIn(8)) shape = {1, Between(1, 18), Between(1, 18), unit_ * Between(8, 30)};
    if (OneIn(24)) shape = {1, 1, Between(16, 1200), Channels()};
    Op& data = builder_.Add("data", {}, {{"shape", shape}, {"data_type", xir::kFloat32.name()}});
    maps_.push_back(&builder_.AddFixed("float2fix", {&data}, FixAttrs(kPosition), kPosition));
    const int unusual = OneIn(2) ? 2 : 10;
    for (int layers = Between(2, 12), attempts = 0; layers > 0 && attempts < 100; ++attempts) {
      try {
        Op& x = OneIn(5) ? Any() : *maps_.back();
        if (attends_ && OneIn(3)) {
          maps_.push_back(&TransformerLayer(x));
        } else {
          maps_.push_back(OneIn(unusual) ? &UnusualLayer(x) : &UsualBlock(x));
        }
        --layers;
      } catch (const Error&) {  // It does not fit this map.
        continue;
      }
    }
    xir::Strings results;
    for (Op* map : {maps_.back(), &Any(), &Any()})
      results.push_back(builder_.Add("fix2float", {map}, FixAttrs(PositionOf(*map))).name());
    results.resize(Between(1, 3));
    graph_.attrs.Set("return_ops", results);
    Array input(shape, xir::kFloat32);
    std::ranges::generate(input.values<float>(),
                          [&] { return static_cast<float>(Between(-128, 127)) / 16; });
    return {std::move(graph_), std::move(input)};
  }

 private:
  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool OneIn(int n) { return Between(1, n) == 1; }
  Op& Any() { return *maps_[Between(0, static_cast<int>(maps_.size()) - 1)]; }
  int Channels() { return OneIn(6) ? Between(1, 40) : unit_ * Between(1, OneIn(8) ? 24 : 3); }
  int Near(int position) { return position + (OneIn(4) ? Between(-1, 1) : 0); }

  Op& Add(const char* type, const std::vector<Op*>& operands, xir::Attrs attrs, int position) {
    Op& op = builder_.AddFixed(type, operands, std::move(attrs), position);
    if (op.output().elements() > kMaxElements) throw Error("too large");
    return op;
  }

  Op* Constant(const xir::Shape& shape, int position, int low = -128, int high = 127) {
    std::vector<int8_t> values(xir::ElementCount(shape));
    std::ranges::generate(values, [&] { return Between(low, high); });
    Op& op = builder_.Constant(shape, xir::kFixed8, xir::Bytes::Of(values));
    op.output().attrs = FixAttrs(position);
    return &op;
  }

  static Window Square(int kernel, int stride = 1) {
    const WindowAxis axis = {.kernel = kernel,
                             .stride = stride,
                             .pad_before = (kernel - 1) / 2,
                             .pad_after = kernel / 2};
    return {axis, axis};
  }

  // `outputs` is the multiplier of a depthwise one. The weights keep the values' spread.
  Op& Convolve(Op& x, const std::string& type, const Window& window, int outputs, int groups = 1,
               std::string nonlinear = "") {
    const bool depthwise = type.find("depthwise") != std::string::npos;
    const int channels = x.shape()[3];
    const int terms = window.taps() * (depthwise ? 1 : channels / groups);
    if (x.output().elements() * window.taps() * outputs / groups > kMaxProducts)
      throw Error("too slow");
    if (nonlinear.empty())
      nonlinear = std::array{"NONE", "NONE", "RELU", "LEAKYRELU"}[Between(0, depthwise ? 2 : 3)];
    xir::Attrs attrs = window.ToAttrs();
    attrs.Set("group", groups);
    attrs.Set("nonlinear", nonlinear);
    attrs.Set("hsigmoid_in", kPosition);
    attrs.Set("prelu_in", OneIn(2) ? 13 : 20);
    attrs.Set("prelu_shift", 7);
    const int position = nonlinear == "HSIGMOID" ? 7 : kPosition;
    attrs.Set("shift_hsigmoid", dpu::kSixthShift + kPosition - dpu::kHardSigmoidPosition);
    attrs.Set("shift_hswish", dpu::kHardSigmoidPosition);
    const int weight_position = 6 + std::bit_width<unsigned>(terms) / 2 + kPosition - PositionOf(x);
    if (nonlinear.starts_with('H')) {  // AMD's library asks for them.
      attrs.Set("shift_cut", PositionOf(x) + weight_position - kPosition);
      attrs.Set("shift_bias", PositionOf(x) + weight_position - 6);
    }
    return Add(
        (type + "-fix").c_str(),
        {&x,
         Constant({outputs, window.h.kernel, window.w.kernel, channels / groups}, weight_position),
         Constant({depthwise ? outputs * channels : outputs}, 6)},
        attrs, position);
  }

  Op& Conv(Op& x, int kernel, int outputs, int stride = 1) {
    return Convolve(x, "conv2d", Square(kernel, stride), outputs);
  }

  Op& Pool(Op& x, const Window& window, const char* type) {
    xir::Attrs attrs = window.ToAttrs();
    attrs.Set("type", type);
    return Add("pool-fix", {&x}, attrs, Near(PositionOf(x)));
  }

  Op& Combine(const std::vector<Op*>& operands, const char* kind,
              const char* type = "eltwise-fix") {
    const bool product = std::string_view(kind) == "MUL";
    return Add(
        type, operands,
        {{"type", std::string(kind)}, {"nonlinear", std::string(OneIn(4) ? "RELU" : "NONE")}},
        Near(product ? PositionOf(*operands[0]) + PositionOf(*operands[1]) - 6 : kPosition));
  }

  Op& Concat(const std::vector<Op*>& pieces, int axis = 3) {
    return Add("concat-fix", pieces, {{"axis", axis}}, PositionOf(*pieces[0]));
  }

  Op& HardSigmoid(Op& x) {
    if (PositionOf(x) < 0) throw Error("too coarse");
    return Add("hard-sigmoid-fix", {&x}, {}, 7);
  }

  Op& Ramps(Op& x) { return AddRandomRamps(builder_, x, random_); }

  Op& Slice(Op& x, int axis, int begin, int end, int step = 1) {
    Ints begins(4, 0);
    Ints ends = x.shape();
    Ints steps(4, 1);
    begins[axis] = begin;
    ends[axis] = end;
    steps[axis] = step;
    return Add("strided_slice-fix", {&x}, {{"begin", begins}, {"end", ends}, {"strides", steps}},
               OneIn(8) ? Near(PositionOf(x)) : PositionOf(x));
  }

  Op& Resize(const char* type, Op& x, const char* mode, int down, int across) {
    return Add(type, {&x},
               {{"mode", std::string(mode)},
                {"half_pixel_centers", OneIn(2)},
                {"scale", std::vector{static_cast<float>(across), static_cast<float>(down)}}},
               Near(PositionOf(x)));
  }

  Op& UsualBlock(Op& x) {
    const int channels = x.shape()[3];
    const auto depthwise = [&](Op& input, int stride) -> Op& {
      return Convolve(input, "depthwise-conv2d", Square(OneIn(3) ? 5 : 3, stride), 1);
    };
    switch (Between(0, 14)) {
      case 12:
        return Ramps(OneIn(3) ? x : Conv(x, OneIn(2) ? 1 : 3, Channels()));
      case 13:
        return Conv(Ramps(depthwise(Ramps(Conv(x, 1, Channels())), Between(1, 2))), 1, Channels());
      case 14:
        return Concat({&x, &Combine({&x, &Ramps(Conv(x, 3, channels))}, "ADD"), &Ramps(x)});
      case 0:
        return Conv(x, Between(1, 7), Channels(), Between(1, 3));
      case 1:
        return Combine({&x, &Conv(Conv(x, 1, Channels()), 3, channels)}, "ADD");
      case 2:
        return Conv(depthwise(Conv(x, 1, Channels()), Between(1, 2)), 1, Channels());
      case 3:
        return Combine({&Conv(depthwise(x, 1), 1, channels), &x}, "ADD");
      case 4:
        return Conv(Concat({&depthwise(Conv(x, 1, Channels()), 1), &Conv(x, 1, Channels()), &x}),
                    OneIn(2) ? 1 : 3, Channels(), Between(1, 2));
      case 5: {
        Op& y = Conv(x, 1, Channels());
        return Combine({&y, &HardSigmoid(y)}, "MUL");
      }
      case 6: {
        const Window all = {{.kernel = x.shape()[1]}, {.kernel = x.shape()[2]}};
        return Combine({&x, &HardSigmoid(Conv(Pool(x, all, "AVG"), 1, channels))}, "MUL",
                       "depthwise-fix");
      }
      case 7:
        return Pool(x, Square(Between(2, 3), Between(1, 2)), OneIn(3) ? "AVG" : "MAX");
      case 8: {
        Op& pooled = Pool(x, Square(5), "MAX");
        return Concat({&x, &pooled, &Pool(OneIn(2) ? x : pooled, Square(9), "MAX")});
      }
      case 9: {
        Op& y = Conv(x, 1, 2 * unit_);
        Op& second = Slice(y, 3, unit_, 2 * unit_);
        return Concat(
            {&Slice(y, 3, 0, unit_), &second, &Combine({&second, &Conv(second, 3, unit_)}, "ADD")});
      }
      default: {
        Op& small = Conv(x, 3, Channels(), 2);
        const int kernel = OneIn(2) ? 2 : 4;
        const WindowAxis axis = {
            .kernel = kernel, .stride = 2, .pad_before = kernel / 4, .pad_after = kernel / 4};
        Op& large = OneIn(2) ? Resize("upsample-fix", small, "NEAREST", 2, 2)
                             : Convolve(small, "transposed-conv2d", {axis, axis}, Channels());
        return Conv(large.shape()[1] == x.shape()[1] && large.shape()[2] == x.shape()[2]
                        ? Concat({&large, &x})
                        : large,
                    OneIn(2) ? 1 : 3, Channels());
      }
    }
  }

  std::vector<float> Floats(int count, int low, int high) {
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return static_cast<float>(Between(low, high)) / 100; });
    return values;
  }

  Op& Norm(Op& x) {
    const int channels = x.shape()[3];
    xir::Attrs attrs = {{"epsilon", 1e-5F},
                        {"scales", Floats(channels, OneIn(2) ? 1 : 80, 120)},
                        {"gains", Floats(channels, -200, 300)},
                        {"offsets", Floats(channels, -100, 100)},
                        {"nonlinear", std::string(OneIn(2) ? "RELU" : "NONE")}};
    if (OneIn(2)) return Add("layer-norm-fix", {&x}, attrs, Near(kPosition));
    attrs.Set("num_groups", std::gcd(channels, Between(1, 8)));
    return Add("group-norm-fix", {&x}, attrs, Near(kPosition));
  }

  // The first rows of a map are the keys and the values of all its pixels.
  Op& Attention(Op& x) {
    const int heads = Between(1, 3);
    const int depth = Channels();
    const xir::Shape shape = x.shape();
    Op& some = Slice(x, 1, 0, Between(1, shape[1]));
    const auto tokens = [&](Op& map, int width) -> Op* {
      return &builder_.Reshape(Conv(map, 1, heads * width),
                               {shape[0], map.shape()[1] * shape[2], heads * width});
    };
    const auto product = [&](Op* a, Op* b, bool transposes_b, int position) -> Op* {
      return &Add("head-matmul-fix", {a, b}, {{"heads", heads}, {"transpose_b", transposes_b}},
                  Near(position));
    };
    Op* queries = tokens(x, depth);
    Op* keys = OneIn(8) ? Constant({shape[0], some.shape()[1] * shape[2], heads * depth}, kPosition)
                        : tokens(some, depth);
    Op* weights = product(queries, keys, true, 2 - std::ilogb(4 * depth) / 2);
    const int position = Between(7, 9);
    xir::Attrs attrs = {{"axis", 3}, {"position", position}, {"scales", Floats(heads, 2, 30)}};
    if (OneIn(4)) {
      xir::Ints hidden(weights->shape()[3]);
      std::generate(hidden.begin() + 1, hidden.end(), [&] { return Between(0, 1); });
      attrs.Set("hidden", hidden);
    }
    const bool shares = !OneIn(3);
    if (shares) weights = &Add("attention-softmax-fix", {weights}, attrs, position);
    Op* mixed = product(weights, tokens(some, Channels()), false, shares ? kPosition : -5);
    return builder_.Reshape(*mixed, {shape[0], shape[1], shape[2], mixed->shape()[2]});
  }

  // What the CPU does in int8.
  Op& TransformerLayer(Op& x) {
    if (OneIn(2)) return Attention(x);
    if (!OneIn(3)) return Norm(x);
    Ints order = {0, 1, 2, 3};
    std::swap(order[Between(1, 2)], order[Between(2, 3)]);
    return Add("permute-fix", {&x}, {{"order", order}}, PositionOf(x));
  }

  WindowAxis OddAxis() {
    return {.kernel = Between(1, 4),
            .stride = Between(1, 4),
            .pad_before = Between(0, 4),
            .pad_after = Between(0, 4)};
  }

  // A constant or a computed operand, with any axes cut to 1.
  Op* Broadcasting(Op& x) {
    xir::Shape shape = x.shape();
    for (int& extent : shape) extent = OneIn(2) ? 1 : extent;
    if (OneIn(2)) {
      const int value = Between(-128, 127);
      return OneIn(2) ? Constant(shape, kPosition) : Constant(shape, kPosition, value, value);
    }
    Op* operand = &x;
    for (int axis = 0; axis < 4; ++axis) {
      if (shape[axis] < x.shape()[axis])
        operand = &Slice(*operand, axis, x.shape()[axis] / 2, x.shape()[axis] / 2 + 1);
    }
    return operand;
  }

  Op& UnusualLayer(Op& x) {
    const int channels = x.shape()[3];
    const int position = PositionOf(x);
    const int axis = Between(OneIn(6) ? 0 : 1, 3);
    const int factor = Between(2, 3);
    const bool enlarges = OneIn(2);
    switch (Between(0, 15)) {
      case 0:
        return Slice(x, axis, Between(0, x.shape()[axis] / 2),
                     Between(x.shape()[axis] / 2, x.shape()[axis]), Between(1, 3));
      case 1:
        return Slice(x, axis, Between(0, x.shape()[axis]), INT32_MIN, -Between(1, 2));
      case 2: {
        Ints pads(8);
        for (int& pad : std::span(pads).subspan(2, OneIn(4) ? 6 : 4)) pad = Between(0, 2);
        return Add(
            "pad-fix", {&x},
            {{"paddings", pads},
             {"mode", std::string(std::array{"CONSTANT", "SYMMETRIC", "REFLECT"}[Between(0, 2)])},
             {"constant_values",
              xir::Bytes::Of(std::vector<int8_t>(8, static_cast<int8_t>(Between(-9, 9))))}},
            Near(position));
      }
      case 3: {
        Ints channels(Between(1, 12));
        for (int& channel : channels) channel = Between(0, x.shape()[3] - 1);
        return Add("gather-channels-fix", {&x}, {{"channels", channels}}, Near(position));
      }
      case 4:
        return Add(
            std::array{"tile-fix", "reorg-fix", "pixel-shuffle-fix"}[Between(0, 2)],
            {enlarges ? &Conv(x, 1, factor * factor * Between(1, 9)) : &x},
            {{"stride", factor}, {"scale", factor}, {"reverse", enlarges}, {"upscale", enlarges}},
            Near(position));
      case 5:
        return OneIn(2) ? Add("argmax-fix", {&x}, {{"axis", 3}}, 0)
                        : Add("reduction_max-fix", {&x},
                              {{"axis", Ints{OneIn(4) ? axis : 3}}, {"keep_dims", true}},
                              Near(position));
      case 6:
        return Resize("upsample-fix", x, "BILINEAR", 1 << Between(0, 3), 1 << Between(0, 2));
      case 7:
        return Resize(enlarges ? "upsample-fix" : "downsample-fix", x, "NEAREST",
                      Between(1, OneIn(4) ? 11 : 3), Between(1, OneIn(4) ? 11 : 3));
      case 8:
        return Combine(
            OneIn(2) ? std::vector{&x, Broadcasting(x)} : std::vector{Broadcasting(x), &x},
            OneIn(2) ? "MUL" : "ADD", "depthwise-fix");
      case 9:
        return Combine({&x, &Conv(x, 1, channels), Constant(x.shape(), Near(kPosition))}, "ADD");
      case 10:
        return Add("prelu-fix", {&x, Constant({OneIn(3) ? 1 : channels}, 7, OneIn(2) ? 0 : -40)},
                   {}, Near(position));
      case 11:
        return Convolve(x, enlarges ? "conv2d" : "depthwise-conv2d", Square(3), factor, 1,
                        std::array{"HSIGMOID", "HSWISH", "PRELU", "LEAKYRELU"}[Between(0, 3)]);
      case 12: {
        const int groups = Between(2, 12);
        return Convolve(Conv(x, 1, groups * factor), "conv2d", Square(Between(1, 3)),
                        groups * Between(1, 9), groups);
      }
      case 13:
        if (OneIn(3)) return Pool(x, {OddAxis(), OddAxis()}, OneIn(2) ? "AVG" : "MAX");
        return Convolve(
            x,
            std::string(enlarges ? "transposed-" : "") + (OneIn(2) ? "conv2d" : "depthwise-conv2d"),
            {OddAxis(), OddAxis()}, Between(1, 3));
      case 14:
        return Concat({&x, Constant(x.shape(), Near(position)), &Conv(x, 1, channels)}, axis);
      default:
        return builder_.Reshape(x, {x.shape()[0], x.shape()[enlarges ? 2 : 3], x.shape()[1],
                                    x.shape()[enlarges ? 3 : 2]});
    }
  }

  std::mt19937 random_;
  xir::Graph graph_;
  Builder builder_;
  bool attends_;
  std::vector<Op*> maps_;
  int unit_ = 1;
};

}  // namespace

RandomNetwork MakeRandomFixedNetwork(uint32_t seed) { return Generator(seed).Make(); }

}  // namespace dpuforge::test
