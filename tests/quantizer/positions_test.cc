// The solver and the equalizer, one layer at a time.
#include "quantizer/positions/positions.h"

#include <cmath>
#include <cstring>

#include "quantizer/equalize/channel_ties.h"
#include "quantizer/equalize/equalize.h"
#include "quantizer/positions/solver.h"
#include "quantizer/statistics/excerpt.h"
#include "tests/support/layer_examples.h"
#include "tests/support/support.h"

namespace dpuforge::quantizer {
namespace {

using test::LayerNamed;
using xir::Ints;

// The positions are those of the inputs, the parameters and the result.
Ints Solved(const std::string& example, Ints positions, dpu::Activation activation) {
  test::RandomNetwork network = test::MakeLayerExample(example);
  Int8Plan plan = MakePlan(network.graph);
  Int8Layer layer = LayerNamed(plan, "layer");
  layer.ops.activation = activation;
  plan.layers = {layer};
  QuantInfo info;
  std::vector<int*> places;
  places.reserve(positions.size());
  for (const size_t input : layer.inputs)
    places.push_back(&info.activations[plan.points[input].key]);
  for (const Point& parameter : layer.parameters) places.push_back(&info.parameters[parameter.key]);
  places.push_back(&info.activations[plan.points[layer.output].key]);
  for (size_t i = 0; i < places.size(); ++i) *places[i] = positions.at(i);
  SolvePositions(plan, info);
  for (size_t i = 0; i < places.size(); ++i) positions[i] = *places[i];
  return positions;
}

TEST(Solver, MovesToTheNearestLegalPositions) {
  const struct {
    const char* name;
    const char* example;
    Ints wanted;
    Ints legal;
    dpu::Activation activation = dpu::Activation::kNone;
  } cases[] = {
      {"legal positions stay", "convolution", {4, 7, 6, 3}, {4, 7, 6, 3}},
      {"a result is no finer than the sum", "convolution", {2, 3, 4, 9}, {2, 3, 4, 5}},
      {"nor is a bias", "dense", {2, 3, 9, 4}, {2, 3, 5, 4}},
      {"shift_cut is at most 16", "depthwise", {10, 12, 1}, {10, 7, 1}},
      {"so is the bias's shift", "convolution", {10, 10, 0, 8}, {10, 6, 0, 8}},
      {"a ReLU6 needs 4 bits", "depthwise", {4, 7, 2}, {4, 7, 4}, dpu::Activation::kRelu6},
      {"a sum within the guard bits", "sum", {5, 3, 7}, {5, 3, 5}},
      {"a sum beyond them", "sum", {3, 6, 7}, {3, 6, 4}},
      {"a sum may be coarse", "sum", {3, 3, -2}, {3, 3, -2}},
      {"no finer than the product", "product", {2, 3, 7}, {2, 3, 5}},
      {"nor 16 bits coarser", "gate", {7, 12, 0}, {7, 12, 4}},
      {"a hard sigmoid ends at 1", "hard sigmoid", {3, 9}, {3, 7}},
      {"a mean is no coarser", "mean", {5, 2}, {5, 5}},
      {"a mean may be finer", "average pool", {5, 6}, {5, 6}},
      {"a maximum copies", "max pool", {5, 6}, {5, 5}},
      {"a slice copies", "slice", {5, 2}, {5, 5}},
      {"a concat is free", "concat", {1, 9, 4}, {1, 9, 4}},
      {"a pad is no finer", "fill", {5, 7}, {5, 5}},
      {"and widens by at most 8 bits", "fill", {5, -9}, {5, -3}},
      {"slopes shift by at most 15", "prelu", {6, 20, 4}, {6, 13, 4}},
      {"no position falls below -120", "product", {-100, -100, 0}, {-100, -100, -120}},
  };
  for (const auto& c : cases)
    EXPECT_EQ(Solved(c.example, c.wanted, c.activation), c.legal) << c.name;
}

TEST(Plan, NoStageTakesALayerWithoutAForm) {
  Model model(test::MakeLayerExample("hard sigmoid").graph, Config());
  QuantInfo info = PositionsWithoutData(model);
  xir::Op*& head = model.plan.layers.at(1).ops.head;
  head = &Builder(model.prepared.graph, *head).Add("exp", {&head->input()});
  EXPECT_THROW(SolvePositions(model.plan, info), InternalError);
  EXPECT_THROW(ChannelTies{model.plan}, InternalError);
  EXPECT_THROW((void)PositionsWithoutData(model), InternalError);
}

TEST(Plan, RecordsWhyALayerWithAFormStaysFloat) {
  xir::Graph graph = test::MakeLayerExample("sum").graph;
  Builder builder(graph, Origin{"tail"});
  xir::Op* x = graph.Find("x");
  xir::Op* data = &x->input();
  const auto constant = [&](float value) { return &builder.Floats({1}, {value}); };
  const std::map<std::string, const xir::Op*> cases = {
      {"reads float values from the CPU", &builder.Add("relu", {&builder.Add("exp", {x})})},
      {"no layer with weights follows", &builder.Add("concat", {x, x}, {{"axis", 3}})},
      {"cannot hold one of its constants", &builder.Add("add", {x, constant(-INFINITY)})},
      {"removes a large offset", &builder.Add("add", {data, constant(-1000)})}};
  const Int8Plan plan = MakePlan(graph);
  EXPECT_EQ(plan.float_reasons.size(), cases.size());
  for (const auto& [reason, op] : cases)
    EXPECT_THAT(plan.float_reasons.at(op), testing::HasSubstr(reason));
}

TEST(ChannelTies, FollowEachChannelThroughALayer) {
  constexpr int kLocked = -1;
  constexpr int kFree = -2;
  const Ints same = {0, 1, 2, 3, 4, 5, 6, 7};
  // For each channel of the result, the channel of "x" whose gain it shares.
  const xir::Map<Ints> cases = {
      {"convolution", Ints(8, kFree)},
      {"sum", same},
      {"product", same},
      {"gate", same},
      {"prelu", same},
      {"mirror", same},
      {"stack", same},
      {"concat", {kFree, kFree, kFree, kFree, kFree, kFree, kFree, kFree, 0, 1, 2, 3, 4, 5, 6, 7}},
      {"slice", {1, 4, 7}},
      {"gather", {5, 0, 2}},
      {"hard sigmoid", Ints(8, kLocked)},
      {"fill", Ints(8, kLocked)},
      {"pixel shuffle", Ints(2, kLocked)},
      {"channel maximum", Ints(8, kLocked)}};
  for (const auto& [example, expected] : cases) {
    test::RandomNetwork network = test::MakeLayerExample(example);
    const Int8Plan plan = MakePlan(network.graph);
    ChannelTies ties(plan);
    std::map<size_t, int> sources;
    for (const int c : same) sources[ties.SetOf(LayerNamed(plan, "x").output, c)] = c;
    sources[ChannelTies::kLocked] = kLocked;
    const size_t result = LayerNamed(plan, "layer").output;
    Ints found(plan.points[result].channels());
    for (int c = 0; int& source : found)
      source = sources.try_emplace(ties.SetOf(result, c++), kFree).first->second;
    EXPECT_EQ(found, expected) << example;
  }
}

std::vector<TensorStatistics> StatisticsOf(const Model& model, const Array& input) {
  std::vector<TensorStatistics> statistics;
  for (const Point& point : model.plan.points) {
    const std::string bytes =
        test::OutputsOf(Excerpt(InputsOf(model.graph()), {point.tensor}), input, "host").at(0);
    std::vector<float> values(bytes.size() / sizeof(float));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    EXPECT_TRUE(statistics.emplace_back(point.tensor->shape(), false).Add(values.data()));
  }
  return statistics;
}

// The last channel of "x" is about 128 times smaller than the first.
TEST(Equalize, LiftsSmallChannelsWhereGainsCanPassAndSaturatesNone) {
  const xir::Map<bool> cases = {{"depthwise", true}, {"sum", true},           {"max pool", true},
                                {"gate", true},      {"hard sigmoid", false}, {"fill", false}};
  for (const auto& [example, passes] : cases) {
    SCOPED_TRACE(example);
    const auto [graph, input] = test::MakeLayerExample(example);
    const Model model(graph, Config());
    const std::vector<TensorStatistics> statistics = StatisticsOf(model, input);
    const QuantInfo info = Equalize(model, statistics, PlainPositions(model, statistics), {});
    CheckGains(model.plan, info);
    ASSERT_EQ(info.gains.contains("x"), passes);
    if (!passes) continue;
    const std::vector<float>& gains = info.gains.at("x");
    EXPECT_GT(gains.back(), 4 * gains.front());
    const TensorStatistics& seen = statistics[LayerNamed(model.plan, "x").output];
    for (int c = 0; c < 8; ++c)
      EXPECT_LE(std::ldexp(seen.Peak(c) * gains[c], info.activations.at("x")), INT8_MAX) << c;
  }
}

}  // namespace
}  // namespace dpuforge::quantizer
