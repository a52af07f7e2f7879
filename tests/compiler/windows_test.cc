// Convolutions of the shapes that the compiler folds, parcels out or shares between its engines.
#include <bit>
#include <random>

#include "compiler/compiler.h"
#include "op_registry/builder.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/window.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace dpuforge::compiler {
namespace {

constexpr int kPosition = 4;

struct Shape {
  int inputs;
  int outputs;
  Window window;  // With the extents of the input.
  int groups = 1;
  bool depthwise = false;
  int batch = 1;
  bool linear = false;    // It never has a ReLU.
  bool in_block = false;  // Between two pointwise layers.
};

class Dice {
 public:
  explicit Dice(uint32_t seed) : random_(seed) {}

  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  int OneOf(std::initializer_list<int> values) { return values.begin()[random_() % values.size()]; }
  bool OneIn(int n) { return Between(1, n) == 1; }

  // Mostly padded to keep its size, as networks have it.
  WindowAxis Axis(int input, int kernel, int stride = 1, int dilation = 1) {
    const int reach = (kernel - 1) * dilation;
    const int before = OneIn(4) ? Between(0, reach) : (reach - stride + 2) / 2;
    const int after = OneIn(4) ? Between(0, reach) : (reach - stride + 2) / 2;
    return {kernel, stride, dilation, std::max(before, 0), std::max(after, 0), input};
  }
  Window Square(int low, int high, int kernel, int stride = 1, int dilation = 1) {
    const auto extent = [&] { return RoundUp(Between(low, high), OneOf({1, 4, 8})); };
    return {Axis(extent(), kernel, stride, dilation), Axis(extent(), kernel, stride, dilation)};
  }

 private:
  std::mt19937 random_;
};

xir::Op& Convolve(Builder& builder, xir::Op& x, const Shape& shape, Dice& dice) {
  const auto constant = [&](const xir::Shape& extents, int position) {
    std::vector<int8_t> values(xir::ElementCount(extents));
    std::ranges::generate(values, [&] { return dice.Between(-128, 127); });
    xir::Op& op = builder.Constant(extents, xir::kFixed8, xir::Bytes::Of(values));
    op.output().attrs = FixAttrs(position);
    return &op;
  };
  const Window& window = shape.window;
  const int depth = shape.inputs / shape.groups;
  const int terms = window.taps() * (shape.depthwise ? 1 : depth) /
                    (window.transposed ? window.h.stride * window.w.stride : 1);
  xir::Attrs attrs = window.ToAttrs();
  attrs.Set("group", shape.groups);
  attrs.Set("nonlinear", std::string(!shape.linear && dice.OneIn(3) ? "RELU" : "NONE"));
  const int kernels = shape.depthwise ? shape.outputs / shape.inputs : shape.outputs;
  return builder.AddFixed(fmt::format("{}{}conv2d-fix", window.transposed ? "transposed-" : "",
                                      shape.depthwise ? "depthwise-" : ""),
                          {&x,
                           constant({kernels, window.h.kernel, window.w.kernel, depth},
                                    6 + static_cast<int>(std::bit_width<unsigned>(terms)) / 2),
                           constant({shape.outputs}, 6)},
                          attrs, kPosition);
}

// `make` adds the layers, and returns the results.
template <class Make>
test::RandomNetwork Network(const xir::Shape& extents, Dice& dice, const Make& make) {
  xir::Graph graph;
  Builder builder(graph, Origin{"net"});
  xir::Op& data =
      builder.Add("data", {}, {{"shape", extents}, {"data_type", xir::kFloat32.name()}});
  xir::Strings results;
  for (xir::Op* result :
       make(builder, builder.AddFixed("float2fix", {&data}, FixAttrs(kPosition), kPosition)))
    results.push_back(builder.Add("fix2float", {result}, FixAttrs(kPosition)).name());
  graph.attrs.Set("return_ops", results);
  Array input(extents, xir::kFloat32);
  std::ranges::generate(input.values<float>(),
                        [&] { return static_cast<float>(dice.Between(-128, 127)) / 16; });
  return {std::move(graph), std::move(input)};
}

test::RandomNetwork Network(const Shape& shape, Dice& dice) {
  const xir::Shape extents = {shape.batch, shape.window.h.input, shape.window.w.input,
                              shape.in_block ? 16 : shape.inputs};
  return Network(extents, dice, [&](Builder& builder, xir::Op& input) {
    xir::Op* x = shape.in_block ? &Convolve(builder, input, {16, shape.inputs, {}}, dice) : &input;
    x = &Convolve(builder, *x, shape, dice);
    if (shape.in_block && dice.OneIn(2)) x = &Convolve(builder, *x, {shape.outputs, 16, {}}, dice);
    return std::vector{x};
  });
}

// On a B4096, whose program must give the host's bytes.
double CyclesIfExact(const test::RandomNetwork& network) {
  const Result result = Compile(network.graph, dpu::FindTarget("B4096"));
  EXPECT_TRUE(test::OutputsOf(result.graph, network.input, "sim") ==
              test::OutputsOf(network.graph, network.input, "host"));
  return result.report.dpu_subgraphs.at(0).estimate.cycles;
}

Window SamePadded(int input, int kernel) {
  const WindowAxis axis = {kernel, 1, 1, kernel / 2, kernel / 2, input};
  return {axis, axis};
}

struct Family {
  const char* name;
  Shape (*make)(Dice&);
  const char* expected;  // In the dump of the segments or the layers, for some of its members.
};

constexpr std::array<Family, 10> kFamilies = {{
    {"Tokens",
     [](Dice& d) {
       const int channels = d.OneOf({5, 32, 72});
       const bool depthwise = d.OneIn(4);
       return Shape{.inputs = channels,
                    .outputs = depthwise ? channels : d.OneOf({7, 48}),
                    .window = {{}, {.input = d.Between(16, 400)}},
                    .depthwise = depthwise,
                    .in_block = d.OneIn(2)};
     },
     "output: 8x"},
    {"FewChannels",
     [](Dice& d) {
       return Shape{d.OneOf({1, 2, 3, 4, 8, 16, 24}), d.OneOf({1, 3, 6, 8, 16, 24}),
                    d.Square(9, 70, d.OneOf({1, 2, 3, 3, 5, 7}), d.OneOf({1, 1, 2, 3}))};
     },
     "kernel 4 with pad"},
    {"Dilated",
     [](Dice& d) {
       const int channels = d.OneOf({3, 8, 16, 16, 40, 64, 200});
       const bool depthwise = d.OneIn(3);
       return Shape{.inputs = channels,
                    .outputs = depthwise || d.OneIn(2) ? channels : d.OneOf({5, 32}),
                    .window = d.Square(5, channels > 16 ? 30 : 80, d.OneOf({2, 3, 3, 5}),
                                       d.OneOf({1, 1, 1, 2}), d.Between(2, 14)),
                    .depthwise = depthwise};
     },
     "parcels"},
    {"Patches",
     [](Dice& d) {
       const int kernel = d.OneOf({5, 8, 14, 16, 20, 32});
       const int stride = d.OneIn(3) ? d.Between(5, kernel + 2) : kernel;
       return Shape{d.OneOf({1, 3, 8}), d.OneOf({8, 40}),
                    d.Square(2 * kernel, 5 * kernel, kernel, stride)};
     },
     "ELEW"},
    {"LargeKernels",
     [](Dice& d) {
       Window window = d.Square(8, 36, d.Between(17, 31), d.OneOf({1, 1, 2, 3}));
       if (d.OneIn(4)) window.h = d.Axis(window.h.input, 3);
       if (d.OneIn(4)) window.w = d.Axis(window.w.input, 3);
       if (d.OneIn(4)) return Shape{20, 20, window, 1, true};
       const int groups = d.OneOf({1, 1, 2});
       return Shape{.inputs = groups * d.OneOf({1, 3, 4}),
                    .outputs = groups * d.OneOf({2, 9}),
                    .window = window,
                    .groups = groups,
                    .batch = d.OneOf({1, 1, 2})};
     },
     "ELEW"},
    {"Transposed",
     [](Dice& d) {
       const int stride = d.OneOf({2, 3, 4, 8, 12, 16});
       Window window =
           d.Square(2, 9, d.OneOf({stride, 2 * stride, stride + 1, stride - 1}), stride);
       window.transposed = true;
       if (d.OneIn(4)) return Shape{21, 21, window, 1, true};
       return Shape{d.OneOf({3, 21, 32}), d.OneOf({1, 3, 16, 21}), window};
     },
     "kernel 2 with pad"},
    {"LongRows",
     [](Dice& d) {
       const int channels = d.OneOf({1, 2, 12, 32, 48});
       const bool depthwise = d.OneIn(4);
       const int kernel = d.OneOf({3, 5, 9, 16, 40});
       const bool dilated = kernel <= 5 && d.OneIn(2);
       const WindowAxis along =
           d.Axis(d.Between(300, 1500), kernel, dilated ? 1 : d.OneOf({1, 2, 8}),
                  dilated ? d.OneOf({4, 16, 50, 128}) : 1);
       const WindowAxis down = d.OneIn(4) ? d.Axis(d.Between(2, 4), 3) : WindowAxis();
       Window window = {along.dilation > 64 ? WindowAxis() : down, along};
       if (window.h.kernel == 1 && along.dilation <= 64 && d.OneIn(3))
         std::swap(window.h, window.w);
       window.transposed = kernel <= 16 && !dilated && along.stride < 8 && d.OneIn(4);
       return Shape{.inputs = channels,
                    .outputs = depthwise ? channels : d.OneOf({4, 32}),
                    .window = window,
                    .depthwise = depthwise,
                    .batch = d.OneOf({1, 1, 1, 3})};
     },
     "parcels"},
    {"Grouped",
     [](Dice& d) {
       const int groups = d.OneOf({3, 4, 8, 9, 12});
       const int channels = groups * d.OneOf({2, 4, 8, 16, 24});
       return Shape{.inputs = channels,
                    .outputs = channels,
                    .window = d.Square(4, 20, d.OneOf({1, 3, 3}), d.OneOf({1, 1, 2})),
                    .groups = groups,
                    .in_block = d.OneIn(2)};
     },
     "planes"},
    {"SharedDepthwise",
     [](Dice& d) {
       const int channels = d.OneOf({24, 48, 72, 96, 144});
       return Shape{.inputs = channels,
                    .outputs = channels,
                    .window = d.Square(12, 60, d.OneOf({3, 3, 5}), d.OneOf({1, 1, 2})),
                    .depthwise = true,
                    .in_block = true};
     },
     "planes"},
    {"ThinDepthwise",
     [](Dice& d) {
       const int channels = d.Between(1, 8);
       return Shape{.inputs = channels,
                    .outputs = channels * d.OneOf({1, 1, 2}),
                    .window = d.Square(16, 70, d.OneOf({1, 3, 5}), d.OneOf({1, 2})),
                    .depthwise = true};
     },
     "CONV for depthwise"},
}};

class Windows : public testing::TestWithParam<Family> {};

TEST_P(Windows, RunOnTheDpuAndEqualTheHost) {
  constexpr std::array kTargets = {"B4096", "B512", "B4096", "B1600", "B4096", "B2304", "B3136"};
  std::string dumps;
  for (int seed = 0; seed < test::Setting("DPUFORGE_RANDOM_GRAPHS", 400) / 25; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    std::optional<test::RandomNetwork> network;
    while (!network) {
      try {
        network = Network(GetParam().make(dice), dice);
      } catch (const Error&) {  // The kernel does not fit its map.
        continue;
      }
    }
    const dpu::Target target = dpu::FindTarget(kTargets[seed % kTargets.size()]);
    const bool in_segments = std::string_view(GetParam().expected) == "planes";
    const Options options = {.serial = seed % 8 == 7, .dump = in_segments ? "segments" : "layers"};
    Result result;
    ASSERT_NO_THROW(result = Compile(network->graph, target, options));
    for (const CpuPlacement& op : result.report.cpu_ops) ADD_FAILURE() << op.reason;
    EXPECT_TRUE(test::OutputsOf(result.graph, network->input, "sim") ==
                test::OutputsOf(network->graph, network->input, "host"))
        << result.report.dump;
    dumps += result.report.dump;
  }
  EXPECT_NE(dumps.find(GetParam().expected), std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(Families, Windows, testing::ValuesIn(kFamilies),
                         [](const auto& info) { return info.param.name; });

// The bound is the largest of the products over CONV's peak, the input and the weights over the
// load port, and the output over the save port.
TEST(Windows, TakeLittleMoreThanTheirBounds) {
  const auto square = [](int input, int kernel, int stride, int dilation, int pad) {
    const WindowAxis axis = {kernel, stride, dilation, pad, pad, input};
    return Window{axis, axis};
  };
  const struct {
    const char* name;
    Shape shape;
  } cases[] = {
      {"a dilated layer with more weights than the banks hold",
       {480, 256, square(32, 3, 1, 12, 12)}},
      {"a dilated layer of one word", {16, 16, square(128, 3, 1, 4, 4)}},
      {"a prime number of tokens", {768, 768, {{}, {.input = 197}}}},
      {"patches", {3, 192, square(224, 16, 16, 1, 0)}},
      {"a kernel above 16", {16, 32, square(64, 21, 1, 1, 10)}},
      {"one channel", {1, 8, square(256, 3, 1, 1, 1)}},
      {"groups of four channels", {128, 128, square(56, 3, 1, 1, 1), 32}},
      {"one long row", {64, 64, {{}, {3, 1, 1, 1, 1, 4096}}}},
      {"a row with a long dilation", {64, 64, {{}, {3, 1, 128, 256, 0, 4000}}}},
  };
  for (const auto& [name, shape] : cases) {
    Dice dice(0);
    const auto [h, w, transposed] = shape.window;
    const auto outputs = [](const WindowAxis& a) {
      return (a.input + a.pad_before + a.pad_after - a.span()) / a.stride + 1;
    };
    const double pixels = outputs(h) * outputs(w);
    const double weights = 1.0 * shape.window.taps() * shape.inputs / shape.groups * shape.outputs;
    const double bound = std::max({pixels * weights / 2048, pixels * shape.outputs / 16,
                                   (h.input * w.input * shape.inputs + weights) / 16});
    const Report report = Compile(Network(shape, dice).graph, dpu::FindTarget("B4096")).report;
    ASSERT_EQ(report.dpu_subgraphs.size(), 1) << name;
    EXPECT_LE(report.dpu_subgraphs[0].estimate.cycles, 2.5 * bound) << name;
  }
}

// Each would take 40 * 5 * 9 * 4 cycles of CONV by itself.
TEST(Siblings, FillOneWordTogether) {
  Dice dice(0);
  const auto heads = [&](Builder& builder, xir::Op& x) {
    std::vector<xir::Op*> results;
    for (const int outputs : {4, 1, 10}) {
      const Shape head = {
          .inputs = 64, .outputs = outputs, .window = SamePadded(40, 3), .linear = true};
      results.push_back(&Convolve(builder, x, head, dice));
    }
    return results;
  };
  EXPECT_LT(CyclesIfExact(Network({1, 40, 40, 64}, dice, heads)), 2 * 7200);
}

// A whole band for the last two rows would make that 4 * 26 * 9 * 8 * 8 cycles.
TEST(Tails, FillTheIdleBanks) {
  Dice dice(0);
  EXPECT_LT(CyclesIfExact(Network({128, 128, SamePadded(26, 3)}, dice)), 59904);
}

// A burst for each of the 16,384 pixels would take longer than this.
TEST(NarrowCopies, ReadWholeRows) {
  Dice dice(0);
  const auto stack = [](Builder& builder, xir::Op& x) {
    std::vector<xir::Op*> slices;
    for (const auto& [row, column] : {std::pair(0, 0), {1, 0}, {0, 1}, {1, 1}}) {
      slices.push_back(&builder.AddFixed("strided_slice-fix", {&x},
                                         {{"begin", xir::Ints{0, row, column, 0}},
                                          {"end", x.shape()},
                                          {"strides", xir::Ints{1, 2, 2, 1}}},
                                         kPosition));
    }
    return std::vector{&builder.AddFixed("concat-fix", slices, {{"axis", 3}}, kPosition)};
  };
  EXPECT_LT(CyclesIfExact(Network({1, 128, 128, 3}, dice, stack)), 16384);
}

}  // namespace
}  // namespace dpuforge::compiler
