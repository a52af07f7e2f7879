#include "compiler/estimate/profile.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "compiler/estimate/attribution.h"

namespace dpuforge::compiler {
namespace {

SubgraphProfile ProfileOf(const DpuSubgraph& subgraph, const xir::Attrs& attrs) {
  const dpu::Program program = subgraph.Decode();
  const std::vector<dpu::Usage> usages = dpu::EstimateInstructions(program, subgraph.target);
  const std::vector<int> ops = AttributeInstructions(subgraph, attrs, program);
  SubgraphProfile profile = {subgraph.name, subgraph.target.name(), {}, {}};
  for (const xir::Op* op : subgraph.ops) profile.layers.push_back({op->name(), op->type(), {}});
  for (size_t index = 0; index < program.size(); ++index) {
    profile.usage += usages[index];
    profile.layers[ops[index]].usage += usages[index];
  }
  std::erase_if(profile.layers, [](const LayerProfile& layer) {
    return layer.usage.cycles == 0 && std::ranges::max(layer.usage.busy_cycles) == 0;
  });
  return profile;
}

std::string Row(const dpu::Usage& usage, double megahertz, std::string_view type,
                std::string_view name) {
  const auto& busy = usage.busy_cycles;
  return fmt::format("{:9.3f} {:10.0f} {:10} {:10} {:9.0f} {:9.0f} {:9.0f} {:9.0f}  {} {}\n",
                     usage.cycles / megahertz / 1000, usage.cycles, usage.loaded_bytes,
                     usage.saved_bytes, busy[0], busy[1], busy[2], busy[3], type, name);
}

}  // namespace

std::vector<SubgraphProfile> Profile(const xir::Graph& graph) {
  if (!graph.root) return {};
  std::vector<SubgraphProfile> profiles;
  for (const DpuSubgraph& subgraph : DpuSubgraphsOf(graph)) {
    const auto node = std::ranges::find(graph.root->children, subgraph.name, &xir::Subgraph::name);
    profiles.push_back(WithContext(fmt::format("subgraph '{}'", subgraph.name),
                                   [&] { return ProfileOf(subgraph, node->attrs); }));
  }
  return profiles;
}

std::string ToText(const SubgraphProfile& profile, double megahertz) {
  std::string text = fmt::format("{} for {}, estimated at {} MHz\n", Printable(profile.name),
                                 profile.target, megahertz);
  text += fmt::format("{:>9} {:>10} {:>10} {:>10} {:>9} {:>9} {:>9} {:>9}  layer\n", "ms", "cycles",
                      "bytes in", "bytes out", "LOAD", "SAVE", "CONV", "MISC");
  for (const LayerProfile& layer : profile.layers)
    text += Row(layer.usage, megahertz, Printable(layer.type), Printable(layer.name));
  text += Row(profile.usage, megahertz, "in", "all");
  text += fmt::format("{:42}", "");
  for (const double busy : profile.usage.busy_cycles)
    text += fmt::format(" {:8.0f}%", 100 * busy / std::max(profile.usage.cycles, 1.0));
  return text + "  of the time busy\n";
}

}  // namespace dpuforge::compiler
