#include "tests/board/fixture.h"

#include <algorithm>
#include <cstdlib>
#include <random>

#include "compiler/compiler.h"
#include "op_registry/builder.h"
#include "passes/passes.h"
#include "tests/support/random_graph.h"

namespace dpuforge::test {
namespace {

constexpr int kSide = 12;
constexpr int kChannels = 8;

Array Noise(const xir::Shape& shape, uint32_t seed, float deviation) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  Array array(shape, xir::kFloat32);
  std::ranges::generate(array.values<float>(), [&] { return normal(random); });
  return array;
}

xir::Graph MakeModel(Array sample, bool branches) {
  RandomNetwork network = {xir::Graph(), std::move(sample)};
  Builder builder(network.graph, Origin{"net"});
  auto convolve = [&, seed = 0](xir::Op& input) mutable {
    xir::Op& weights = builder.Constant(Noise({kChannels, 3, 3, kChannels}, ++seed, 0.12F));
    return &builder.Add("conv2d", {&input, &weights},
                        {{"kernel", xir::Ints{3, 3}},
                         {"stride", xir::Ints{1, 1}},
                         {"pad_mode", std::string("FLOOR")}});
  };
  xir::Op& input = builder.Add(
      "data", {}, {{"shape", network.input.shape}, {"data_type", xir::kFloat32.name()}});
  xir::Op& middle = builder.Add("softmax", {convolve(*convolve(input))}, {{"axis", 3}});
  xir::Strings results = {convolve(middle)->name(), middle.name()};
  if (branches) results.push_back(builder.Add("softmax", {&middle}, {{"axis", 1}}).name());
  network.graph.attrs.Set("return_ops", results);
  passes::Optimize(network.graph);
  return compiler::Compile(Quantized(network), dpu::FindTarget("kv260")).graph;
}

}  // namespace

const xir::Graph& TwoStageModel() {
  static const xir::Graph model = MakeModel(TwoStageInput(0), /*branches=*/false);
  return model;
}

Array TwoStageInput(uint32_t seed, int samples) {
  return Noise({samples, kSide, kSide, kChannels}, seed, 1);
}

xir::Graph ModelWithABranch() { return MakeModel(BranchInput(1), /*branches=*/true); }

Array BranchInput(int samples) { return Noise({samples, 4 * kSide, 4 * kSide, kChannels}, 0, 1); }

SessionOptions UseMock(const std::string& kind, const std::string& settings) {
  setenv("XILINX_XRT", MOCK_FOLDER, 1);
  setenv("XCL_EMULATION_MODE", "noop", 1);
  mock::Reset((kind == "vivado" ? "vivado_cores=2," : "") + settings);
  if (kind == "vivado") return {.backend = kind};
  return {.backend = "xrt", .xclbin = MOCK_FOLDER "/dpu2.xclbin", .packet = kind};
}

std::vector<std::string> BytesOf(Session& session, const Array& input) {
  std::vector<std::string> bytes;
  for (Array& output : session.Run(std::vector<ArrayView>{input}))
    bytes.push_back(std::move(output.data));
  return bytes;
}

std::vector<std::string> HostBytes(const Array& input) {
  return OutputsOf(TwoStageModel(), input, "host");
}

}  // namespace dpuforge::test
