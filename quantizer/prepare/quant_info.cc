#include "quantizer/prepare/quant_info.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "op_registry/builder.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/quantize_values.h"
#include "xir/xmodel.h"

namespace dpuforge {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ramps, slopes, offsets)
}  // namespace dpuforge

namespace dpuforge::quantizer {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputStatistics, means, variance, correlations)

namespace {

using Json = nlohmann::json;

// Format 1 comes first.
constexpr std::array kRulesOfFormats = {Rules::kExactCurves, Rules::kFloatAttention,
                                        Rules::kPresent};
constexpr int kBits = 8;
// Tuned parameters wait under this suffix until their quant_info.json is written, so that an
// interrupted save leaves either pair whole.
constexpr const char* kPending = ".new";
constexpr int kMaxDepth = 16;

// As Vitis AI writes them: a list of [bits, position] pairs for each name.
Json WritePositions(const Positions& positions) {
  Json entries = Json::object();
  for (const auto& [name, position] : positions)
    entries[name] = Json::array({Json::array({kBits, position})});
  return entries;
}

Positions ReadPositions(const Json& entries) {
  Positions positions;
  for (const auto& [name, pairs] : entries.items()) {
    const Json& position = pairs.at(0).at(1);
    if (pairs[0][0] != kBits || !position.is_number_integer() || position < -kMaxPosition ||
        position > kMaxPosition) {
      throw Error("'{}' must be [[{}, position]], with a whole position within {} of zero", name,
                  kBits, kMaxPosition);
    }
    positions[name] = position;
  }
  return positions;
}

std::map<std::string, InputStatistics> ReadStatistics(const Json& entries) {
  auto statistics = entries.get<std::map<std::string, InputStatistics>>();
  for (const auto& [name, input] : statistics) {
    if (input.variance < 0 ||
        !std::ranges::all_of(
            input.means, [](float mean) { return std::isfinite(mean); }) ||
        !std::ranges::all_of(input.correlations, [](float r) { return std::abs(r) < 1; })) {
      throw Error("the statistics of '{}' are impossible; run calib mode again", name);
    }
  }
  return statistics;
}

QuantInfo Parse(const Json& json) {
  if (!json.contains("dpuforge_format")) {
    throw Error(
        "it was not written by dpuforge, so its layer names mean nothing here; run calib mode "
        "again");
  }
  const int64_t format = json["dpuforge_format"];
  if (format < 1) throw Error("it is damaged (format {}); run calib mode again", format);
  if (format > std::ssize(kRulesOfFormats))
    throw Error("it is from a later release; upgrade dpuforge, or run calib mode again");
  return {.parameters = ReadPositions(json.at("param")),
          .activations = ReadPositions(json.at("output")),
          .statistics = ReadStatistics(json.at("statistics")),
          .gains = json.value("gains", decltype(QuantInfo::gains)()),
          .ramps = json.value("ramps", decltype(QuantInfo::ramps)()),
          .ranges = json.value("ranges", decltype(QuantInfo::ranges)()),
          .model_digest =
              ParseNumber<uint64_t>(json.at("model_digest").get<std::string>(), 16).value_or(0),
          .weight_sums = json.value("weight_sums", WeightSums()),
          .structure = {json.value("float_steps", FloatSteps()),
                        json.value("gate_ranges", GateRanges()), json.value("copies", Copies()),
                        kRulesOfFormats[format - 1], json.value("head_scales", HeadScales()),
                        json.value("stream_cuts", StreamCuts()),
                        json.value("token_gains", TokenGains()),
                        json.value("saturations", Saturations())},
          .finetuned = json.value("fast_finetuned", false),
          .samples = json.at("samples"),
          .preprocessing = json.contains("preprocessing") ? json["preprocessing"].dump() : "",
          .config = json.value("config", Json::object()).dump(),
          .notes = json.value("notes", xir::Strings())};
}

std::string TunedPath(const std::string& info_path) {
  return std::filesystem::path(info_path).replace_filename("tuned_parameters.xmodel");
}

std::string DigestText(uint64_t digest) { return fmt::format("{:016x}", digest); }

// Of what a user may edit.
std::string PositionsDigest(const QuantInfo& info) {
  return DigestText(
      Digest(Json{info.activations, info.parameters, info.structure.float_steps}.dump()));
}

// A graph of int8 constants, each named as its parameter is.
std::string SerializeTuned(const QuantInfo& info) {
  xir::Graph graph("tuned_parameters");
  for (const auto& [key, values] : info.tuned) {
    std::vector<int8_t> levels(values.size());
    QuantizeValues(values, info.parameters.at(key), levels.data(), key);
    xir::Op& constant =
        Builder(graph, Origin{"constant"})
            .Constant({static_cast<int>(levels.size())}, xir::kFixed8, xir::Bytes::Of(levels));
    constant.output().attrs = FixAttrs(info.parameters.at(key));
    NameOp(graph, constant, key);
  }
  return xir::SerializeXmodel(graph);
}

void LoadTuned(const std::string& path, const std::string& digest, QuantInfo& info) {
  std::error_code ignored;
  std::string bytes =
      std::filesystem::exists(path + kPending, ignored) ? ReadFile(path + kPending) : "";
  if (DigestText(Digest(bytes)) != digest) bytes = ReadFile(path);
  if (DigestText(Digest(bytes)) != digest)
    throw Error("'{}' is damaged, or from another run; fine-tune again", path);
  for (const xir::Op& op : xir::ParseXmodel(bytes)) {
    const std::span<const int8_t> levels = ConstantValues<int8_t>(op);
    info.tuned[op.name()].resize(levels.size());
    DequantizeValues(levels, PositionOf(op), info.tuned[op.name()].data());
  }
}

}  // namespace

std::string QuantInfoPath(const std::string& folder) {
  return std::filesystem::path(folder) / "quant_info.json";
}

void SaveQuantInfo(const QuantInfo& info, const std::string& path) {
  Json json = {{"dpuforge_format", std::ranges::find(kRulesOfFormats, info.structure.rules) -
                                       kRulesOfFormats.begin() + 1},
               {"model_digest", DigestText(info.model_digest)},
               {"samples", info.samples},
               {"param", WritePositions(info.parameters)},
               {"output", WritePositions(info.activations)},
               {"input", Json::object()},
               {"config", Json::parse(info.config)},
               {"notes", info.notes},
               {"fast_finetuned", info.finetuned},
               {"weight_sums", info.weight_sums},
               {"float_steps", info.structure.float_steps},
               {"gate_ranges", info.structure.gate_ranges},
               {"copies", info.structure.copies},
               {"head_scales", info.structure.head_scales},
               {"stream_cuts", info.structure.stream_cuts},
               {"token_gains", info.structure.token_gains},
               {"saturations", info.structure.saturations},
               {"check", Json::parse(info.check.ToJson())},
               {"checked_digest", PositionsDigest(info)},
               {"gains", info.gains},
               {"ramps", info.ramps},
               {"ranges", info.ranges},
               {"statistics", info.statistics}};
  if (!info.tuned.empty()) {
    const std::string bytes = SerializeTuned(info);
    json["tuned_digest"] = DigestText(Digest(bytes));
    WriteFileAtomically(TunedPath(path) + kPending, bytes);
  }
  if (!info.preprocessing.empty()) json["preprocessing"] = Json::parse(info.preprocessing);
  WriteFileAtomically(path, json.dump(1) + "\n");
  std::error_code ignored;  // It can be read where it is.
  if (!info.tuned.empty())
    std::filesystem::rename(TunedPath(path) + kPending, TunedPath(path), ignored);
}

QuantInfo LoadQuantInfo(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    throw Error(
        "there is no calibration at '{}'; run calib mode first, with the same output folder", path);
  }
  const std::string text = ReadText(path);
  return WithContext(path, [&] {
    try {
      const Json json = Json::parse(text, [](int depth, Json::parse_event_t, const Json&) {
        if (depth > kMaxDepth)
          throw Error("it nests deeper than any calibration does; run calib mode again");
        return true;
      });
      QuantInfo info = Parse(json);
      if (json.value("checked_digest", "") == PositionsDigest(info))
        info.check = Check::FromJson(json.at("check").dump());
      if (json.contains("tuned_digest")) LoadTuned(TunedPath(path), json["tuned_digest"], info);
      return info;
    } catch (const Json::exception& error) {
      throw Error("it is damaged ({}); run calib mode again", error.what());
    }
  });
}

}  // namespace dpuforge::quantizer
