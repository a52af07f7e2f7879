#include "tests/support/random_graph.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "dpu/arithmetic.h"
#include "op_registry/builder.h"
#include "op_registry/window.h"
#include "passes/passes.h"
#include "quantizer/apply/quantize.h"
#include "quantizer/calibrator.h"

namespace dpuforge::test {
namespace {

constexpr int64_t kMaxElements = 150'000;
constexpr int64_t kMaxProducts = 20'000'000;

class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed), builder_(graph_, Origin{"net"}) {}

  RandomNetwork Make() {
    xir::Shape shape = {OneIn(12) ? 2 : 1, Between(1, 40), Between(1, 40), Between(1, 40)};
    if (OneIn(6))
      shape = {1, Between(1, 12), Between(200, 1100), Between(1, 12)};  // Longer than a bank.
    if (OneIn(6)) shape = {1, Between(1, 9), Between(1, 9), Between(200, 1500)};
    if (OneIn(6)) shape = {1, Between(30, 120), Between(30, 120), Between(1, 4)};
    maps_.push_back(
        &builder_.Add("data", {}, {{"shape", shape}, {"data_type", xir::kFloat32.name()}}));
    Append(Pointwise(*maps_[0], Between(1, 24)));
    if (OneIn(2)) std::swap(maps_[0], maps_[1]);
    for (int layers = Between(2, 9); layers > 0; --layers) {
      try {
        Append(RandomLayer(OneIn(4) ? *maps_[Between(0, static_cast<int>(maps_.size()) - 1)]
                                    : *maps_.back()));
      } catch (const Error&) {  // The window does not fit this map.
        ++layers;
      }
    }
    xir::Strings results = {maps_.back()->name(),
                            maps_[Between(0, static_cast<int>(maps_.size()) - 1)]->name()};
    if (OneIn(3)) results[0] = Dense(*maps_.back()).name();
    graph_.attrs.Set("return_ops", results);
    passes::Optimize(graph_);
    Array input(shape, xir::kFloat32);
    std::ranges::copy(Normal(input.elements(), 1), input.values<float>().begin());
    return {std::move(graph_), std::move(input)};
  }

 private:
  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool OneIn(int n) { return Between(1, n) == 1; }

  std::vector<float> Normal(int64_t count, double deviation) {
    std::normal_distribution<float> normal(0, static_cast<float>(deviation));
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return normal(random_); });
    return values;
  }

  xir::Op& Parameter(const xir::Shape& shape, double deviation) {
    return builder_.Floats(shape, Normal(xir::ElementCount(shape), deviation));
  }

  void Append(xir::Op& op) {
    if (op.output().elements() > kMaxElements) throw Error("too large");
    maps_.push_back(&op);
  }

  xir::Op& Activate(xir::Op& x) {
    constexpr std::array kCurves = {"swish", "gelu", "gelu-tanh", "mish", "sigmoid", "tanh"};
    switch (Between(0, 6)) {
      case 6:
        return builder_.Add(kCurves[random_() % kCurves.size()], {&x});
      case 0:
      case 1:
        return builder_.Add("relu", {&x});
      case 2:
        return builder_.Add("relu6", {&x});
      case 3:
        return builder_.Add("leaky-relu", {&x}, {{"alpha", OneIn(3) ? 0.2F : dpu::kLeakySlope}});
      default:
        return x;
    }
  }

  WindowAxis RandomAxis(bool dilates) {
    WindowAxis axis;
    axis.kernel = OneIn(8) ? Between(1, 18) : Between(1, 5);
    axis.stride = OneIn(12) ? Between(1, 10) : (OneIn(3) ? 2 : 1);
    axis.dilation = dilates && OneIn(5) ? Between(2, 4) : 1;
    axis.pad_before = Between(0, axis.span() - 1);
    axis.pad_after = OneIn(2) ? axis.span() - 1 - axis.pad_before : Between(0, axis.span() - 1);
    return axis;
  }

  xir::Op& Convolve(xir::Op& x, const std::string& type, const Window& window, int outputs,
                    int groups) {
    const bool depthwise = type.find("depthwise") != std::string::npos;
    const int inputs = x.shape()[3] / groups;
    if (x.output().elements() / groups * window.taps() * outputs > kMaxProducts)
      throw Error("too slow");
    const xir::Shape shape = {depthwise ? 1 : outputs, window.h.kernel, window.w.kernel,
                              depthwise ? groups : inputs};
    std::vector<xir::Op*> operands = {&x,
                                      &Parameter(shape, std::sqrt(2.0 / window.taps() / inputs))};
    if (!OneIn(4)) operands.push_back(&Parameter({outputs}, 0.3));
    xir::Attrs attrs = window.ToAttrs();
    attrs.Set("group", groups);
    return builder_.Add(type, operands, attrs);
  }

  xir::Op& Pointwise(xir::Op& x, int outputs) {
    return builder_.Add(
        "conv2d", {&x, &Parameter({outputs, 1, 1, x.shape()[3]}, std::sqrt(1.0 / x.shape()[3]))},
        Window().ToAttrs());
  }

  xir::Op& Dense(xir::Op& x) {
    const int inputs = static_cast<int>(x.output().elements() / x.shape()[0]);
    const int outputs = Between(1, inputs > 5000 ? 5 : 70);
    return Activate(builder_.Add(
        "matmul",
        {&builder_.Reshape(x, {x.shape()[0], inputs}),
         &Parameter({outputs, inputs}, std::sqrt(1.0 / inputs)), &Parameter({outputs}, 0.3)},
        {{"transpose_a", false}, {"transpose_b", true}}));
  }

  // Another map of the same size, or of that size but for one axis.
  xir::Op& Partner(xir::Op& x, int free_axis) {
    for (xir::Op* other : maps_) {
      xir::Shape shape = other->shape();
      if (free_axis >= 0) shape[free_axis] = x.shape()[free_axis];
      if (shape == x.shape() && OneIn(2)) return *other;
    }
    return Activate(Pointwise(x, free_axis == 3 ? Between(1, 20) : std::min(x.shape()[3], 600)));
  }

  xir::Op& RandomMove(xir::Op& x) {
    const xir::Shape& shape = x.shape();
    xir::Ints list;
    switch (Between(0, 3)) {
      case 0:
        for (const int extent : shape)
          list.push_back(list.empty() || OneIn(2) ? 0 : Between(0, extent - 1));
        return builder_.Add(
            "strided_slice", {&x},
            {{"begin", list},
             {"end", shape},
             {"strides", xir::Ints{1, Between(1, 3), Between(1, 3), Between(1, 2)}}});
      case 1:
        for (int end = 0; end < 8; ++end) list.push_back(end < 2 ? 0 : Between(0, 2));
        return builder_.Add(
            "pad", {&x},
            {{"paddings", list}, {"mode", std::string(OneIn(2) ? "CONSTANT" : "REFLECT")}});
      case 2:
        return builder_.Add("pixel-shuffle", {&x}, {{"scale", 2}, {"upscale", OneIn(2)}});
      default:
        for (int count = Between(1, 12); count > 0; --count)
          list.push_back(Between(0, shape[3] - 1));
        return builder_.Add("gather-channels", {&x}, {{"channels", list}});
    }
  }

  xir::Op& Norm(xir::Op& x) {
    const int groups = Between(1, 4);
    const int channels = groups * Between(2, 9);
    const bool in_groups = OneIn(2);
    xir::Attrs attrs = {{"epsilon", 1e-5F}};
    if (in_groups) attrs.Set("num_groups", groups);
    return Activate(builder_.Add(
        in_groups ? "group_norm" : "layer_norm",
        {&Pointwise(x, channels), &Parameter({channels}, 1), &Parameter({channels}, 0.3)}, attrs));
  }

  // Among the pixels of each row.
  xir::Op& Attention(xir::Op& x) {
    const xir::Shape shape = {x.shape()[0] * x.shape()[1], x.shape()[2], Between(1, 3),
                              Between(1, 20)};
    if (x.output().elements() / x.shape()[3] * shape[1] * shape[2] > kMaxElements)
      throw Error("too large");
    const auto heads = [&] {
      return &builder_.Transpose(builder_.Reshape(Pointwise(x, shape[2] * shape[3]), shape),
                                 {0, 2, 1, 3});
    };
    const auto product = [&](xir::Op* a, bool transposes_b) {
      return &builder_.Add("matmul", {a, heads()},
                           {{"transpose_a", false}, {"transpose_b", transposes_b}});
    };
    xir::Op* mixed =
        product(&builder_.Add("softmax", {product(heads(), true)}, {{"axis", 3}}), false);
    return builder_.Reshape(builder_.Transpose(*mixed, {0, 2, 1, 3}),
                            {x.shape()[0], x.shape()[1], shape[1], shape[2] * shape[3]});
  }

  xir::Op& RandomLayer(xir::Op& x) {
    const int channels = x.shape()[3];
    const std::string direction = OneIn(6) ? "transposed-" : "";
    switch (Between(0, 19)) {
      case 0:
      case 1:
      case 2:
      case 3: {
        const int groups = channels % 3 == 0 && OneIn(3) ? 3 : 1;
        const int outputs = groups * (OneIn(6) ? Between(50, 300) : Between(1, 40));
        return Activate(Convolve(x, direction + "conv2d", {RandomAxis(true), RandomAxis(true)},
                                 outputs, groups));
      }
      case 4:
      case 5:
        return Activate(Convolve(x, direction + "depthwise-conv2d",
                                 {RandomAxis(true), RandomAxis(true)}, channels, channels));
      case 6:
        return builder_.Add(OneIn(2) ? "maxpool2d" : "avgpool2d", {&x},
                            Window{RandomAxis(false), RandomAxis(false)}.ToAttrs());
      case 7:
        return builder_.Add(OneIn(3) ? "reduction_max" : "reduction_mean", {&x},
                            {{"axis", xir::Ints{Between(1, 2), 2}}, {"keep_dims", true}});
      case 8:
      case 9:
        return Activate(builder_.Add(OneIn(4) ? "mul" : "add", {&x, &Partner(x, -1)}));
      case 10: {
        const int axis = OneIn(4) ? Between(1, 2) : 3;
        return Pointwise(
            builder_.Add("concat", {&Partner(x, axis), &x, &Partner(x, axis)}, {{"axis", axis}}),
            Between(1, 20));
      }
      case 11: {
        const std::vector scale = {static_cast<float>(Between(1, 3)),
                                   static_cast<float>(Between(1, 3))};
        return builder_.Add("resize", {&x}, {{"mode", "NEAREST"}, {"scale", scale}});
      }
      case 12:
        return builder_.Add(OneIn(2) ? "hard-swish" : (OneIn(2) ? "hard-sigmoid" : "tanh"), {&x});
      case 13: {
        xir::Op& scaled = builder_.Add("mul", {&x, &Parameter({OneIn(3) ? 1 : channels}, 1)});
        return Pointwise(Activate(builder_.Add(OneIn(2) ? "add" : "sub",
                                               {&scaled, &Parameter({channels}, 0.5)})),
                         Between(1, 20));
      }
      case 14: {
        xir::Op& mean =
            builder_.Add("reduction_mean", {&x}, {{"axis", xir::Ints{1, 2}}, {"keep_dims", true}});
        if (channels > 600) throw Error("too slow");
        return builder_.Add("mul",
                            {&x, &builder_.Add("hard-sigmoid", {&Pointwise(mean, channels)})});
      }
      case 15:
        return builder_.Add("parametric-relu", {&x, &Parameter({channels}, 0.3)});
      case 16:
        return builder_.Add("resize", {&x},
                            {{"mode", "BILINEAR"},
                             {"scale", std::vector(2, OneIn(3) ? 4.0F : 2.0F)},
                             {"half_pixel_centers", true}});
      case 17:
      case 18:
        return Pointwise(RandomMove(x), Between(1, 20));
      default:
        if (OneIn(2)) return Pointwise(OneIn(2) ? Attention(x) : Norm(x), Between(1, 20));
        return Activate(Pointwise(x, Between(1, 70)));
    }
  }

  std::mt19937 random_;
  xir::Graph graph_;
  Builder builder_;
  std::vector<xir::Op*> maps_;
};

}  // namespace

RandomNetwork MakeRandomNetwork(uint32_t seed) {
  while (true) {
    try {
      return Generator(seed).Make();
    } catch (const Error& error) {
      if (std::string_view(error.what()) != "too large") throw;
      seed += 1'000'003;
    }
  }
}

xir::Graph Quantized(const RandomNetwork& network, int spread, uint32_t seed) {
  quantizer::Calibrator calibrator(network.graph);
  calibrator.Observe(std::vector<ArrayView>{network.input});
  quantizer::QuantInfo info = calibrator.Finish();
  std::mt19937 random(seed);
  for (quantizer::Positions* positions : {&info.activations, &info.parameters}) {
    for (auto& entry : *positions)
      entry.second += static_cast<int>(random() % (2 * spread + 1)) - spread;
  }
  return quantizer::Quantize(network.graph, info);
}

std::vector<std::string> OutputsOf(const xir::Graph& graph, const Array& input,
                                   const std::string& backend, bool plain_kernels, int threads) {
  std::vector<std::string> outputs;
  for (Array& output :
       Session(graph, {backend, threads, plain_kernels}).Run(std::vector<ArrayView>{input}))
    outputs.push_back(std::move(output.data));
  return outputs;
}

}  // namespace dpuforge::test
