#include "quantizer/prepare/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "op_registry/int8/int8_registry.h"
#include "quantizer/prepare/layer_names.h"

namespace dpuforge::quantizer {

using Json = nlohmann::json;

struct Config::Document {
  Json json;
};

namespace {

constexpr int64_t kMaxConfigBytes = 1 << 24;
constexpr int kMaxDepth = 8;
constexpr std::array kKinds = {"input", "weights", "bias", "activation"};

// A key's value here shows its type. A list of words gives the choices, of which the first is the
// default.
const Json& Keys(std::string_view section) {
  static const Json keys = Json::parse(R"({
    "top": {"target_device": ["DPU", "CPU", "GPU"], "include_cle": true, "include_bias_corr": true,
            "convert_relu6_to_relu": false, "convert_silu_to_hswish": false,
            "convert_sigmoid_to_hsigmoid": false, "convert_leaky_slope": false,
            "join_outputs": false,
            "keep_first_last_layer_accuracy": false, "keep_add_layer_accuracy": false,
            "onnx_opset_version": 0, "keep_float": [], "quantizable_data_type": [],
            "overall_quantize_config": {}, "tensor_quantize_config": {}, "layer_quantize_config": []},
    "layer": {"layer_type": "", "layer_name": "", "quantizable_data_type": [],
              "overall_quantize_config": {}, "tensor_quantize_config": {}},
    "kinds": {"input": {}, "weights": {}, "bias": {}, "activation": {}},
    "scheme": {"datatype": ["int", "bfloat16", "float16", "float32"], "bit_width": 0,
               "method": ["diffs", "maxmin", "percentile", "entropy", "mse", "moving_average"],
               "round_mode": ["std_round", "half_up", "half_down", "half_even"],
               "scale_type": ["poweroftwo", "float"], "symmetry": true, "signed": true,
               "per_channel": false, "narrow_range": false, "percentage": 0.5,
               "calib_statistic_method": ["modal", "max", "mean", "median"]}})");
  return keys.at(std::string(section));
}

void CheckChoice(const std::string& key, const Json& value, const xir::Strings& choices) {
  const std::string word = value.is_string() ? value.get<std::string>() : value.dump();
  if (std::ranges::count(choices, word) > 0) return;
  throw Error("'{}' cannot be '{}'{}; the choices are {}", key, word, Suggestion(word, choices),
              Join(choices, ", "));
}

// Drops the keys that are null, which Vitis AI's files use for "not given".
void CheckSection(Json& object, std::string_view section) {
  if (!object.is_object()) throw Error("{:.40} stands where an object belongs", object.dump());
  const Json& keys = Keys(section);
  for (auto item = object.begin(); item != object.end();) {
    const std::string& key = item.key();
    if (!keys.contains(key)) {
      xir::Strings known;
      for (const auto& entry : keys.items()) known.push_back(entry.key());
      throw Error("unknown key '{}'{}; the keys here are {}", key, Suggestion(key, known),
                  Join(known, ", "));
    }
    if (item->is_null()) {
      item = object.erase(item);
      continue;
    }
    const Json& example = keys[key];
    if (example.is_array() && !example.empty()) {
      CheckChoice(key, *item, example);
    } else if (example.is_number_float() ? !item->is_number() : item->type() != example.type()) {
      throw Error("'{}' must be of type {}, and not {:.40}", key,
                  example.is_number_integer() ? "whole number" : example.type_name(), item->dump());
    }
    ++item;
  }
}

void CheckScheme(Json& scheme) {
  CheckSection(scheme, "scheme");
  if (scheme.contains("bit_width") && (scheme["bit_width"] < 2 || scheme["bit_width"] > 32))
    throw Error("'bit_width' is {}; give 2 to 32", scheme["bit_width"].dump());
  if (const double share = scheme.value("percentage", 100.0); share <= 0 || share > 100)
    throw Error("'percentage' is {}; give more than 0, and up to 100", share);
}

void CheckLevel(Json& level, std::string_view section) {
  CheckSection(level, section);
  for (const Json& kind : level.value("quantizable_data_type", Json::array()))
    CheckChoice("quantizable_data_type", kind, {kKinds.begin(), kKinds.end()});
  if (level.contains("overall_quantize_config")) CheckScheme(level["overall_quantize_config"]);
  if (!level.contains("tensor_quantize_config")) return;
  CheckSection(level["tensor_quantize_config"], "kinds");
  for (Json& scheme : level["tensor_quantize_config"]) CheckScheme(scheme);
}

void Override(Scheme& scheme, const Json& json) {
  const auto read = [&](const char* key, auto& field) { field = json.value(key, field); };
  read("datatype", scheme.datatype);
  read("bit_width", scheme.bit_width);
  read("method", scheme.method);
  read("round_mode", scheme.round_mode);
  read("scale_type", scheme.scale_type);
  read("calib_statistic_method", scheme.calib_statistic_method);
  read("symmetry", scheme.symmetry);
  read("signed", scheme.is_signed);
  read("per_channel", scheme.per_channel);
  read("narrow_range", scheme.narrow_range);
  read("percentage", scheme.percentage);
}

// At the top, the list of kinds says which are rounded. In a layer's entry it says which kinds the
// entry is about.
Scheme Resolve(const Json& top, Kind kind, const xir::Ints& entries) {
  const char* name = kKinds[static_cast<size_t>(kind)];
  const auto lists = [&](const Json& level) {
    return !level.contains("quantizable_data_type") ||
           std::ranges::count(level["quantizable_data_type"], name) > 0;
  };
  Scheme scheme;
  const auto apply = [&](const Json& level) {
    Override(scheme, level.value("overall_quantize_config", Json::object()));
    if (kind != Kind::kWeights) scheme.per_channel = false;
    Override(scheme,
             level.value("tensor_quantize_config", Json::object()).value(name, Json::object()));
  };
  apply(top);
  if (!lists(top)) scheme.datatype = "float32";
  for (const int index : entries) {
    if (const Json& entry = top.at("layer_quantize_config").at(index); lists(entry)) apply(entry);
  }
  return scheme;
}

bool KeepsFloat(const Json& top, const xir::Ints& entries) {
  return std::ranges::all_of(std::array{Kind::kWeights, Kind::kActivation}, [&](Kind kind) {
    return Resolve(top, kind, entries).datatype == "float32";
  });
}

const char* WhyNotForDpu(const Scheme& scheme, Kind kind) {
  const bool parameter = kind == Kind::kWeights || kind == Kind::kBias;
  if (scheme.datatype != "int") return "computes in integers alone";
  if (scheme.per_channel) return "has one scale for a whole tensor";
  if (scheme.scale_type != "poweroftwo") return "scales by shifting, so only by powers of two";
  if (!scheme.symmetry || !scheme.is_signed) return "has signed values and no zero point";
  if (kind == Kind::kWeights ? scheme.bit_width > 8 : scheme.bit_width != 8)
    return "holds 8 bits, and only weights may use fewer";
  if (!parameter && scheme.round_mode != "std_round" && scheme.round_mode != "half_up")
    return "rounds ties up";
  return nullptr;
}

void CheckForDpu(const Json& top, const xir::Ints& entries) {
  if (!entries.empty() && KeepsFloat(top, entries)) return;
  for (size_t index = 0; index < kKinds.size(); ++index) {
    const auto kind = static_cast<Kind>(index);
    if (const char* reason = WhyNotForDpu(Resolve(top, kind, entries), kind)) {
      throw Error(
          "the scheme for '{}' does not suit the DPU, which {}; change it, or set "
          "\"target_device\" "
          "to \"CPU\" to simulate it and export it to ONNX",
          kKinds[index], reason);
    }
  }
}

Json Parse(const std::string& text) {
  try {
    return Json::parse(
        text,
        [keys = std::vector<std::set<std::string>>()](int depth, Json::parse_event_t event,
                                                      const Json& item) mutable {
          if (depth > kMaxDepth) throw Error("it nests deeper than any configuration does");
          if (event == Json::parse_event_t::object_start) keys.emplace_back();
          if (event == Json::parse_event_t::object_end) keys.pop_back();
          if (event == Json::parse_event_t::key &&
              !keys.back().insert(item.get<std::string>()).second)
            throw Error("the key {} is given twice; keep one", item.dump());
          return true;
        },
        true, true);
  } catch (const Json::exception& error) {
    throw Error("it is not JSON: {}", ValidUtf8(error.what()));
  }
}

std::vector<xir::Op*> Pick(xir::Graph& graph, const std::string& name, const std::string& type) {
  std::vector<xir::Op*> picked = graph.ops();
  std::erase_if(picked, [&](const xir::Op* op) { return !IsPicked(*op, name, type); });
  return picked;
}

}  // namespace

std::pair<double, double> Scheme::levels() const {
  const double count = std::ldexp(1.0, bit_width);
  if (!is_signed) return {0, count - 1};
  return {(narrow_range ? 1 : 0) - count / 2, count / 2 - 1};
}

Config::Config(const std::string& json) {
  Json top = Parse(json);
  CheckLevel(top, "top");
  if (!std::ranges::all_of(top.value("keep_float", Json::array()), [](const Json& name) {
        return name.is_string() && !name.get<std::string>().empty();
      }))
    throw Error("'keep_float' must list names or types of layers");
  const bool dpu = top.value("target_device", "DPU") == "DPU";
  if (dpu) CheckForDpu(top, {});
  for (int index = 0;
       top.contains("layer_quantize_config") && index < std::ssize(top["layer_quantize_config"]);
       ++index) {
    WithContext(fmt::format("layer_quantize_config[{}]", index), [&] {
      Json& entry = top["layer_quantize_config"][index];
      CheckLevel(entry, "layer");
      if (entry.value("layer_name", "").empty() == entry.value("layer_type", "").empty())
        throw Error("give either 'layer_name' or 'layer_type'");
      if (dpu) CheckForDpu(top, {index});
    });
  }
  document_ = std::make_shared<const Document>(Document{std::move(top)});
}

Config Config::Load(const std::string& path) {
  const std::string text = ReadText(path, kMaxConfigBytes);
  return WithContext(path, [&] { return Config(text); });
}

Config Config::With(const std::string& json) const {
  Json joined = document_->json;
  const Json added = Parse(json);
  for (const auto& [key, value] : added.items()) {
    if (value.is_array() && joined.contains(key)) {
      joined[key].insert(joined[key].end(), value.begin(), value.end());
    } else {
      joined[key] = value;
    }
  }
  return Config(joined.dump());
}

std::string Config::ToJson() const { return document_->json.dump(); }

bool Config::for_dpu() const { return document_->json.value("target_device", "DPU") == "DPU"; }

bool Config::Flag(const std::string& key) const {
  return document_->json.value(key, Keys("top").at(key).get<bool>());
}

void Config::MarkLayers(xir::Graph& graph) const {
  const Json& top = document_->json;
  for (const std::string& name : top.value("keep_float", xir::Strings())) {
    for (xir::Op* op : Pick(graph, name, name)) op->attrs().Set(kKeepFloatAttr, true);
  }
  for (int index = 0; const Json& entry : top.value("layer_quantize_config", Json::array())) {
    for (xir::Op* op : Pick(graph, entry.value("layer_name", ""), entry.value("layer_type", ""))) {
      xir::Ints entries = op->attr(kOverridesAttr, xir::Ints());
      if (std::ranges::count(entries, index) > 0) continue;
      entries.insert(std::ranges::upper_bound(entries, index), index);
      op->attrs().Set(kOverridesAttr, entries);
      if (KeepsFloat(top, entries)) op->attrs().Set(kKeepFloatAttr, true);
    }
    ++index;
  }
}

Scheme Config::SchemeOf(Kind kind, std::initializer_list<const xir::Op*> layer) const {
  std::set<int> entries;
  for (const xir::Op* op : layer) {
    for (const int entry : op->attr(kOverridesAttr, xir::Ints())) entries.insert(entry);
  }
  return Resolve(document_->json, kind, {entries.begin(), entries.end()});
}

}  // namespace dpuforge::quantizer
