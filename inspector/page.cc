// The JSON of an inspection, and the page that draws it.
#include "compiler/estimate/usage_json.h"
#include "inspector/views.h"

namespace dpuforge::inspector {
namespace {

using nlohmann::json;

constexpr std::string_view kPage =
#include "report.inc"
    ;
constexpr std::string_view kDataMark = "INSPECTION_JSON";

json LayerJson(const InspectedLayer& layer) {
  json error;
  if (layer.error)
    error = {{"snr_db", layer.error->snr_db},
             {"clipped", layer.error->clipped},
             {"share", layer.error->share}};
  return {{"name", layer.name},     {"type", layer.type},         {"device", layer.device},
          {"shape", layer.shape},   {"subgraph", layer.subgraph}, {"inputs", layer.inputs},
          {"module", layer.module}, {"source", layer.source},     {"reason", layer.reason},
          {"remedy", layer.remedy}, {"estimate", layer.usage},    {"error", error},
          {"cpu_ms", layer.cpu_ms}};
}

json InspectionJson(const Inspection& inspection) {
  json result = {{"model", inspection.model},
                 {"target", inspection.target},
                 {"mhz", inspection.megahertz},
                 {"estimated_ms", inspection.Milliseconds(inspection.usage.cycles)},
                 {"estimate", inspection.usage},
                 {"subgraphs", json::array()},
                 {"layers", json::array()},
                 {"cpu_groups", json::array()},
                 {"analysis", nullptr},
                 {"notes", inspection.notes}};
  result.update(inspection.frame.ToJson());
  for (const Subgraph& subgraph : inspection.subgraphs) {
    result["subgraphs"].push_back({{"name", subgraph.name},
                                   {"device", subgraph.device},
                                   {"start_cycle", std::llround(subgraph.start)},
                                   {"estimate", subgraph.usage}});
  }
  for (const InspectedLayer& layer : inspection.layers)
    result["layers"].push_back(LayerJson(layer));
  for (const CpuGroup& group : GroupByReason(inspection))
    result["cpu_groups"].push_back(
        {{"reason", group.reason}, {"remedy", group.remedy}, {"layers", group.layers}});
  if (const auto& analysis = inspection.analysis)
    result["analysis"] = {{"samples", analysis->samples},
                          {"snr_db", analysis->snr_db},
                          {"keep_float", analysis->keep_float}};
  return result;
}

std::string Dump(const json& value, int indent) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

}  // namespace

std::string ToJson(const Inspection& inspection) { return Dump(InspectionJson(inspection), 2); }

std::string ToHtml(const Inspection& inspection) {
  json data = InspectionJson(inspection);
  for (int engine = 0; engine < dpu::kEngineCount; ++engine) {
    const std::string name(dpu::EngineName(static_cast<dpu::Engine>(engine)));
    json& spans = data["timeline"][name] = json::array();
    for (const Span& span : inspection.timeline[engine])
      spans.push_back({std::llround(span.start), std::llround(span.end), span.layer});
  }
  std::string escaped;  // Without a '<', no name can end the element that holds it.
  for (const char c : Dump(data, -1))
    escaped += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return std::string(kPage).replace(kPage.find(kDataMark), kDataMark.size(), escaped);
}

}  // namespace dpuforge::inspector
