// Every kernel set that this processor runs must give the plain kernels' bytes, on seeded random
// operators with odd sizes and extreme operands. Usage: kernel_properties SEEDS
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>

#include "op_registry/builder.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/quantize_values.h"
#include "op_registry/numeric/shares.h"
#include "op_registry/ops/exponential.h"
#include "op_registry/window.h"
#include "runtime/host/host_runner.h"
#include "tests/support/random_ramps.h"

namespace dpuforge {
namespace {

using dpu::Activation;

// A few operators on constants. Its result is the last of them.
class Case {
 public:
  explicit Case(uint32_t seed) : random_(seed), extreme_(seed % 4 == 0) {}

  [[nodiscard]] const xir::Graph& graph() const { return graph_; }

  void Convolution() { Convolve(Map(), false); }
  void FloatConvolution() { Convolve(Map(true), true); }
  void Pool() { Pool(Map()); }
  void Eltwise() { Combine(Map()); }
  void Table() { Tabulated(Map()); }
  void Ramps() { test::AddRandomRamps(builder_, Map(), random_); }

  // As in a network, so that inputs are known not to be negative, and tails are fused.
  void Chain() {
    xir::Op* x = &Rectified(Map());
    x = &Convolve(Between(0, 3) == 0 ? Pool(*x) : *x, false);
    if (Between(0, 2) == 0) x = &test::AddRandomRamps(builder_, *x, random_);
    for (int stage = Between(0, 3); stage > 0; --stage)
      x = Between(0, 1) == 0 ? &Combine(*x) : &Tabulated(*x);
  }

  // The longest sum that the kernels take, and one that is longer.
  void DeepConvolution() {
    xir::Op& given = Values({1, 1, Between(1, 7), (1 << 15) + OneOf({-1, 0, 0, 1})}, 4);
    xir::Op& x = Between(0, 1) == 0 ? given : Rectified(given);
    xir::Attrs attrs = Window().ToAttrs();
    SetActivation(attrs, OneOf({Activation::kNone, Activation::kLeakyRelu}));
    Fixed("conv2d-fix", {&x, &Values({3, 1, 1, x.shape()[3]}, 16), &Values({3}, 1)}, attrs, 4);
  }

  // Shapes that Winograd's kernel takes. Extreme weights reach its largest sum at 228 channels.
  void ThreeByThree() {
    const bool deep = Between(0, extreme_ ? 1 : 9) == 0;
    const int channels = deep ? Between(227, 230) : OneOf({16, 32, 64, Between(17, 70)});
    const int width = deep ? 16 : OneOf({Between(11, 20), Between(21, 160)});
    xir::Op& given = Values({OneOf({1, 1, 2}), Between(13, 18), width, channels}, 4);
    xir::Op& x = Between(0, 2) == 0 ? Rectified(given) : given;
    const int outputs = deep ? 32 : OneOf({16, 32, Between(17, 70)});
    const auto axis = [&] { return WindowAxis{3, 1, 1, Between(0, 2), Between(0, 2)}; };
    xir::Attrs attrs = Window{axis(), axis()}.ToAttrs();
    SetActivation(attrs, OneOf({Activation::kNone, Activation::kRelu6, Activation::kLeakyRelu}));
    xir::Op& weights = Values({outputs, 3, 3, channels}, deep ? 16 : Between(7, 13));
    xir::Op& y = Fixed("conv2d-fix", {&x, &weights, &Values({outputs}, 5)}, attrs, 4);
    if (Between(0, 2) == 0) Combine(y);
  }

  // Weights that allow sums in 16 bits, with a few large ones, and the inputs that are worst for
  // them: each is an extreme, and all the products of a pixel have one sign.
  void WorstShortSums() {
    const int channels = OneOf({8, 64, Between(4, 300)});
    const int outputs = Between(1, 40);
    const int pixels = Between(2, 15);
    const int size = OneOf({8, 16, 17, 26, 32, 43});
    std::vector<int> signs(channels, OneOf({-1, 1}));
    if (Between(0, 1) == 0) std::ranges::generate(signs, [&] { return OneOf({-1, 1}); });
    std::vector<int8_t> values(pixels * channels);
    for (int i = 0; int8_t& value : values) {
      value = (signs[i % channels] > 0) == (i / channels % 2 == 0) ? INT8_MAX : INT8_MIN;
      ++i;
    }
    xir::Op& given = Constant({1, 1, pixels, channels}, values, 4);
    values.resize(outputs * channels);
    for (int i = 0; int8_t& weight : values) {
      const int magnitude = Between(0, 400) == 0 ? Between(100, 127) : size - Between(0, 1);
      weight = static_cast<int8_t>(signs[i++ % channels] * magnitude);
    }
    const int shift = std::bit_width(static_cast<unsigned>(channels * size));
    Fixed("conv2d-fix",
          {Between(0, 2) == 0 ? &Rectified(given) : &given,
           &Constant({outputs, 1, 1, channels}, values, shift)},
          Window().ToAttrs(), 4);
  }

  void Product() {
    const bool tall = Between(0, 29) == 0;  // It has several bands.
    const int samples = OneOf({1, 1, 2});
    const int heads = tall ? 1 : Between(1, 3);
    const int rows = tall ? Between(1020, 1100) : Between(1, 40);
    const int columns = OneOf({Between(1, 20), 64, Between(21, 100)});
    const int depth = OneOf({Between(1, 20), 64, Between(21, tall ? 30 : 200)});
    const bool transposes = Between(0, 1) == 0;
    xir::Op& a = Values(transposes ? xir::Shape{samples, rows, heads * depth}
                                   : xir::Shape{samples, heads, rows, depth},
                        4);
    xir::Op& b = Values(transposes ? xir::Shape{samples, columns, heads * depth}
                                   : xir::Shape{samples, depth, heads * columns},
                        extreme_ ? Between(10, 17) : Between(-1, 11));
    Fixed("head-matmul-fix", {Between(0, 1) == 0 ? &a : &Rectified(a), &b},
          {{"heads", heads}, {"transpose_b", transposes}}, 4);
  }

  void Softmax() {
    const int heads = Between(1, 3);
    const int length = Between(0, 39) == 0 ? kMaxShares : OneOf({Between(1, 70), 64, 197, 1000});
    const int rows = length == kMaxShares ? 1 : Between(1, 20);
    const int position = OneOf({7, Between(0, 12), Between(0, kMaxSharePosition)});
    xir::Attrs attrs = {{"axis", 3}, {"position", position}};
    if (Between(0, 1) == 0) attrs.Set("scales", Floats(heads, 0.1F, 3));
    Fixed("attention-softmax-fix", {&Values({OneOf({1, 2}), heads, rows, length}, Between(0, 8))},
          attrs, position);
  }

  // The widest pixels reach the largest sums that the kernels take.
  void Normalization() {
    const bool wide = Between(0, 19) == 0;
    xir::Op& x = wide ? Values({1, 2, 5, kernels::kMaxSummedChannels + Between(0, 1)}, 4) : Map();
    const int channels = x.shape()[3];
    const float gain = OneOf({1.0F, 3.0F, 1e7F});
    xir::Attrs attrs = {{"epsilon", OneOf({1e-5F, 1e-5F, 1e-12F, 0.1F})},
                        {"scales", Floats(channels, extreme_ ? 1.98F : 0.05F, 1.9999F)},
                        {"gains", Floats(channels, -gain, gain)},
                        {"offsets", Floats(channels, -2, 2)}};
    // Then many results are ties.
    if (Between(0, 4) == 0) {
      attrs.Set("gains", Floats(channels, 0, 0));
      attrs.Set("offsets", std::vector(channels, static_cast<float>(Between(-9, 9)) / 32));
    }
    SetActivation(attrs, OneOf({Activation::kNone, Activation::kRelu}));
    const bool in_groups = Between(0, 1) == 0;
    if (in_groups) attrs.Set("num_groups", std::gcd(channels, OneOf({1, 4, 24, channels})));
    Fixed(in_groups ? "group-norm-fix" : "layer-norm-fix", {&x}, attrs, 4);
  }

 private:
  std::vector<float> Floats(int count, float low, float high) {
    std::vector<float> values(count);
    for (float& value : values) value = low + (high - low) * Between(0, 9999) / 9999;
    return values;
  }

  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  template <class T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  xir::Op& Fixed(std::string_view type, const std::vector<xir::Op*>& operands,
                 const xir::Attrs& attrs, int position) {
    return builder_.AddFixed(type, operands, attrs, position);
  }

  // Floats are small whole numbers, whose sums are exact in any order.
  xir::Op& Values(const xir::Shape& shape, int position, bool floats = false) {
    std::vector<int8_t> values(xir::ElementCount(shape), OneOf<int8_t>({-128, -128, 127}));
    const int spread = floats ? 7 : OneOf({127, 127, 40, 9});
    if (!extreme_ || floats)
      std::ranges::generate(values, [&] { return Between(-spread - 1, spread); });
    if (floats) return builder_.Floats(shape, {values.begin(), values.end()});
    return Constant(shape, values, position);
  }

  xir::Op& Constant(const xir::Shape& shape, const std::vector<int8_t>& values, int position) {
    xir::Op& op = builder_.Constant(shape, xir::kFixed8, xir::Bytes::Of(values));
    op.output().attrs = FixAttrs(position);
    return op;
  }

  xir::Op& Rectified(xir::Op& x) {
    return Fixed("eltwise-fix", {&x}, {{"type", "ADD"}, {"nonlinear", "RELU"}}, 4);
  }

  xir::Op& Map(bool floats = false) {
    const int channels = OneOf({1, 3, 4, 16, 24, 64, 72, Between(1, 40), Between(41, 150)});
    const int side = channels < 5 ? 70 : channels < 30 ? 24 : 11;
    return Values({OneOf({1, 1, 1, 2}), Between(1, side), Between(1, side), channels}, 4, floats);
  }

  WindowAxis Axis(int input, bool transposed, bool dilates) {
    WindowAxis axis = {OneOf({1, 2, 3, 3, 3, 5, 7}), OneOf({1, 1, 1, 2, 2, 3}),
                       dilates ? OneOf({1, 1, 1, 2, 3}) : 1};
    if (transposed) {
      const int whole = (input - 1) * axis.stride + axis.span();
      axis.pad_before = Between(0, std::min(whole - 1, axis.span()));
      axis.pad_after = Between(-1, std::min(whole - 1 - axis.pad_before, 2));
    } else {
      axis.pad_before = OneOf({0, axis.span() / 2, Between(0, axis.span())});
      axis.pad_after = std::max(Between(0, axis.pad_before), axis.span() - input - axis.pad_before);
    }
    return axis;
  }

  xir::Op& Convolve(xir::Op& x, bool floats) {
    const int channels = x.shape()[3];
    const bool transposed = Between(0, 4) == 0;
    const bool depthwise = Between(0, 2) == 0;
    Window window = {Axis(x.shape()[1], transposed, true), Axis(x.shape()[2], transposed, true)};
    if (Between(0, 3) == 0) window = {};
    const int groups = depthwise ? channels : std::gcd(channels, OneOf({1, 1, 1, 2, 12}));
    const int each = depthwise
                         ? OneOf({1, 1, 1, 1, 3})
                         : (OneOf({Between(1, 20), 32, Between(21, 140)}) + groups - 1) / groups;
    const int outputs = each * groups;
    const xir::Shape kernel = {depthwise ? each : outputs, window.h.kernel, window.w.kernel,
                               depthwise ? channels : channels / groups};
    const int shift = extreme_ ? Between(0, 17) : Between(0, 11);
    std::vector<xir::Op*> operands = {
        &x, &Values(kernel, floats ? 0 : shift + 4 - PositionOf(x), floats)};
    if (Between(0, 4) > 0)
      operands.push_back(&Values(
          {outputs}, shift + 5 - OneOf({0, Between(-2, shift + 1), Between(0, 20)}), floats));
    xir::Attrs attrs = window.ToAttrs();
    attrs.Set("group", groups);
    const std::string type =
        fmt::format("{}{}conv2d", transposed ? "transposed-" : "", depthwise ? "depthwise-" : "");
    if (floats) return builder_.Add(type, operands, attrs);
    SetActivation(attrs, OneOf({Activation::kNone, Activation::kRelu, Activation::kRelu6,
                                Activation::kLeakyRelu}));
    return Fixed(type + "-fix", operands, attrs, 4);
  }

  xir::Op& Pool(xir::Op& x) {
    Window window = {Axis(x.shape()[1], false, false), Axis(x.shape()[2], false, false)};
    if (Between(0, 4) == 0) window = {{.kernel = x.shape()[1]}, {.kernel = x.shape()[2]}};
    xir::Attrs attrs = window.ToAttrs();
    attrs.Set("type", OneOf<std::string>({"MAX", "AVG"}));
    return Fixed("pool-fix", {&x}, attrs, OneOf({4, 4, Between(-6, 14)}));
  }

  xir::Op& Combine(xir::Op& x) {
    xir::Shape shape = x.shape();
    for (int& extent : shape) extent = Between(0, 7) == 0 ? 1 : extent;
    std::vector<xir::Op*> operands = {&x, &Values(shape, OneOf({Between(2, 6), Between(-8, 16)}))};
    if (Between(0, 1) == 0) std::swap(operands[0], operands[1]);
    xir::Attrs attrs = {{"type", OneOf<std::string>({"ADD", "MUL"})},
                        {"nonlinear", OneOf<std::string>({"NONE", "RELU"})}};
    return Fixed("eltwise-fix", operands, attrs, OneOf({Between(1, 5), Between(-12, 16)}));
  }

  xir::Op& Tabulated(xir::Op& x) {
    const auto any = [&](xir::Op& input) -> xir::Op& {
      return builder_.Add(OneOf({"sigmoid", "swish", "gelu", "relu", "neg", "hard-swish"}),
                          {&input});
    };
    xir::Op* y = &builder_.Add("fix2float", {&x}, FixAttrs(PositionOf(x)));
    if (Between(0, 3) == 0) y = &builder_.Transpose(*y, {0, 3, 1, 2});
    y = Between(0, 1) == 0 ? &any(*y) : &builder_.Add("mul", {y, &any(*y)});
    if (Between(0, 1) == 0) y = &builder_.Add("sub", {&builder_.Floats({1}, {0.3F}), y});
    const int position = Between(3, 7);
    return Fixed("float2fix", {y}, FixAttrs(position), position);
  }

  std::mt19937 random_;
  bool extreme_;
  xir::Graph graph_;
  Builder builder_ = {graph_, Origin{"case"}};
};

// `tuned` becomes whether one tuned kernel made the result.
std::string ResultOf(const xir::Graph& graph, const kernels::KernelSet* set, ThreadPool& pool,
                     bool& tuned) {
  std::vector<const xir::Op*> ops;
  for (const xir::Op& op : graph) ops.push_back(&op);
  std::vector<runtime::Step> steps;
  for (const runtime::FusedOp& op : runtime::FuseOps(ops, {}, set)) {
    steps.push_back(runtime::HostStep(op, pool));
    tuned = op.kernel != nullptr;
  }
  runtime::Executor executor(std::move(steps), {}, {ops.back()});
  return {static_cast<const char*>(executor.Run({})[0]),
          static_cast<size_t>(ops.back()->output().bytes())};
}

void CompareSets(const char* name, void (Case::*build)(), int seeds) {
  std::array<ThreadPool, 3> pools = {ThreadPool(1), ThreadPool(2), ThreadPool(3)};
  std::map<std::string, int> counts;
  for (int seed = 0; seed < seeds; ++seed) {
    WithContext(fmt::format("{}, seed {}", name, seed), [&] {
      Case made(seed);
      (made.*build)();
      bool tuned = false;
      const std::string expected = ResultOf(made.graph(), nullptr, pools[0], tuned);
      for (const auto* const* set = kernels::AvailableSets(); *set != nullptr; ++set) {
        if (ResultOf(made.graph(), *set, pools[seed % 3], tuned) != expected)
          throw Error("the {} kernels differ from the plain ones", (*set)->name);
        counts[(*set)->name] += tuned ? 1 : 0;
      }
    });
  }
  for (const auto& [set, count] : counts) {
    fmt::print("{}: {} of {} cases ran on {}\n", name, count, seeds, set);
    if (count < seeds / 2) throw Error("too few cases reach the tuned kernels");
  }
}

// The loops that the plain kernels share, against the arithmetic's own definitions.
void CompareSharedLoops() {
  std::vector<int8_t> all(256);
  std::iota(all.begin(), all.end(), 0);
  std::vector<int8_t> out(all.size());
  for (int shift = -20; shift <= 20; ++shift) {
    RescaleValues(all.data(), std::ssize(all), shift, out.data());
    if (!std::ranges::equal(out, all, {}, {}, [&](int8_t q) { return dpu::Requantize(q, shift); }))
      throw Error("rescaling by {} differs", shift);
  }
  for (const int position : {-kMaxPosition, -3, 0, 7, kMaxPosition}) {
    std::vector<float> values = {INFINITY, -INFINITY, 3e38F, -3e38F, 1e-45F, -1e-45F};
    for (int halves = -300; halves <= 300; ++halves) {
      const float tie = std::ldexp(static_cast<float>(halves), -position - 1);
      values.insert(values.end(),
                    {std::nextafter(tie, -INFINITY), tie, std::nextafter(tie, INFINITY)});
    }
    out.resize(values.size());
    QuantizeValues(values, position, out.data(), "ties");
    if (!std::ranges::equal(out, values, {}, {},
                            [&](float x) { return dpu::Quantize(x, std::ldexp(1.0, position)); }))
      throw Error("quantizing at position {} differs", position);
  }
  for (int i = -104000; i < 88700; i += 7) {
    const float x = static_cast<float>(i) / 1000;
    const double exact = std::exp(double{x});
    if (std::abs(ops::Exp(x) - exact) > 1.3e-7 * exact + 1.5e-45)
      throw Error("exp({}) is {}", x, ops::Exp(x));
  }
  if (ops::Exp(0) != 1 || ops::Exp(-INFINITY) != 0 || !std::isinf(ops::Exp(88.8F)) ||
      !std::isnan(ops::Exp(NAN)))
    throw Error("exp is wrong at a special value");
}

}  // namespace
}  // namespace dpuforge

int main(int argc, char** argv) try {  // NOLINT(bugprone-exception-escape)
  using dpuforge::Case;
  const int seeds = std::stoi(argc > 1 ? argv[1] : "100");
  dpuforge::CompareSharedLoops();
  dpuforge::CompareSets("convolution", &Case::Convolution, seeds);
  dpuforge::CompareSets("float convolution", &Case::FloatConvolution, seeds / 3);
  dpuforge::CompareSets("deep convolution", &Case::DeepConvolution, seeds / 10);
  dpuforge::CompareSets("3x3 convolution", &Case::ThreeByThree, seeds / 10);
  dpuforge::CompareSets("short sums", &Case::WorstShortSums, seeds / 3);
  dpuforge::CompareSets("pool", &Case::Pool, seeds);
  dpuforge::CompareSets("sum or product", &Case::Eltwise, seeds);
  dpuforge::CompareSets("table", &Case::Table, seeds / 3);
  dpuforge::CompareSets("ramps", &Case::Ramps, seeds / 2);
  dpuforge::CompareSets("product of activations", &Case::Product, seeds / 3);
  dpuforge::CompareSets("softmax", &Case::Softmax, seeds / 5);
  dpuforge::CompareSets("normalisation", &Case::Normalization, seeds / 3);
  dpuforge::CompareSets("chain", &Case::Chain, seeds);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
