// Each row builds a small graph, and spells out what a pass must leave of it. The graph must also
// compute the same before and after.
#include "passes/passes.h"

#include <fmt/ranges.h>

#include <cmath>

#include "base/text.h"
#include "op_registry/builder.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace dpuforge::passes {
namespace {

using xir::Ints;
using xir::Op;

class Net {
 public:
  explicit Net(const xir::Shape& shape)
      : x(Add("data", {}, {{"shape", shape}, {"data_type", xir::kFloat32.name()}})) {}

  Op* Add(const char* type, const std::vector<Op*>& operands, const xir::Attrs& attrs = {}) {
    return &builder.Add(type, operands, attrs);
  }
  Op* Floats(const xir::Shape& shape, const std::vector<float>& values) {
    return &builder.Floats(shape, values);
  }
  Op* With(const char* type, Op* op, float number) {
    return Add(type, {op, Floats({1}, {number})});
  }
  Op* Clamp(Op* op, float low, float high) {
    return Add("clamp", {op}, {{"min", low}, {"max", high}});
  }
  Op* Reshape(Op* op, const Ints& shape) { return Add("reshape", {op}, {{"shape", shape}}); }
  Op* Transpose(Op* op, const Ints& order) { return Add("transpose", {op}, {{"order", order}}); }
  Op* Take(int axis, const std::vector<int64_t>& indices) {
    Op& list =
        builder.Constant({static_cast<int>(indices.size())}, xir::kInt64, xir::Bytes::Of(indices));
    return Add("take", {x, &list}, {{"axis", axis}});
  }
  // Of two channels: (a, b) becomes (a + 2b + 5, 3a + 4b + 6).
  Op* Conv(Op* op) {
    return Add("conv2d", {op, Floats({2, 1, 1, 2}, {1, 2, 3, 4}), Floats({2}, {5, 6})},
               Window().ToAttrs());
  }
  // A window of two rows, after `rows` of `fill` above the map.
  Op* PaddedPool(const char* type, int rows, float fill) {
    Op* pad = Add("pad", {x},
                  {{"paddings", Ints{0, 0, rows, 0, 0, 0, 0, 0}},
                   {"mode", std::string("CONSTANT")},
                   {"constant_values", std::vector(8, fill)}});
    return Add(type, {pad}, Window{{.kernel = 2}, {}}.ToAttrs());
  }

  xir::Graph graph;
  Builder builder{graph, Origin{"net"}};
  Op* x;
};

// "add(x, [1 2])".
std::string Formula(const Op& op) {
  if (IsInput(op)) return "x";
  if (IsConstant(op)) return fmt::format("[{:g}]", fmt::join(ConstantNumbers(op), " "));
  std::vector<std::string> operands;
  for (const Op* operand : Operands(op)) operands.push_back(Formula(*operand));
  return fmt::format("{}({})", op.type(), Join(operands, ", "));
}

struct Case {
  const char* name;
  xir::Shape input;
  Op* (*build)(Net&);
  const char* expected;
  xir::Shape input_after = {};  // If it changes.
};

void Check(void (*pass)(xir::Graph&), std::initializer_list<Case> cases) {
  for (const Case& c : cases) {
    SCOPED_TRACE(c.name);
    Net net(c.input);
    net.graph.attrs.Set("return_ops", xir::Strings{c.build(net)->name()});
    AdoptSignature(net.graph);
    Array input(c.input, xir::kFloat32);
    for (int i = 0; float& value : input.values<float>()) value = 8 * std::sin(1.0F + i++);
    const xir::Bytes before(test::OutputsOf(net.graph, input, "host", true)[0]);

    pass(net.graph);
    const Signature signature = SignatureOf(net.graph);
    EXPECT_EQ(Formula(signature.outputs[0].op->input()), c.expected);
    EXPECT_EQ(signature.inputs[0].op->shape(), c.input_after.empty() ? c.input : c.input_after);
    const xir::Bytes after(test::OutputsOf(net.graph, input, "host", true)[0]);
    ASSERT_EQ(after.view().size(), before.view().size());
    for (size_t i = 0; i < after.as<float>().size(); ++i)
      ASSERT_NEAR(after.as<float>()[i], before.as<float>()[i], 1e-4) << "element " << i;
  }
}

// clang-format off
TEST(Passes, ReduceBatchToOne) {
  Check(ReduceBatchToOne, {
      {"a reshape shrinks with the batch", {3, 2, 4},
       [](Net& n) { return n.Reshape(n.x, {3, 8}); }, "reshape(x)", {1, 2, 4}},
      {"a softmax within each sample", {3, 4},
       [](Net& n) { return n.Add("softmax", {n.x}, {{"axis", 1}}); }, "softmax(x)", {1, 4}},
      {"a softmax across the samples keeps them", {3, 4},
       [](Net& n) { return n.Add("softmax", {n.x}, {{"axis", 0}}); }, "softmax(x)"},
      {"so does a constant that tells them apart", {3, 4},
       [](Net& n) { return n.Add("add", {n.x, n.Floats({3, 1}, {1, 2, 3})}); }, "add(x, [1 2 3])"},
  });
}

TEST(Passes, PropagateLayout) {
  Check(PropagateLayout, {
      {"transposes cancel across an activation, and those at the ends join the signature", {1, 2, 3, 4},
       [](Net& n) {
         const auto layer = [&](Op* op) {
           return n.Transpose(n.Conv(n.Transpose(op, {0, 2, 3, 1})), {0, 3, 1, 2});
         };
         return layer(n.Add("relu", {layer(n.x)}));
       },
       "conv2d(relu(conv2d(x, [1 2 3 4], [5 6])), [1 2 3 4], [5 6])", {1, 3, 4, 2}},
      {"an axis moves with the transpose", {1, 3, 4, 2},
       [](Net& n) { return n.Add("softmax", {n.Transpose(n.Conv(n.x), {0, 3, 1, 2})}, {{"axis", 1}}); },
       "softmax(conv2d(x, [1 2 3 4], [5 6]))"},
      {"a dense layer reorders its weights from CHW to HWC", {1, 1, 3, 2},
       [](Net& n) {
         Op* flat = n.Reshape(n.Transpose(n.Conv(n.x), {0, 3, 1, 2}), {1, 6});
         return n.Add("matmul", {flat, n.Floats({1, 6}, {0, 1, 2, 0.25, 0.5, 0.75})},
                      {{"transpose_a", false}, {"transpose_b", true}});
       },
       "matmul(reshape(conv2d(x, [1 2 3 4], [5 6])), [0 0.25 1 0.5 2 0.75])"},
  });
}

TEST(Passes, FoldIntoWeights) {
  Check(FoldIntoWeights, {
      {"a factor scales each output's weights and bias", {1, 2, 2, 2},
       [](Net& n) { return n.Add("mul", {n.Conv(n.x), n.Floats({2}, {2, -1})}); },
       "conv2d(x, [2 4 -3 -4], [10 -6])"},
      {"an offset reaches only the bias, before the division", {1, 2, 2, 2},
       [](Net& n) { return n.With("div", n.Add("sub", {n.Conv(n.x), n.Floats({2}, {1, 4})}), 2); },
       "conv2d(x, [0.5 1 1.5 2], [2 1])"},
      {"c - y is not y - c", {1, 2, 2, 2},
       [](Net& n) { return n.Add("sub", {n.Floats({2}, {1, 4}), n.Conv(n.x)}); },
       "sub([1 4], conv2d(x, [1 2 3 4], [5 6]))"},
      {"two factors for two columns are not one for each channel", {1, 2, 2, 2},
       [](Net& n) { return n.Add("mul", {n.Conv(n.x), n.Floats({2, 1}, {2, -1})}); },
       "mul(conv2d(x, [1 2 3 4], [5 6]), [2 -1])"},
      {"a layer with a second reader keeps its weights", {1, 2, 2, 2},
       [](Net& n) { Op* y = n.Conv(n.x); return n.Add("add", {n.With("mul", y, 2), y}); },
       "add(mul(conv2d(x, [1 2 3 4], [5 6]), [2]), conv2d(x, [1 2 3 4], [5 6]))"},
  });
}

TEST(Passes, Simplify) {
  Check(Simplify, {
      {"constants are folded", {1, 4},
       [](Net& n) { return n.Add("add", {n.x, n.With("mul", n.Floats({1}, {3}), 4)}); }, "add(x, [12])"},
      {"a reshape there and back is nothing", {1, 4},
       [](Net& n) { return n.Add("tanh", {n.Reshape(n.Reshape(n.x, {2, 2}), {1, 4})}); }, "tanh(x)"},
      {"a clamp from 0 to 6", {1, 8}, [](Net& n) { return n.Clamp(n.x, 0, 6); }, "relu6(x)"},
      {"a clamp from 0 up", {1, 8}, [](Net& n) { return n.Clamp(n.x, 0, INFINITY); }, "relu(x)"},
      {"another ceiling stays", {1, 8}, [](Net& n) { return n.Clamp(n.x, 0, 5); }, "clamp(x)"},
      {"hard swish is a gate and a product", {1, 8},
       [](Net& n) { return n.Add("hard-swish", {n.x}); }, "mul(x, hard-sigmoid(x))"},
      {"a ReLU moves before a reshape", {1, 4},
       [](Net& n) { return n.Add("relu", {n.Reshape(n.x, {1, 2, 2})}); }, "reshape(relu(x))"},
      {"so does a bias, if the channels stay", {1, 1, 3, 2},
       [](Net& n) { return n.Add("add", {n.Reshape(n.x, {1, 3, 2}), n.Floats({2}, {1, 2})}); },
       "reshape(add(x, [1 2]))"},
      {"and not if they change", {1, 4},
       [](Net& n) { return n.Add("add", {n.Reshape(n.x, {1, 2, 2}), n.Floats({2}, {1, 2})}); },
       "add(reshape(x), [1 2])"},
  });
}

TEST(Passes, RecognizeGates) {
  Check(RecognizeGates, {
      {"relu6(x + 3) / 6", {1, 16},
       [](Net& n) { return n.With("div", n.Add("relu6", {n.With("add", n.x, 3)}), 6); },
       "hard-sigmoid(x)"},
      {"a slope of 1/4 is 1.5 times 1/6", {1, 16},
       [](Net& n) { return n.Clamp(n.With("add", n.With("mul", n.x, 0.25), 0.5), 0, 1); },
       "hard-sigmoid(mul(x, [1.5]))"},
      {"a ramp that misses a half at 0 is none", {1, 16},
       [](Net& n) { return n.With("div", n.Add("relu6", {n.With("add", n.x, 2)}), 6); },
       "div(relu6(add(x, [2])), [6])"},
      {"the sixth may follow the product", {1, 16},
       [](Net& n) { return n.With("div", n.Add("mul", {n.x, n.Clamp(n.With("add", n.x, 3), 0, 6)}), 6); },
       "mul(x, hard-sigmoid(x))"},
      {"sigmoid(x) * x", {1, 16},
       [](Net& n) { return n.Add("mul", {n.Add("sigmoid", {n.x}), n.x}); }, "swish(x)"},
      {"a gate on another tensor is no SiLU", {1, 16},
       [](Net& n) { return n.Add("mul", {n.Add("sigmoid", {n.x}), n.Add("relu", {n.x})}); },
       "mul(sigmoid(x), relu(x))"},
  });
}

TEST(Passes, RecognizeShuffles) {
  Check(RecognizeShuffles, {
      {"two groups of three channels", {1, 2, 2, 6},
       [](Net& n) {
         return n.Reshape(n.Transpose(n.Reshape(n.x, {1, 2, 2, 2, 3}), {0, 1, 2, 4, 3}), {1, 2, 2, 6});
       },
       "gather-channels(x)"},
      {"depth to space in PyTorch's order", {1, 2, 3, 8},
       [](Net& n) {
         return n.Reshape(n.Transpose(n.Reshape(n.x, {1, 2, 3, 2, 2, 2}), {0, 1, 4, 2, 5, 3}), {1, 4, 6, 2});
       },
       "pixel-shuffle(x)"},
      {"every other channel is a slice", {1, 2, 2, 6},
       [](Net& n) { return n.Take(3, {1, 3, 5}); }, "strided_slice(x)"},
      {"columns that change places are no shuffle", {1, 2, 3, 2},
       [](Net& n) { return n.Take(2, {2, 0, 1}); }, "take(x, [2 0 1])"},
  });
}

TEST(Passes, SliceBorders) {
  Check(SliceBorders, {
      {"a circular border", {1, 3, 2}, [](Net& n) { return n.Take(1, {2, 0, 1, 2, 0}); },
       "concat(strided_slice(x), x, strided_slice(x))"},
      {"one run needs no concat", {1, 4, 2}, [](Net& n) { return n.Take(1, {1, 2}); }, "strided_slice(x)"},
      {"four runs without the whole map stay", {1, 4, 2},
       [](Net& n) { return n.Take(1, {3, 2, 1, 0}); }, "take(x, [3 2 1 0])"},
  });
}

TEST(Passes, FoldPadding) {
  Check(FoldPadding, {
      {"zeros before an average", {1, 3, 2, 2},
       [](Net& n) { return n.PaddedPool("avgpool2d", 1, 0); }, "avgpool2d(x)"},
      {"ones are not a window's padding", {1, 3, 2, 2},
       [](Net& n) { return n.PaddedPool("avgpool2d", 1, 1); }, "avgpool2d(pad(x))"},
      {"no window may lie wholly in padding", {1, 3, 2, 2},
       [](Net& n) { return n.PaddedPool("avgpool2d", 2, 0); }, "avgpool2d(pad(x))"},
      {"minus infinity before a maximum", {1, 3, 2, 2},
       [](Net& n) { return n.PaddedPool("maxpool2d", 1, -INFINITY); }, "maxpool2d(x)"},
      {"a finite fill could win it", {1, 3, 2, 2},
       [](Net& n) { return n.PaddedPool("maxpool2d", 1, -1e4); }, "maxpool2d(pad(x))"},
  });
}

TEST(Passes, FoldMaskedPadding) {
  Check(FoldMaskedPadding, {
      {"-10,000 stands for minus infinity", {1, 3, 2, 2},
       [](Net& n) { return n.PaddedPool("maxpool2d", 1, -1e4); }, "maxpool2d(x)"},
      {"-9,999 does not", {1, 3, 2, 2},
       [](Net& n) { return n.PaddedPool("maxpool2d", 1, -9999); }, "maxpool2d(pad(x))"},
  });
}

TEST(Passes, Optimize) {
  Check(Optimize, {
      {"a convolution, BatchNorm and clamp, as they are imported", {3, 2, 3, 4},
       [](Net& n) {
         Op* y = n.Transpose(n.Conv(n.Transpose(n.x, {0, 2, 3, 1})), {0, 3, 1, 2});
         y = n.Add("mul", {y, n.Floats({2, 1, 1}, {0.5, 0.25})});
         return n.Clamp(n.Add("add", {y, n.Floats({2, 1, 1}, {1, -1})}), 0, 6);
       },
       "relu6(conv2d(x, [0.5 1 0.75 1], [3.5 0.5]))", {1, 3, 4, 2}},
  });
}
// clang-format on

// The sum of tanh(clamp(x, 0, 1)) and a second such branch.
TEST(Passes, MergeDuplicates) {
  const struct {
    const char* name;
    const char* type;
    float high;
    size_t ops;  // With the input, the sum and the output.
  } cases[] = {
      {"twins of twins merge too", "tanh", 1, 5},
      {"another type shares only the clamp", "sigmoid", 1, 6},
      {"another attribute shares nothing", "tanh", 2, 7},
  };
  for (const auto& c : cases) {
    Net n({1, 4});
    const Op* sum = n.Add(
        "add", {n.Add("tanh", {n.Clamp(n.x, 0, 1)}), n.Add(c.type, {n.Clamp(n.x, 0, c.high)})});
    n.graph.attrs.Set("return_ops", xir::Strings{sum->name()});
    AdoptSignature(n.graph);
    MergeDuplicates(n.graph);
    EXPECT_EQ(n.graph.size(), c.ops) << c.name;
  }
}

}  // namespace
}  // namespace dpuforge::passes
