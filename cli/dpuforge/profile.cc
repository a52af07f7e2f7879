#include <cmath>

#include "base/error.h"
#include "cli/dpuforge/commands.h"
#include "compiler/report.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/registry.h"

DEFINE_double(mhz, dpuforge::dpu::kUsualMegahertz, "The DPU's clock, in MHz.");

namespace dpuforge::cli {
namespace {

void PrintProfile(const xir::Graph& graph) {
  const std::vector<compiler::SubgraphProfile> profiles = compiler::Profile(graph);
  if (profiles.empty())
    throw Error("it has no DPU subgraph{}", IsCompiled(graph) ? "" : "; compile it first");
  if (FLAGS_json) return fmt::print("{}\n", compiler::ToJson(profiles, FLAGS_mhz));
  for (const compiler::SubgraphProfile& profile : profiles)
    fmt::print("{}{}", &profile == profiles.data() ? "" : "\n", ToText(profile, FLAGS_mhz));
}

}  // namespace

Command ProfileCommand() {
  return {"dpuforge profile",
          "MODEL",
          "Estimates the time, DDR traffic and engine use of each layer of a compiled xmodel.",
          {"mhz", "json"},
          1,
          1,
          [](const Arguments& operands) {
            if (!std::isfinite(FLAGS_mhz) || FLAGS_mhz < 1)
              throw UsageError("--mhz must be at least 1, not {}", FLAGS_mhz);
            const xir::Graph graph = LoadModel(operands[0]);
            WithContext(operands[0], [&] { PrintProfile(graph); });
          }};
}

}  // namespace dpuforge::cli
