// What must hold for every Int8Def. A new form needs a row in support/layer_examples.cc.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "compiler/compiler.h"
#include "compiler/lower/lower.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/int8/integer_lowering.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/registry.h"
#include "quantizer/equalize/channel_ties.h"
#include "quantizer/prepare/model.h"
#include "quantizer/prepare/weights.h"
#include "tests/support/layer_examples.h"
#include "tests/support/support.h"

namespace dpuforge {
namespace {

using test::OutputsOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

void ExpectSameBytesOnTheDpu(const xir::Graph& quantized, const Array& input, const Int8Def& def) {
  const xir::Graph compiled = compiler::Compile(quantized, dpu::FindTarget("kv260")).graph;
  const std::vector<DpuSubgraph> subgraphs = DpuSubgraphsOf(compiled);
  if (std::ranges::any_of(def.forms, [](const Int8Form& form) { return form.traits.on_cpu; })) {
    ASSERT_EQ(subgraphs.size(), 2);
    const std::string type = def.op.type == "permute-fix" ? "transpose" : def.op.type;
    EXPECT_TRUE(std::ranges::any_of(compiled, [&](const xir::Op& op) {
      return op.type() == type && op.data_type() == xir::kFixed8;
    }));
  } else {
    ASSERT_EQ(subgraphs.size(), 1);
    EXPECT_GT(std::ranges::count(subgraphs[0].ops, def.op.type, &xir::Op::type), 0);
  }
  const std::vector<std::string> plain = OutputsOf(quantized, input, "host", true);
  EXPECT_TRUE(OutputsOf(quantized, input, "host") == plain);
  EXPECT_TRUE(OutputsOf(compiled, input, "sim") == plain);
}

void ExpectSolvedPositionsLower(const test::RandomNetwork& network, const Int8Def& def) {
  for (uint32_t seed = 0; seed < 4; ++seed) {
    xir::Graph graph = test::Quantized(network, 3, seed);
    ExpectSameBytesOnTheDpu(graph, network.input, def);
    LowerToIntegers(graph);
    for (const xir::Op& op : graph) EXPECT_FALSE(HasIntegerForm(op.type())) << Where(op);
  }
}

std::vector<float> FloatResult(const xir::Graph& graph, const Array& input) {
  const std::string bytes = OutputsOf(graph, input, "host", true).at(0);
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

// Each set of tied channels gets a gain of its own, which the weights then make up for.
void ExpectGainsKeepTheFunction(const test::RandomNetwork& network) {
  const quantizer::Model model(network.graph, quantizer::Config());
  const quantizer::Int8Plan& plan = model.plan;
  quantizer::ChannelTies ties(plan);
  quantizer::QuantInfo info;
  for (size_t i = 0; i < plan.points.size(); ++i) {
    for (int c = 0; c < plan.points[i].channels(); ++c)
      info.gains[plan.points[i].key].push_back(1 + static_cast<float>(ties.SetOf(i, c)) / 4);
  }
  for (const quantizer::Int8Layer& layer : plan.layers) {
    if (const auto settle = layer.ops.form().settle;
        settle != nullptr && layer.ops.form().channels(layer.head(), 0).is_undone) {
      settle({info.gains.at(plan.points[layer.inputs[0]].key),
              info.gains.at(plan.points[layer.output].key), 0},
             layer.ops.head->attrs());
    }
    if (layer.parameters.empty()) continue;
    for (size_t i = 0; const std::vector<float>& values : EqualizedParameters(plan, layer, info))
      layer.parameters[i++].tensor->attrs().Set("data", xir::Bytes::Of(values));
  }
  EXPECT_THAT(
      FloatResult(model.graph(), network.input),
      testing::Pointwise(testing::FloatNear(1e-4), FloatResult(network.graph, network.input)));
}

// A curve's ramps undo the gains, so the result shows whether they do. The channels of the
// examples are up to 128 times apart.
void ExpectCurveIsFollowed(const test::RandomNetwork& network) {
  const std::vector<float> exact = FloatResult(network.graph, network.input);
  const std::vector<float> ours = FloatResult(test::Quantized(network, 0, 0), network.input);
  const auto [low, high] = std::ranges::minmax(exact);
  EXPECT_THAT(ours, testing::Pointwise(testing::FloatNear(0.03F * (high - low)), exact));
}

// For a type that no form leads to.
test::RandomNetwork Int8Example(const std::string& type) {
  const xir::Map<xir::Attrs> examples = {{"argmax-fix", {{"axis", 3}}},
                                         {"reorg-fix", {{"scale", 2}, {"reverse", false}}},
                                         {"reshape-fix", {{"shape", xir::Ints{1, 4, 16, 4}}}},
                                         {"tile-fix", {{"stride", 2}, {"reverse", true}}}};
  Array input = test::MakeLayerExample("sum").input;
  xir::Graph graph;
  Builder builder(graph, Origin{"net"});
  xir::Op* op =
      &builder.Add("data", {}, {{"shape", input.shape}, {"data_type", input.type.name()}});
  op = &builder.AddFixed("float2fix", {op}, FixAttrs(6), 6);
  op = &builder.AddFixed("eltwise-fix", {op, op}, {}, 5);
  const int position = type == "argmax-fix" ? 0 : 5;
  op = &builder.AddFixed(type, {op}, examples.at(type), position);
  graph.attrs.Set("return_ops",
                  xir::Strings{builder.Add("fix2float", {op}, FixAttrs(position)).name()});
  return {std::move(graph), std::move(input)};
}

TEST(Int8Defs, EachLowersComputesTheSameEverywhereAndKeepsItsFunctionUnderGains) {
  std::multimap<const Int8Form*, std::string> examples;
  for (const std::string& name : test::LayerExamples())
    examples.emplace(FindForm(*test::MakeLayerExample(name).graph.Find("layer")), name);
  for (const Int8Def& def : AllInt8Defs()) {
    SCOPED_TRACE(def.op.type);
    if (def.forms.empty()) {
      const auto [graph, input] = Int8Example(def.op.type);
      ExpectSameBytesOnTheDpu(graph, input, def);
    }
    for (const Int8Form& form : def.forms) {
      if (form.from == "ramps") continue;  // Each curve becomes it.
      EXPECT_TRUE(examples.contains(&form)) << "no example of " << form.from;
      for (auto [example, end] = examples.equal_range(&form); example != end; ++example) {
        SCOPED_TRACE(example->second);
        const test::RandomNetwork network = test::MakeLayerExample(example->second);
        ExpectSolvedPositionsLower(network, def);
        form.curve ? ExpectCurveIsFollowed(network) : ExpectGainsKeepTheFunction(network);
      }
    }
  }
}

TEST(Int8Defs, AMissingRuleIsNamed) {
  const xir::Map<void (*)(Int8Def&)> omissions = {
      {"'infer'", [](Int8Def& def) { def.op.infer = nullptr; }},
      {"'why_not_on_dpu'", [](Int8Def& def) { def.why_not_on_dpu = nullptr; }},
      {"'why_float'", [](Int8Def& def) { def.forms[0].why_float = nullptr; }},
      {"'solve'", [](Int8Def& def) { def.forms[0].solve = nullptr; }},
      {"'channels'", [](Int8Def& def) { def.forms[0].channels = nullptr; }},
      {"'range'", [](Int8Def& def) { def.forms[0].range = {}; }},
      {"'lower'", [](Int8Def& def) { def.forms[0].lower = nullptr; }}};
  for (const auto& [rule, omit] : omissions) {
    Int8Def def =
        *std::ranges::find(AllInt8Defs(), "pad-fix", [](const Int8Def& d) { return d.op.type; });
    omit(def);
    EXPECT_THAT([&] { CheckRules(def); }, ThrowsMessage<InternalError>(HasSubstr(rule)));
  }
}

TEST(Int8Defs, TheCompilerRefusesATypeWithoutARow) {
  xir::Graph graph;
  Builder builder(graph, Origin{"net"});
  xir::Op& constant = builder.Constant({1}, xir::kFixed8, xir::Bytes::Of(std::vector<int8_t>{1}));
  const std::vector ops = {&constant,
                           &builder.Add("transpose", {&constant}, {{"order", xir::Ints{0}}})};
  compiler::Storage storage(ops, dpu::FindTarget("kv260"));
  EXPECT_THAT([&] { (void)compiler::LowerOp(ops, 1, 0, storage, dpu::FindTarget("kv260")); },
              ThrowsMessage<InternalError>(HasSubstr("no row lowers a transpose")));
}

}  // namespace
}  // namespace dpuforge
