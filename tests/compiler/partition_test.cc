#include <random>

#include "compiler/compiler.h"
#include "op_registry/builder.h"
#include "op_registry/model/signature.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace dpuforge::compiler {
namespace {

constexpr int kChannels = 16;

// A model as another quantizer might leave it, with a `fix` after every op. Maps keep their shape.
class Network {
 public:
  Network(int side, uint32_t seed)
      : input_({1, side, side, kChannels}, xir::kFloat32), random_(seed) {
    std::ranges::generate(input_.values<float>(), [&] { return Noise(); });
    first = Fix(
        builder_.Add("data", {}, {{"shape", input_.shape}, {"data_type", xir::kFloat32.name()}}));
  }

  xir::Op* Conv(xir::Op* x) {
    std::vector<float> weights(size_t{kChannels} * kChannels);
    std::ranges::generate(weights, [&] { return Noise() / 4; });
    xir::Op* fixed = Fix(builder_.Floats({kChannels, 1, 1, kChannels}, weights));
    return Fix(builder_.Add("conv2d", {x, fixed}, Window(1)));
  }
  xir::Op* Pool(xir::Op* x, int size) { return Fix(builder_.Add("maxpool2d", {x}, Window(size))); }
  xir::Op* Add(xir::Op* a, xir::Op* b) { return Fix(builder_.Add("add", {a, b})); }
  xir::Op* Softmax(xir::Op* x) { return Fix(builder_.Add("softmax", {x}, {{"axis", 3}})); }

  // The ops that nothing reads are the results.
  void Finish() { AdoptSignature(graph_); }

  // It also checks that the compiled model computes what the quantized one does.
  [[nodiscard]] Report CompiledWith(const Options& options) const {
    Result result = Compile(graph_, dpu::FindTarget("kv260"), options);
    EXPECT_TRUE(test::OutputsOf(result.graph, input_, "sim") ==
                test::OutputsOf(graph_, input_, "host"));
    return std::move(result.report);
  }

  xir::Op* first;

 private:
  float Noise() { return std::normal_distribution<float>()(random_); }
  xir::Op* Fix(xir::Op& op) { return &builder_.Add("fix", {&op}, {{"fix_point", 5}}); }
  static xir::Attrs Window(int size) {
    return {{"kernel", xir::Ints{size, size}},
            {"stride", xir::Ints{1, 1}},
            {"pad", xir::Ints(4, size / 2)},
            {"pad_mode", std::string("FLOOR")}};
  }

  xir::Graph graph_;
  Builder builder_{graph_, Origin{"net"}};
  Array input_;
  std::mt19937 random_;
};

TEST(PartitionByCost, AnOpWithoutWeightsGoesWhereItEndsSooner) {
  const struct {
    const char* name;
    int side;
    double job_ms;
    size_t subgraphs;
  } cases[] = {{"a small pool is not worth a job", 8, 0.153, 1},
               {"a large one is", 96, 0.153, 2},
               {"unless the board's jobs are slow", 96, 50, 1}};
  for (const auto& c : cases) {
    SCOPED_TRACE(c.name);
    Network net(c.side, 0);
    net.Softmax(net.Pool(net.Softmax(net.Conv(net.first)), 3));
    net.Finish();
    Options options;
    options.frame.costs.job_ms = c.job_ms;
    const Report report = net.CompiledWith(options);
    EXPECT_EQ(report.dpu_subgraphs.size(), c.subgraphs);
    EXPECT_EQ(report.ToText().find("finish it sooner") != std::string::npos, c.subgraphs == 1);
  }
}

TEST(PartitionByCost, NoCutAndNoMoveChangesAValue) {
  Options cutting;  // Crossings are free, and the DPU takes about as long as the CPU.
  cutting.frame.costs.job_ms = cutting.frame.costs.send_ns = cutting.frame.costs.receive_ns = 0;
  cutting.frame.costs.megahertz = 20;
  Options moving;
  moving.frame.costs.job_ms = 1000;
  Options neither = moving;
  neither.frame.costs.memory_ns = 1e9;
  int cuts = 0;
  int moves = 0;
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Network net(24, seed);
    std::mt19937 random(seed);
    std::vector<xir::Op*> maps = {net.Conv(net.first)};
    const auto recent = [&] {
      return maps[maps.size() - 1 - random() % std::min<size_t>(maps.size(), 4)];
    };
    for (int i = 0; i < 16; ++i) {
      xir::Op* const x = recent();
      const auto kind = random() % 6;
      maps.push_back(kind < 2    ? net.Softmax(x)
                     : kind == 2 ? net.Conv(x)
                     : kind == 3 ? net.Add(x, recent())
                                 : net.Pool(x, 7));
    }
    net.Finish();
    const size_t usual = net.CompiledWith(neither).dpu_subgraphs.size();
    cuts += net.CompiledWith(cutting).dpu_subgraphs.size() > usual ? 1 : 0;
    moves += net.CompiledWith(moving).dpu_subgraphs.size() < usual ? 1 : 0;
  }
  EXPECT_GE(cuts, 3);
  EXPECT_GE(moves, 3);
}

}  // namespace
}  // namespace dpuforge::compiler
