#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "inspector/views.h"

namespace dpuforge::inspector {
namespace {

constexpr size_t kListed = 5;
constexpr size_t kSlowest = 3;

std::string Named(const InspectedLayer& layer) {
  return Printable(layer.source.empty() ? layer.name
                                        : fmt::format("{} ({})", layer.name, layer.source));
}

std::string GroupText(const Inspection& inspection, const CpuGroup& group) {
  std::map<std::string, int> counts;
  for (const int layer : group.layers) ++counts[inspection.layers[layer].type];
  std::vector<std::string> types;
  types.reserve(counts.size());
  for (const auto& [type, count] : counts) types.push_back(fmt::format("{} x {}", count, type));
  std::string text =
      fmt::format("  {}, because {}\n", Printable(Join(types, ", ")), Printable(group.reason));
  if (!group.remedy.empty()) text += fmt::format("    Remedy: {}\n", Printable(group.remedy));
  for (size_t i = 0; i < std::min(group.layers.size(), kListed); ++i)
    text += fmt::format("      {}\n", Named(inspection.layers[group.layers[i]]));
  if (group.layers.size() > kListed)
    text += fmt::format("      and {} more\n", group.layers.size() - kListed);
  return text;
}

// The few layers with the most of something, of those that have any.
std::vector<const InspectedLayer*> Largest(const Inspection& inspection, size_t count,
                                           double (*amount)(const InspectedLayer*)) {
  std::vector<const InspectedLayer*> layers;
  for (const InspectedLayer& layer : inspection.layers) {
    if (amount(&layer) > 0) layers.push_back(&layer);
  }
  std::ranges::stable_sort(layers, std::greater(), amount);
  layers.resize(std::min(layers.size(), count));
  return layers;
}

std::string SlowestText(const Inspection& inspection) {
  std::string text;
  for (const InspectedLayer* layer :
       Largest(inspection, kSlowest, [](const InspectedLayer* l) { return l->usage.cycles; })) {
    text += fmt::format("  {:8.3f} ms {:5.1f}%  {}\n", inspection.Milliseconds(layer->usage.cycles),
                        100 * layer->usage.cycles / inspection.usage.cycles, Named(*layer));
  }
  return text.empty() ? "" : "\nSlowest on the DPU:\n" + text;
}

std::string ErrorText(const Inspection& inspection, const quantizer::Analysis& analysis) {
  std::string text = fmt::format("\nQuantized outputs: {:.1f} dB on {} samples\n", analysis.snr_db,
                                 analysis.samples);
  for (const InspectedLayer* layer : Largest(inspection, kListed, [](const InspectedLayer* l) {
         return l->error ? l->error->share : 0;
       })) {
    if (layer->error)
      text +=
          fmt::format("  {:5.1f}% of the error  {}\n", 100 * layer->error->share, Named(*layer));
  }
  if (analysis.keep_float.empty()) return text;
  return text + fmt::format("  To gain most, keep in float: {}\n",
                            Printable(Join(analysis.keep_float, ",")));
}

std::string LayerTable(const Inspection& inspection) {
  constexpr std::string_view kRow = "{:<7}{:>8}  {:<22} {:<22} {}\n";
  std::string text = "\n" + fmt::format(kRow, "Device", "ms", "Type", "Shape", "Name");
  for (const InspectedLayer& layer : inspection.layers) {
    const double ms = inspection.Milliseconds(layer.usage.cycles) + layer.cpu_ms;
    const std::string time = layer.device == "DPU" || ms > 0 ? fmt::format("{:.3f}", ms) : "";
    text += fmt::format(kRow, Printable(layer.device), time, Printable(layer.type),
                        ListText(layer.shape), Named(layer));
  }
  return text;
}

}  // namespace

std::vector<CpuGroup> GroupByReason(const Inspection& inspection) {
  std::map<std::pair<std::string, std::string>, std::vector<int>> members;
  for (int index = 0; index < std::ssize(inspection.layers); ++index) {
    const InspectedLayer& layer = inspection.layers[index];
    if (layer.device == "CPU") members[{layer.reason, layer.remedy}].push_back(index);
  }
  std::vector<CpuGroup> groups;
  groups.reserve(members.size());
  for (const auto& [why, layers] : members) groups.push_back({why.first, why.second, layers});
  std::ranges::stable_sort(groups, std::greater(), [](const CpuGroup& group) {
    return std::pair(!group.remedy.empty(), group.layers.size());
  });
  return groups;
}

std::string ToText(const Inspection& inspection, bool verbose) {
  const auto on = [&](std::string_view device) {
    return std::ranges::count(inspection.layers, device, &InspectedLayer::device);
  };
  std::string text = inspection.frame.Opening();
  text += fmt::format(
      "DPU subgraphs: {}\nEstimated DPU time: {:.3f} ms on {} at {} MHz\nOperators on the CPU: {} "
      "of {}\n",
      std::ranges::count(inspection.subgraphs, "DPU", &Subgraph::device),
      inspection.Milliseconds(inspection.usage.cycles), inspection.target, inspection.megahertz,
      on("CPU"), on("CPU") + on("DPU"));
  for (const CpuGroup& group : GroupByReason(inspection)) text += GroupText(inspection, group);
  text += SlowestText(inspection);
  if (inspection.analysis) text += ErrorText(inspection, *inspection.analysis);
  if (verbose) text += LayerTable(inspection);
  for (const std::string& note : inspection.notes) text += fmt::format("\n{}\n", Printable(note));
  return text + inspection.frame.Ending();
}

}  // namespace dpuforge::inspector
