#include "compiler/report.h"

#include <map>

#include "base/error.h"
#include "base/text.h"
#include "compiler/estimate/usage_json.h"

namespace dpuforge::compiler {

void to_json(nlohmann::json& out, const LayerProfile& layer) {
  out = {{"name", layer.name}, {"type", layer.type}, {"estimate", layer.usage}};
}

void to_json(nlohmann::json& out, const SubgraphReport& subgraph) {
  out = {{"name", subgraph.name},
         {"operators", subgraph.operators},
         {"instructions", subgraph.instructions},
         {"parameter_bytes", subgraph.parameter_bytes},
         {"workspace_bytes", subgraph.workspace_bytes},
         {"estimate", subgraph.estimate},
         {"layers", subgraph.layers}};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CpuPlacement, name, type, source, reason, remedy)

std::string Report::ToText() const {
  constexpr size_t kListedPerReason = 5;
  std::string text = frame.Opening();
  text += fmt::format("Target: {} ({:#018x})\nDPU subgraphs: {}\n", target, fingerprint,
                      dpu_subgraphs.size());
  for (const SubgraphReport& s : dpu_subgraphs) {
    text += fmt::format(
        "  {}: {} operators, {} instructions, {} bytes of parameters, {} of workspace\n",
        Printable(s.name), s.operators, s.instructions, s.parameter_bytes, s.workspace_bytes);
    text += fmt::format("    an estimated {:.0f} cycles and {} bytes of DDR traffic\n",
                        s.estimate.cycles, s.estimate.ddr_bytes());
  }
  text += fmt::format("Operators on the CPU: {}\n", cpu_ops.size());
  std::map<std::string, std::vector<const CpuPlacement*>> by_reason;
  for (const CpuPlacement& op : cpu_ops)
    by_reason[op.type + ", because " + op.reason +
              (op.remedy.empty() ? "" : "; remedy: " + op.remedy)]
        .push_back(&op);
  for (const auto& [reason, ops] : by_reason) {
    text += fmt::format("  {} x {}\n", ops.size(), Printable(reason));
    for (size_t i = 0; i < std::min(ops.size(), kListedPerReason); ++i) {
      text += fmt::format("      {}{}\n", Printable(ops[i]->name),
                          ops[i]->source.empty() ? "" : " (" + Printable(ops[i]->source) + ")");
    }
  }
  if (!unseen_modes.empty())
    text += fmt::format("Documented by AMD, but not seen in its compiler's code: {}\n",
                        Join(unseen_modes, ", "));
  if (!confirmed_forms.empty())
    text +=
        fmt::format("Forms in use that the board has confirmed: {}\n", Join(confirmed_forms, ", "));
  if (!graph_runner_lacks.empty())
    text += fmt::format("dpuforge runs these, but AMD's GraphRunner has no kernel for them: {}\n",
                        Printable(Join(graph_runner_lacks, ", ")));
  return text + frame.Ending();
}

std::string Report::ToJson() const {
  nlohmann::json all = frame.ToJson();
  all.update({{"target", target},
              {"fingerprint", fmt::format("{:#018x}", fingerprint)},
              {"dpu_subgraphs", dpu_subgraphs},
              {"cpu_ops", cpu_ops},
              {"unseen_modes", unseen_modes},
              {"confirmed_forms", confirmed_forms},
              {"graph_runner_lacks", graph_runner_lacks},
              {"warnings", warnings}});
  return all.dump(2);
}

std::string ToJson(const std::vector<SubgraphProfile>& profiles, double megahertz,
                   const FrameReport& frame) {
  nlohmann::json subgraphs = nlohmann::json::array();
  for (const SubgraphProfile& profile : profiles) {
    subgraphs.push_back({{"name", profile.name},
                         {"target", profile.target},
                         {"estimate", profile.usage},
                         {"estimated_ms", profile.usage.cycles / megahertz / 1000},
                         {"layers", profile.layers}});
  }
  nlohmann::json all = frame.ToJson();
  all.update({{"mhz", megahertz}, {"dpu_subgraphs", subgraphs}});
  return all.dump(2);
}

}  // namespace dpuforge::compiler
