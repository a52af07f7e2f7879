#include "quantizer/prepare/effect.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "quantizer/prepare/layer_names.h"

namespace dpuforge::quantizer {
namespace {

using Json = nlohmann::json;

void RequirePick(const xir::Graph& float_graph, const Model& model, const std::string& name,
                 const std::string& type) {
  const auto is_picked = [&](const xir::Op& op) { return IsPicked(op, name, type); };
  if (std::ranges::any_of(float_graph, is_picked) || std::ranges::any_of(model.graph(), is_picked))
    return;
  const std::string& word = name.empty() ? type : name;
  throw Error("the model has no layer {}'{}'{}; `dpuforge inspect --verbose` lists them",
              name.empty() ? "of type " : "", word, SuggestLayer(float_graph, word));
}

// The entries of `layer_quantize_config` that reach something that is rounded, or keep it float.
std::set<int> EntriesInUse(const Model& model) {
  std::set<int> used;
  const auto add = [&](const xir::Op& op) {
    for (const int entry : op.attr(kOverridesAttr, xir::Ints())) used.insert(entry);
  };
  for (const Point& point : model.plan.points) add(*point.tensor);
  for (const Int8Layer& layer : model.plan.layers) add(layer.head());
  for (const xir::Op& op : model.graph()) {
    if (op.attrs().Has(kKeepFloatAttr)) add(op);
  }
  return used;
}

void RequireSchemesApply(const Json& level, const Json& top, bool for_dpu) {
  const Json schemes = level.value("tensor_quantize_config", Json::object());
  for (const auto& [kind, scheme] : schemes.items()) {
    if (for_dpu && (kind == "input" || kind == "activation") && scheme.value("narrow_range", false))
      throw Error("'narrow_range' cannot hold for '{}', as the DPU saturates at -128; remove it",
                  kind);
    if (kind != "weights" && scheme.value("per_channel", false))
      throw Error("'per_channel' is for weights only, and not for '{}'; remove it", kind);
  }
  if (level.dump().find("\"percentage\":") != std::string::npos &&
      top.dump().find(R"("method":"percentile")") == std::string::npos)
    throw Error(R"('percentage' needs "method": "percentile"; add that, or remove it)");
}

}  // namespace

void RequireEffect(const xir::Graph& float_graph, const Model& model) {
  const Config& config = model.config;
  for (const char* key : {"keep_first_last_layer_accuracy", "keep_add_layer_accuracy"}) {
    if (config.Flag(key))
      throw Error("'{}' is not supported; set it to false, and name the layers in 'keep_float'",
                  key);
  }
  const Json top = Json::parse(config.ToJson());
  RequireSchemesApply(top, top, config.for_dpu());
  for (const std::string& name : top.value("keep_float", xir::Strings()))
    RequirePick(float_graph, model, name, name);
  const std::set<int> used = EntriesInUse(model);
  for (int index = 0; const Json& entry : top.value("layer_quantize_config", Json::array())) {
    WithContext(fmt::format("layer_quantize_config[{}]", index), [&] {
      RequirePick(float_graph, model, entry.value("layer_name", ""), entry.value("layer_type", ""));
      RequireSchemesApply(entry, top, config.for_dpu());
      if (!used.contains(index))
        throw Error("the layers that it picks are not quantized, so it has no effect; remove it");
    });
    ++index;
  }
}

}  // namespace dpuforge::quantizer
