#include "vision/preprocessing.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "op_registry/model/signature.h"

namespace dpuforge::vision {
namespace {

using Json = nlohmann::json;

constexpr double kSmallestCrop = 0.01;

template <class T>
std::optional<T> Setting(const Json& settings, const char* key, const char* expected) {
  if (!settings.contains(key)) return std::nullopt;
  const Json& value = settings[key];
  try {
    T read = value.get<T>();
    if (Json(read) == value) return read;
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): reported below.
  }
  throw Error("preprocessing: {} cannot be {}; give {}", key, value.dump(), expected);
}

std::optional<std::vector<double>> PerChannel(const Json& settings, const char* key) {
  if (settings.contains(key) && settings[key].is_number())
    return std::vector{settings[key].get<double>()};
  return Setting<std::vector<double>>(settings, key, "one number, or a list of three");
}

}  // namespace

Preprocessing Preprocessing::FromJson(const std::string& text) {
  try {
    const Json json = Json::parse(text);
    return {.mean = json.at("mean").get<std::vector<double>>(),
            .std = json.at("std").get<std::vector<double>>(),
            .divisor = json.at("divisor").get<double>(),
            .bgr = json.at("bgr").get<bool>(),
            .fit = json.at("fit").get<std::string>(),
            .crop = Setting<double>(json, "crop", "a number"),
            .bits = json.value("bits", 8)};
  } catch (const Json::exception& error) {
    throw Error("the recorded preprocessing is damaged ({})", error.what());
  }
}

std::optional<Preprocessing> Preprocessing::Of(const xir::Graph& graph) {
  const auto recorded = graph.attrs.Get<std::string>(kPreprocessingAttr, "");
  if (!recorded.empty()) return FromJson(recorded);
  const std::vector<Port> inputs = SignatureOf(graph).inputs;
  if (inputs.empty() || inputs[0].dtype == "int16") return std::nullopt;
  const std::optional<Levels>& levels = inputs[0].levels;
  if (!levels) return std::nullopt;
  const double black = levels->zero + (inputs[0].dtype == "int8" ? 128 : 0);
  return Preprocessing{.mean = {black / 255}, .std = {1 / (255.0 * levels->step)}};
}

Preprocessing Preprocessing::BaseFor(const xir::Graph& graph, bool rescaled) {
  if (rescaled && !graph.attrs.Has(kPreprocessingAttr)) return {};
  return Of(graph).value_or(Preprocessing());
}

Preprocessing Preprocessing::BaseFor(const xir::Graph& graph, const std::string& json) {
  const Json given = Json::parse(json, nullptr, false);
  return BaseFor(graph,
                 given.contains("mean") || given.contains("std") || given.contains("divisor"));
}

Preprocessing Preprocessing::With(const std::string& json) const {
  const Json given = Json::parse(json, nullptr, false);
  if (!given.is_object()) throw Error("preprocessing must be a dictionary, with finite numbers");
  const std::vector<std::string> keys = {"mean", "std", "divisor", "bgr", "fit", "crop", "bits"};
  for (const auto& entry : given.items()) {
    if (std::ranges::count(keys, entry.key()) > 0) continue;
    throw Error("preprocessing has no key '{}'{}; its keys are {}", entry.key(),
                Suggestion(entry.key(), keys), Join(keys, ", "));
  }
  Preprocessing chosen = *this;
  chosen.mean = PerChannel(given, "mean").value_or(chosen.mean);
  chosen.std = PerChannel(given, "std").value_or(chosen.std);
  chosen.divisor = Setting<double>(given, "divisor", "a number").value_or(chosen.divisor);
  if (chosen.divisor != divisor) chosen.bits = 0;
  chosen.bgr = Setting<bool>(given, "bgr", "true or false").value_or(chosen.bgr);
  chosen.bits = Setting<int>(given, "bits", "8, 16 or 32").value_or(chosen.bits);
  chosen.ChooseFit(Setting<std::string>(given, "fit", "stretch, crop, letterbox or corner"),
                   Setting<double>(given, "crop", "a share such as 0.875"));
  WithContext("preprocessing", [&] { chosen.Check(""); });
  return chosen;
}

std::string Preprocessing::ToJson() const {
  Json json = {{"mean", mean}, {"std", std}, {"divisor", divisor},
               {"bgr", bgr},   {"fit", fit}, {"bits", bits}};
  if (crop) json["crop"] = *crop;
  return json.dump();
}

void Preprocessing::ChooseFit(const std::optional<std::string>& given_fit,
                              std::optional<double> given_crop) {
  const std::string chosen = given_fit.value_or(given_crop ? "crop" : fit);
  if (chosen != fit) crop = chosen == "crop" ? std::optional(kUsualCrop) : std::nullopt;
  if (given_crop) crop = given_crop;
  fit = chosen;
}

bool Preprocessing::TakesDepth(int picture_bits) const {
  if (bits != 0) return picture_bits == bits;
  // A small divisor, such as 1, asks for the values as they are. 127.5 and 255 suit only bytes.
  return divisor < 127 || (divisor <= 256) == (picture_bits == 8);
}

void Preprocessing::Check(std::string_view prefix) const {
  if (fit != "crop" && fit != "stretch" && !pads())
    throw UsageError("{}fit cannot be '{}'; give crop or stretch, or letterbox or corner to pad",
                     prefix, fit);
  if (crop && fit != "crop")
    throw UsageError("{0}crop does not go with {0}fit={1}; leave one out", prefix, fit);
  if (crop && (std::isnan(*crop) || *crop < kSmallestCrop || *crop > 1)) {
    throw UsageError("{}crop cannot be {}; give a share from {} to 1, such as 0.875 for 224 of 256",
                     prefix, *crop, kSmallestCrop);
  }
  if (bits != 0 && bits != 8 && bits != 16 && bits != 32)
    throw UsageError("{}bits cannot be {}; give 8, 16, or 32 for floats", prefix, bits);
  if ((mean.size() != 1 && mean.size() != 3) || (std.size() != 1 && std.size() != 3))
    throw UsageError("{0}mean and {0}std each take one number, or three", prefix);
  if (std::ranges::min(std) <= 0 || divisor <= 0 || !std::isfinite(divisor))
    throw UsageError("{0}std and {0}divisor must be positive", prefix);
  const double largest = TakesDepth(32) && bits != 0 ? INFINITY : (TakesDepth(16) ? 65535 : 255);
  if (std::ranges::max(mean) > largest / divisor) {
    throw UsageError(
        "{0}mean is {1}, but pixels are divided by {2} first; add {0}divisor=1 if mean and std are "
        "on the scale of 0 to {3}",
        prefix, std::ranges::max(mean), divisor, largest);
  }
}

}  // namespace dpuforge::vision
