// Models that AMD's compiler made, against the outputs of AMD's simulator and of real boards.
#include <algorithm>
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "compiler/compiler.h"
#include "dpu/token_check.h"
#include "dpu/unseen.h"
#include "op_registry/registry.h"
#include "runtime/session.h"
#include "tests/support/support.h"
#include "xir/xmodel.h"

namespace dpuforge {
namespace {

using Json = nlohmann::json;

std::string VendorPath(const std::string& file) { return test::SharedPath("vendor/" + file); }

Json GoldenSubgraphs(const std::string& file) {
  const Json golden = Json::parse(ReadFile(VendorPath("golden.json")));
  for (const Json& model : golden["models"]) {
    if (model["file"] == file) return model["subgraphs"];
  }
  throw Error("golden.json lacks {}", file);
}

void ExpectGoldenOutputs(Session& session, const Json& golden) {
  ASSERT_EQ(session.dpu_subgraphs().size(), golden.size());
  for (const Json& subgraph : golden) {
    for (const Json& example : subgraph["cases"]) {
      std::deque<std::string> bytes;
      std::map<std::string, ArrayView> inputs;
      for (const Json& in : example["inputs"]) {
        const xir::Shape shape = in["shape"];
        bytes.push_back(
            test::SeededBytes(xir::ElementCount(shape), in["seed"], in["lo"], in["hi"]));
        inputs.emplace(in["name"], ArrayView(shape, xir::kInt8, bytes.back().data()));
      }
      const auto outputs = session.RunSubgraph(subgraph["name"], inputs);
      ASSERT_EQ(outputs.size(), example["outputs"].size());
      for (const Json& out : example["outputs"])
        EXPECT_EQ(test::Sha256(outputs.at(out["name"]).data), out["sha256"].get<std::string>())
            << out["name"];
    }
  }
}

class VendorModel : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { REQUIRE_SHARED_DATA(); }
  static std::string file() { return GetParam() + ".xmodel"; }
};

// A field that the reader dropped would be missing from both graphs, so the size is compared too.
TEST_P(VendorModel, SurvivesReadingAndWriting) {
  const std::string original = ReadFile(VendorPath(file()));
  const xir::Graph graph = xir::ParseXmodel(original);
  const std::string rewritten = xir::SerializeXmodel(graph);
  EXPECT_TRUE(xir::ParseXmodel(rewritten) == graph);
  EXPECT_EQ(rewritten.size(), original.size());
}

TEST_P(VendorModel, CodeDecodesAndEncodesToTheSameBytes) {
  const xir::Graph graph = LoadModel(VendorPath(file()));
  const Json golden = GoldenSubgraphs(file());
  const std::vector<DpuSubgraph> subgraphs = DpuSubgraphsOf(graph);
  ASSERT_EQ(subgraphs.size(), golden.size());
  for (size_t i = 0; i < subgraphs.size(); ++i) {
    const std::string text = dpu::Disassemble(subgraphs[i].Decode());
    EXPECT_EQ(test::Sha256(text), golden[i]["disassembly_sha256"].get<std::string>());
    EXPECT_EQ(test::Sha256(dpu::Encode(dpu::Assemble(text))),
              golden[i]["mc_code_sha256"].get<std::string>());
  }
}

TEST_P(VendorModel, PassesTheRaceCheckButNotWithoutATokenPair) {
  const xir::Graph graph = LoadModel(VendorPath(file()));
  for (const DpuSubgraph& subgraph : DpuSubgraphsOf(graph)) {
    dpu::Program program = subgraph.Decode();
    EXPECT_LE(dpu::CheckTokens(program, subgraph.target).max_lead, dpu::kMaxTokenLead);
    // The first wait for a LOAD, and the signal that it pairs with.
    const unsigned load = dpu::EngineBit(dpu::Engine::kLoad);
    dpu::Instruction& waiter = *std::ranges::find_if(program, [&](const auto& i) {
      return i.engine() != dpu::Engine::kLoad && (i.waits() & load) != 0;
    });
    const unsigned receiver = dpu::EngineBit(waiter.engine());
    dpu::Instruction& signaller = *std::ranges::find_if(program, [&](const auto& i) {
      return i.engine() == dpu::Engine::kLoad && (i.signals() & receiver) != 0;
    });
    waiter.set_waits(waiter.waits() & ~load);
    signaller.set_signals(signaller.signals() & ~receiver);
    EXPECT_ERROR(dpu::CheckTokens(program, subgraph.target), "races with");
  }
}

TEST_P(VendorModel, SimGivesTheGoldenHashes) {
  Session session(VendorPath(file()), {.backend = "sim"});
  ExpectGoldenOutputs(session, GoldenSubgraphs(file()));
}

TEST_P(VendorModel, HostGivesTheGoldenHashes) {
  for (const bool plain : {false, true}) {
    Session session(VendorPath(file()), {.threads = 2, .plain_kernels = plain});
    ExpectGoldenOutputs(session, GoldenSubgraphs(file()));
  }
}

TEST_P(VendorModel, UsesNoAddressingThatWeCallUnseen) {
  const xir::Graph graph = LoadModel(VendorPath(file()));
  for (const DpuSubgraph& subgraph : DpuSubgraphsOf(graph)) {
    const dpu::Unseen unseen = dpu::FindUnseen(subgraph.Decode(), subgraph.target);
    EXPECT_THAT(unseen.addressing, testing::IsEmpty());
    for (const dpu::FormInfo& info : dpu::AllForms())
      EXPECT_TRUE(info.documented || !unseen.forms[IndexOf(info.form)]) << info.name;
  }
}

// The golden file finds subgraphs and tensors by AMD's names, so those must have been kept.
TEST_P(VendorModel, CompiledAgainGivesTheGoldenHashesAtLessCost) {
  const xir::Graph theirs = LoadModel(VendorPath(file()));
  const compiler::Result ours = compiler::Compile(theirs, DpuSubgraphsOf(theirs)[0].target);
  for (const char* backend : {"host", "sim"}) {
    Session session(xir::ParseXmodel(xir::SerializeXmodel(ours.graph)), {.backend = backend});
    ExpectGoldenOutputs(session, GoldenSubgraphs(file()));
  }
  double cycles = 0;
  double bytes = 0;
  for (const compiler::SubgraphProfile& profile : compiler::Profile(theirs)) {
    cycles += profile.usage.cycles;
    bytes += static_cast<double>(profile.usage.ddr_bytes());
  }
  double cycle_ratio = 0;
  double byte_ratio = 0;
  for (const compiler::SubgraphReport& report : ours.report.dpu_subgraphs) {
    cycle_ratio += report.estimate.cycles / cycles;
    byte_ratio += static_cast<double>(report.estimate.ddr_bytes()) / bytes;
  }
  EXPECT_LT(cycle_ratio, 1);
  EXPECT_LE(byte_ratio, 1);
}

// A CONV takes at least one cycle for each step of the array, so a layer that was given another's
// instructions would fall short.
TEST_P(VendorModel, ProfileFindsEachLayersInstructions) {
  const xir::Graph graph = LoadModel(VendorPath(file()));
  const dpu::Target target = DpuSubgraphsOf(graph)[0].target;
  std::map<std::string, dpu::Usage> usages;
  for (const compiler::SubgraphProfile& profile : compiler::Profile(graph)) {
    for (const compiler::LayerProfile& layer : profile.layers) usages[layer.name] = layer.usage;
  }
  for (const xir::Op& op : graph) {
    const auto& busy = usages[op.name()].busy_cycles;
    const double conv = busy[dpu::EngineIndex(dpu::Engine::kConv)];
    if (op.type() == "conv2d-fix") {
      const int64_t products =
          op.output().elements() / op.shape()[3] * op.input(0, "weights").output().elements();
      EXPECT_GT(conv * target.group_banks * target.lanes * target.lanes, products) << op.name();
    } else if (op.type() == "depthwise-conv2d-fix" || op.type() == "pool-fix" ||
               op.type() == "eltwise-fix") {
      EXPECT_GT(busy[dpu::EngineIndex(dpu::Engine::kMisc)], 0) << op.name();
      EXPECT_EQ(conv, 0) << op.name();
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, VendorModel,
                         testing::Values("tf2_custom_op.v3.0.b4096", "pointpillars.v3.0.b4096",
                                         "yolox_nano.b4096", "yolox_nano.b512", "zero_dce.b4096",
                                         "hand_signs.b4096", "clothes_gan.b1600"));

// The figures are those of the implementation with which the model was fitted to boards.
TEST(CycleModel, GivesThePublishedEstimates) {
  REQUIRE_SHARED_DATA();
  const std::map<std::string, std::vector<int64_t>> published = {
      {"tf2_custom_op.v3.0.b4096", {11'508, 522}},
      {"pointpillars.v3.0.b4096", {1'382'594, 5'202'380}},
      {"yolox_nano.b4096", {1'064'507}},
      {"yolox_nano.b512", {3'619'975}},
      {"zero_dce.b4096", {265'745, 2'708'865}},
      {"hand_signs.b4096", {59'091}},
      {"clothes_gan.b1600", {519'129}}};
  for (const auto& [model, expected] : published) {
    std::vector<int64_t> cycles;
    for (const compiler::SubgraphProfile& profile :
         compiler::Profile(LoadModel(VendorPath(model + ".xmodel"))))
      cycles.push_back(std::llround(profile.usage.cycles));
    EXPECT_EQ(cycles, expected) << model;
  }
}

TEST(VendorQuantizedModel, CompilesToWhatAmdsCompilerComputes) {
  REQUIRE_SHARED_DATA();
  const xir::Graph compiled =
      compiler::Compile(LoadModel(VendorPath("VoxelNet_int.xmodel")), dpu::FindTarget("kv260"))
          .graph;
  for (const char* backend : {"host", "sim"}) {
    Session session(compiled, {.backend = backend});
    Json golden = GoldenSubgraphs("pointpillars.v3.0.b4096.xmodel");
    for (size_t i = 0; i < golden.size(); ++i) {  // Only the names of results are the user's.
      const DpuSubgraph& ours = session.dpu_subgraphs()[i];
      golden[i]["name"] = ours.name;
      for (Json& example : golden[i]["cases"])
        example["inputs"][0]["name"] = ours.inputs[0].op->output().name;
      if (i == 0) golden[i]["cases"][0]["outputs"][0]["name"] = ours.outputs[0].op->output().name;
    }
    ExpectGoldenOutputs(session, golden);
  }
}

struct Detection {
  int category;
  double score;
  std::array<double, 4> corners;
};

double Overlap(const Detection& a, const Detection& b) {
  const auto area = [](const std::array<double, 4>& c) {
    return std::max(0.0, c[2] - c[0]) * std::max(0.0, c[3] - c[1]);
  };
  const double common =
      area({std::max(a.corners[0], b.corners[0]), std::max(a.corners[1], b.corners[1]),
            std::min(a.corners[2], b.corners[2]), std::min(a.corners[3], b.corners[3])});
  return common / (area(a.corners) + area(b.corners) - common);
}

// YOLOX's decoding, as the program on the board did it, for a 1280x720 picture scaled by 0.325.
std::vector<Detection> DetectBall(Session& session) {
  const std::string picture = ReadFile(VendorPath("orange_ball.int8"));
  const DpuSubgraph& subgraph = session.dpu_subgraphs()[0];
  std::vector<Detection> candidates;
  for (const auto& [name, map] :
       session.RunSubgraph(subgraph.name, {{subgraph.inputs[0].op->output().name,
                                            {{1, 416, 416, 3}, xir::kInt8, picture.data()}}})) {
    const int side = map.shape[1];
    const double stride = 416.0 / side / 0.325;
    for (int cell = 0; cell < side * side; ++cell) {
      std::array<double, 85> t = {};
      std::ranges::transform(map.values<int8_t>().subspan(cell * t.size(), t.size()), t.begin(),
                             [](int8_t q) { return q / 4.0; });
      const auto* best = std::max_element(t.begin() + 5, t.end());
      double sum = 0;
      for (const double logit : std::span(t).subspan(5)) sum += std::exp(logit - *best);
      const auto [row, column] = std::div(cell, side);
      const double x = (t[0] + column) * stride;
      const double y = (t[1] + row) * stride;
      const double w = std::exp(t[2]) * stride / 2;
      const double h = std::exp(t[3]) * stride / 2;
      candidates.push_back({static_cast<int>(best - t.begin()) - 5,
                            1 / (1 + std::exp(-t[4])) / sum,
                            {x - w, y - h, x + w, y + h}});
    }
  }
  std::ranges::sort(candidates, std::greater<>(), &Detection::score);
  std::vector<Detection> kept;
  for (const Detection& next : candidates) {
    if (next.score > 0.1 && std::ranges::all_of(kept, [&](const Detection& other) {
          return Overlap(next, other) <= 0.45;
        }))
      kept.push_back(next);
  }
  return kept;
}

void ExpectWhatBoardsPrinted(Session& session) {
  const std::vector<Detection> printed = {
      {49, 0.56179011, {458.11553955, 125.8078537, 821.88452148, 489.57681274}},
      {60, 0.11786249, {40.24644089, 0, 1239.75366211, 720}}};
  const std::vector<Detection> found = DetectBall(session);
  ASSERT_EQ(found.size(), printed.size());
  for (size_t i = 0; i < found.size(); ++i) {
    EXPECT_EQ(found[i].category, printed[i].category);
    EXPECT_NEAR(found[i].score, printed[i].score, 1e-6);
    for (size_t k = 0; k < 4; ++k)
      EXPECT_NEAR(std::clamp(found[i].corners[k], 0.0, k % 2 == 0 ? 1280.0 : 720.0),
                  printed[i].corners[k], 1e-3);
  }
}

TEST(Boards, YoloxCompiledAgainForEachSizeGivesTheirDetections) {
  REQUIRE_SHARED_DATA();
  const xir::Graph theirs = LoadModel(VendorPath("yolox_nano.b4096.xmodel"));
  for (const char* size : {"B512", "B800", "B1024", "B1152", "B1600", "B2304", "B3136", "B4096"}) {
    SCOPED_TRACE(size);
    Session session(compiler::Compile(theirs, dpu::FindTarget(size)).graph, {.backend = "sim"});
    EXPECT_EQ(session.dpu_subgraphs()[0].target.name(), std::string("DPUCZDX8G_ISA1_") + size);
    ExpectWhatBoardsPrinted(session);
  }
}

TEST(Boards, SimulatorReproducesTheirYoloxDetections) {
  REQUIRE_SHARED_DATA();
  for (const char* file : {"yolox_nano.b4096.xmodel", "yolox_nano.b512.xmodel"}) {
    Session session(VendorPath(file), {.backend = "sim"});
    ExpectWhatBoardsPrinted(session);
  }
}

}  // namespace
}  // namespace dpuforge
