#include "cli/dpuforge/profile.h"

#include <cmath>

#include "base/error.h"
#include "cli/dpuforge/commands.h"
#include "compiler/report.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/registry.h"

DEFINE_double(mhz, dpuforge::dpu::kUsualMegahertz, "The DPU's clock, in MHz.");
DEFINE_string(camera, "",
              "The size of the pictures from which a frame is estimated, if not 1280x720.");

namespace dpuforge::cli {
namespace {

compiler::FrameSettings SettingsFromFlags() {
  if (!std::isfinite(FLAGS_mhz) || FLAGS_mhz < 1)
    throw UsageError("--mhz must be at least 1, not {}", FLAGS_mhz);
  if (!FLAGS_target.empty()) (void)dpu::FindTarget(FLAGS_target);
  compiler::FrameSettings settings = {runtime::FindBoardCosts(FLAGS_target), CameraFromFlags()};
  if (IsGiven("mhz")) settings.costs.megahertz = FLAGS_mhz;
  return settings;
}

void PrintProfile(const xir::Graph& graph, const compiler::FrameSettings& settings) {
  const std::vector<compiler::SubgraphProfile> profiles = compiler::Profile(graph);
  if (profiles.empty())
    throw Error("it has no DPU subgraph{}", IsCompiled(graph) ? "" : "; compile it first");
  const double megahertz = settings.costs.megahertz;
  const compiler::FrameReport frame(graph, profiles, settings);
  if (FLAGS_json) return fmt::print("{}\n", compiler::ToJson(profiles, megahertz, frame));
  fmt::print("{}", frame.Opening());
  for (const compiler::SubgraphProfile& profile : profiles)
    fmt::print("\n{}", ToText(profile, megahertz));
  if (!frame.changes.empty()) fmt::print("\n{}", frame.Ending());
}

}  // namespace

std::array<int, 2> CameraFromFlags() {
  return IsGiven("camera") ? compiler::ParseCamera(FLAGS_camera) : compiler::FrameSettings().camera;
}

Command ProfileCommand() {
  return {"dpuforge profile",
          "MODEL",
          "Estimates a compiled xmodel's frame, and each layer's time, DDR traffic and engine use.",
          {"target", "mhz", "camera", "json"},
          1,
          1,
          [](const Arguments& operands) {
            const compiler::FrameSettings settings = SettingsFromFlags();
            const xir::Graph graph = LoadModel(operands[0]);
            WithContext(operands[0], [&] { PrintProfile(graph, settings); });
          }};
}

}  // namespace dpuforge::cli
