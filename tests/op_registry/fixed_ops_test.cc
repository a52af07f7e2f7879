// The plain kernels of the int8 operators, against results worked out by hand.
#include <numeric>

#include "op_registry/builder.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/window.h"
#include "tests/support/support.h"

namespace dpuforge {
namespace {

using Values = std::vector<int8_t>;
using xir::Ints;

class FixedOps : public testing::Test {
 protected:
  xir::Op* Given(const xir::Shape& shape, const Values& values, int position = 0) {
    xir::Op& op = builder_.Constant(shape, xir::kFixed8, xir::Bytes::Of(values));
    op.output().attrs = FixAttrs(position);
    return &op;
  }

  xir::Op* Counting(const xir::Shape& shape) {
    Values values(xir::ElementCount(shape));
    std::iota(values.begin(), values.end(), 0);
    return Given(shape, values);
  }

  Values Of(const char* type, const std::vector<xir::Op*>& operands, const xir::Attrs& attrs,
            int position = 0) {
    const xir::Bytes bytes = Evaluate(builder_.AddFixed(type, operands, attrs, position));
    return {bytes.view().begin(), bytes.view().end()};
  }

 private:
  xir::Graph graph_;
  Builder builder_ = {graph_, Origin{"test"}};
};

TEST_F(FixedOps, SlicesAsPythonDoes) {
  const auto slice = [&](int begin, int end, int step) {
    return Of("strided_slice-fix", {Counting({6})},
              {{"begin", Ints{begin}}, {"end", Ints{end}}, {"strides", Ints{step}}});
  };
  EXPECT_EQ(slice(1, INT32_MAX, 2), (Values{1, 3, 5}));
  EXPECT_EQ(slice(-3, -1, 1), (Values{3, 4}));
  EXPECT_EQ(slice(4, -100, -2), (Values{4, 2, 0}));
  EXPECT_ERROR(slice(3, 3, 1), "leaves nothing");
}

TEST_F(FixedOps, PadsInEachMode) {
  const auto pad = [&](const char* mode, int before) {
    return Of("pad-fix", {Given({3}, {1, 2, 3})},
              {{"paddings", Ints{before, 1}},
               {"mode", std::string(mode)},
               {"constant_values", xir::Bytes::Of(Values{-7, -7})}});
  };
  EXPECT_EQ(pad("CONSTANT", 2), (Values{-7, -7, 1, 2, 3, -7}));
  EXPECT_EQ(pad("SYMMETRIC", 2), (Values{2, 1, 1, 2, 3, 3}));
  EXPECT_EQ(pad("REFLECT", 2), (Values{3, 2, 1, 2, 3, 2}));
  EXPECT_ERROR(pad("REFLECT", 3), "cannot be mirrored");
}

TEST_F(FixedOps, DepthToSpaceHasThreeOrders) {
  EXPECT_EQ(Of("tile-fix", {Counting({1, 1, 2, 4})}, {{"stride", 2}, {"reverse", true}}),
            (Values{0, 1, 4, 5, 2, 3, 6, 7}));
  EXPECT_EQ(Of("tile-fix", {Counting({1, 2, 4, 1})}, {{"stride", 2}, {"reverse", false}}),
            (Values{0, 1, 4, 5, 2, 3, 6, 7}));
  EXPECT_EQ(Of("pixel-shuffle-fix", {Counting({1, 1, 1, 8})}, {{"scale", 2}, {"upscale", true}}),
            (Values{0, 4, 1, 5, 2, 6, 3, 7}));
  EXPECT_EQ(Of("pixel-shuffle-fix", {Counting({1, 2, 2, 2})}, {{"scale", 2}, {"upscale", false}}),
            (Values{0, 2, 4, 6, 1, 3, 5, 7}));
  EXPECT_EQ(Of("reorg-fix", {Counting({1, 2, 1, 4})}, {{"scale", 2}, {"reverse", true}}),
            (Values{0, 1, 4, 5, 2, 3, 6, 7}));
}

TEST_F(FixedOps, TheFirstMaximumWins) {
  xir::Op* x = Given({2, 3}, {5, 9, 9, -3, -8, -4}, 1);
  EXPECT_EQ(Of("argmax-fix", {x}, {{"axis", -1}}), (Values{1, 0}));
  EXPECT_EQ(Of("reduction_max-fix", {x}, {{"axis", Ints{1}}}), (Values{5, -1}));
}

TEST_F(FixedOps, PreluGoesByTheSignOfTheInput) {
  EXPECT_EQ(Of("prelu-fix", {Given({2, 2}, {-10, -10, 7, 70}), Given({2}, {1, -2}, 2)}, {}, 1),
            (Values{-5, 10, 14, 127}));
}

TEST_F(FixedOps, ConvolutionsTakeActivationsThatNoEngineHas) {
  const auto convolve = [&](const char* nonlinear, int position) {
    xir::Attrs attrs = Window().ToAttrs();
    attrs.Set("nonlinear", nonlinear);
    attrs.Set("hsigmoid_in", 0);
    attrs.Set("prelu_in", 3);
    attrs.Set("prelu_shift", 2);
    return Of("conv2d-fix", {Given({1, 1, 4, 1}, {-4, -1, 1, 4}), Given({1, 1, 1, 1}, {16}, 4)},
              attrs, position);
  };
  EXPECT_EQ(convolve("HSIGMOID", 7), (Values{0, 43, 85, 127}));
  EXPECT_EQ(convolve("HSWISH", 4), (Values{0, -5, 11, 64}));
  EXPECT_EQ(convolve("PRELU", 2), (Values{-12, -3, 4, 16}));
}

}  // namespace
}  // namespace dpuforge
