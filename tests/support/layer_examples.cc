#include "tests/support/layer_examples.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "op_registry/model/signature.h"
#include "op_registry/window.h"

namespace dpuforge::test {
namespace {

using xir::Ints;
using xir::Op;

struct Net {
  xir::Graph graph;
  Builder builder = {graph, Origin{"net"}};
  std::mt19937 random{1};
  Op* x = nullptr;
  Op* y = nullptr;

  // Each index along the first axis is `fall` times the size of the one before.
  std::vector<float> Values(const xir::Shape& shape, float fall = 1) {
    std::vector<float> values(xir::ElementCount(shape));
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t row = i * shape[0] / values.size();
      values[i] = static_cast<float>((static_cast<int>(random() % 2001) - 1000) / 1000.0 *
                                     std::pow(fall, row));
    }
    return values;
  }
  Op* Floats(const xir::Shape& shape, float fall = 1) {
    return &builder.Floats(shape, Values(shape, fall));
  }
  Op* Add(const char* type, const std::vector<Op*>& operands, xir::Attrs attrs = {}) {
    return &builder.Add(type, operands, std::move(attrs));
  }
  Op* Named(Op* op, const std::string& name) {
    NameOp(graph, *op, name);
    return op;
  }
  Op* Windowed(const char* type, std::vector<Op*> parameters = {}) {
    parameters.insert(parameters.begin(), x);
    return Add(type, parameters, Window{{.kernel = 3}, {.kernel = 3}}.ToAttrs());
  }
  Op* Reduce(const char* type, Op* input, const Ints& axes, bool keep_dims = true) {
    return Add(type, {input}, {{"axis", axes}, {"keep_dims", keep_dims}});
  }
  Op* Resize(const std::string& mode, float scale) {
    return Add("resize", {x}, {{"mode", mode}, {"scale", std::vector(2, scale)}});
  }
  Op* Pad(const std::string& mode, float fill) {
    return Add("pad", {x},
               {{"paddings", Ints{0, 0, 1, 2, 2, 1, 0, 0}},
                {"mode", mode},
                {"constant_values", std::vector(8, fill)}});
  }
  Op* Tokens(Op* map) { return &builder.Reshape(*map, {1, 64, 8}); }
  Op* Product(Op* a, Op* b, bool transposes_b) {
    return Add("head-matmul", {a, b}, {{"heads", 2}, {"transpose_b", transposes_b}});
  }
  Op* Shares() {
    return Add("attention-softmax", {Product(Tokens(x), Tokens(x), true)}, {{"axis", -1}});
  }
  Op* Norm(const char* type, xir::Attrs attrs) {
    attrs.Set("epsilon", 1e-3F);
    attrs.Set("scales", std::vector(8, 1.0F));
    attrs.Set("gains", Values({8}));
    attrs.Set("offsets", Values({8}));
    return Add(type, {x}, std::move(attrs));
  }
  Op* Dense(Op* input) {
    return Add("matmul", {input, Floats({8, input->shape().back()}), Floats({8})},
               {{"transpose_a", false}, {"transpose_b", true}});
  }
};

const xir::Map<Op* (*)(Net&)>& Examples() {
  static const xir::Map<Op* (*)(Net&)> examples = {
      {"convolution",
       [](Net& n) { return n.Windowed("conv2d", {n.Floats({8, 3, 3, 8}), n.Floats({8})}); }},
      {"transposed",
       [](Net& n) { return n.Windowed("transposed-conv2d", {n.Floats({8, 3, 3, 8})}); }},
      {"depthwise",
       [](Net& n) { return n.Windowed("depthwise-conv2d", {n.Floats({1, 3, 3, 8})}); }},
      {"transposed depthwise",
       [](Net& n) { return n.Windowed("transposed-depthwise-conv2d", {n.Floats({1, 3, 3, 8})}); }},
      {"dense", [](Net& n) { return n.Dense(n.x); }},
      {"max pool", [](Net& n) { return n.Windowed("maxpool2d"); }},
      {"average pool", [](Net& n) { return n.Windowed("avgpool2d"); }},
      {"mean", [](Net& n) { return n.Reduce("reduction_mean", n.x, {1, 2}); }},
      {"maximum", [](Net& n) { return n.Reduce("reduction_max", n.x, {1}); }},
      {"channel maximum", [](Net& n) { return n.Reduce("reduction_max", n.x, {3}, false); }},
      {"sum", [](Net& n) { return n.Add("add", {n.x, n.y}); }},
      {"product", [](Net& n) { return n.Add("mul", {n.x, n.y}); }},
      {"gate",
       [](Net& n) {
         return n.Add("mul",
                      {n.Add("hard-sigmoid", {n.Reduce("reduction_mean", n.y, {1, 2})}), n.x});
       }},
      {"relu", [](Net& n) { return n.Add("relu", {n.Windowed("avgpool2d")}); }},
      {"leaky relu", [](Net& n) { return n.Add("leaky-relu", {n.x}, {{"alpha", 0.25F}}); }},
      {"prelu", [](Net& n) { return n.Add("parametric-relu", {n.x, n.Floats({8})}); }},
      {"hard sigmoid", [](Net& n) { return n.Add("hard-sigmoid", {n.x}); }},
      {"silu", [](Net& n) { return n.Add("swish", {n.x}); }},
      {"gelu", [](Net& n) { return n.Add("gelu", {n.x}); }},
      {"gelu by tanh", [](Net& n) { return n.Add("gelu-tanh", {n.x}); }},
      {"mish", [](Net& n) { return n.Add("mish", {n.x}); }},
      {"hard swish", [](Net& n) { return n.Add("hard-swish", {n.x}); }},
      {"sigmoid", [](Net& n) { return n.Add("sigmoid", {n.x}); }},
      {"tanh", [](Net& n) { return n.Add("tanh", {n.x}); }},
      {"slice",
       [](Net& n) {
         return n.Add("strided_slice", {n.x},
                      {{"begin", Ints{0, 1, 0, 1}},
                       {"end", Ints{1, 8, 8, 8}},
                       {"strides", Ints{1, 1, 2, 3}}});
       }},
      {"mirror", [](Net& n) { return n.Pad("REFLECT", 0); }},
      {"fill", [](Net& n) { return n.Pad("CONSTANT", 0.5); }},
      {"pixel shuffle",
       [](Net& n) { return n.Add("pixel-shuffle", {n.x}, {{"scale", 2}, {"upscale", true}}); }},
      {"tile", [](Net& n) { return n.Add("gstiling", {n.x}, {{"stride", 2}, {"reverse", true}}); }},
      {"reorg", [](Net& n) { return n.Add("reorg", {n.x}, {{"scale", 2}, {"reverse", true}}); }},
      {"gather",
       [](Net& n) { return n.Add("gather-channels", {n.x}, {{"channels", Ints{5, 0, 2}}}); }},
      {"concat", [](Net& n) { return n.Add("concat", {n.y, n.x}, {{"axis", -1}}); }},
      {"stack", [](Net& n) { return n.Add("concat", {n.y, n.x}, {{"axis", 1}}); }},
      {"permute", [](Net& n) { return n.Add("permute", {n.x}, {{"order", Ints{0, 2, 1, 3}}}); }},
      {"scores", [](Net& n) { return n.Product(n.Tokens(n.x), n.Tokens(n.y), true); }},
      {"shares", [](Net& n) { return n.Shares(); }},
      {"weighted values", [](Net& n) { return n.Product(n.Shares(), n.Tokens(n.y), false); }},
      {"layer norm", [](Net& n) { return n.Norm("scaled-layer-norm", {}); }},
      {"group norm", [](Net& n) { return n.Norm("scaled-group-norm", {{"num_groups", 2}}); }},
      {"enlarge", [](Net& n) { return n.Resize("NEAREST", 3); }},
      {"interpolate", [](Net& n) { return n.Resize("BILINEAR", 2); }},
      {"shrink", [](Net& n) { return n.Resize("NEAREST", 0.5); }}};
  return examples;
}

}  // namespace

std::vector<std::string> LayerExamples() {
  std::vector<std::string> names;
  for (const auto& entry : Examples()) names.push_back(entry.first);
  return names;
}

RandomNetwork MakeLayerExample(const std::string& name) {
  Net n;
  Array input({1, 8, 8, 4}, xir::kFloat32);
  std::ranges::copy(n.Values(input.shape), input.values<float>().begin());
  Op* data = n.Add("data", {}, {{"shape", input.shape}, {"data_type", xir::kFloat32.name()}});
  n.x = n.Named(n.Add("conv2d", {data, n.Floats({8, 1, 1, 4}, 0.5)}, Window().ToAttrs()), "x");
  n.y = n.Named(n.Add("conv2d", {data, n.Floats({8, 1, 1, 4}, 0.5)}, Window().ToAttrs()), "y");
  const Op* result = n.Dense(n.Named(Examples().at(name)(n), "layer"));
  n.graph.attrs.Set("return_ops", xir::Strings{result->name()});
  AdoptSignature(n.graph);
  RemoveDeadOps(n.graph);
  return {std::move(n.graph), std::move(input)};
}

const quantizer::Int8Layer& LayerNamed(const quantizer::Int8Plan& plan, const std::string& name) {
  for (const quantizer::Int8Layer& layer : plan.layers) {
    if (layer.head().name() == name) return layer;
  }
  throw Error("'{}' is no int8 layer", name);
}

}  // namespace dpuforge::test
