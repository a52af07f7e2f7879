#include "quantizer/prepare/model.h"

#include <fmt/ranges.h>

#include <cmath>

#include "base/text.h"
#include "op_registry/model/signature.h"

namespace dpuforge::quantizer {
namespace {

uint64_t DigestOf(const xir::Graph& float_graph) {
  uint64_t digest = float_graph.attrs.Get(kSourceDigestAttr, uint64_t{0});
  if (!float_graph.attrs.Has(kSourceDigestAttr)) {
    for (const xir::Op& op : float_graph)
      digest += IsConstant(op) ? Digest(ConstantBytes(op).view()) : 0;
  }
  for (const Port& input : SignatureOf(float_graph).inputs) digest += Digest(ListText(input.shape));
  return digest;
}

WeightSums SumsOf(const xir::Graph& graph) {
  WeightSums sums;
  for (const xir::Op& op : graph) {
    uint32_t index = 0;
    std::array<double, 2> sum = {};
    const auto add = [&](std::span<const float> values) {
      for (const double x : values) {
        uint32_t mixed = ++index * 0x9E3779B1U;  // The pattern is stored in users' files.
        mixed = (mixed ^ mixed >> 15) * 0x85EBCA6BU;
        if (!std::isfinite(x)) continue;
        sum[0] += x * (static_cast<int32_t>(mixed) * 0x1p-31);
        sum[1] += x * x;
      }
    };
    for (const xir::Op* operand : op.producers()) {
      if (IsConstant(*operand) && operand->data_type() == xir::kFloat32)
        add(ConstantValues<float>(*operand));
    }
    if (FormTraitsOf(op).on_cpu) {  // A normalisation has its weights in attributes.
      for (const char* name : {"gains", "offsets"}) add(op.attr(name, std::vector<float>()));
    }
    if (index > 1) sums[op.name()] = {sum[0], std::sqrt(sum[1])};
  }
  return sums;
}

Prepared WithStructure(const xir::Graph& float_graph, const Config& config,
                       const Structure& structure) {
  Prepared prepared = Prepare(float_graph, config, structure.rules);
  Saturate(prepared.graph, structure.saturations);
  StretchGates(prepared.graph, structure.gate_ranges);
  ScaleHeads(prepared.graph, structure.head_scales);
  GainTokens(prepared.graph, structure.token_gains);
  CutStreams(prepared.graph, structure.stream_cuts);
  CopyChannels(prepared.graph, structure.copies);
  for (const auto& [name, reason] : structure.float_steps) {
    if (xir::Op* op = prepared.graph.Find(name)) KeepFloat(*op, reason);
  }
  return prepared;
}

}  // namespace

Model::Model(const xir::Graph& float_graph, Config configuration, Structure decided)
    : digest(DigestOf(float_graph)),
      config(std::move(configuration)),
      structure(std::move(decided)),
      prepared(WithStructure(float_graph, config, structure)),
      plan(MakePlan(prepared.graph)),
      weight_sums(SumsOf(prepared.graph)) {}

std::string Model::Identity() const {
  return fmt::format("{:016x}", digest + Digest(fmt::format("{}", weight_sums)));
}

std::optional<std::string> FirstDifference(const WeightSums& a, const WeightSums& b) {
  constexpr double kTolerance = 1e-5;
  for (const auto& [name, sums] : a) {
    const auto other = b.find(name);
    if (other != b.end() && std::abs(sums[0] - other->second[0]) > kTolerance * sums[1])
      return name;
  }
  return std::nullopt;
}

Scheme Model::SchemeOf(const Point& point) const {
  return config.SchemeOf(
      IsInput(*point.tensor) ? Kind::kInput : Kind::kActivation,
      {point.layer ? plan.layers[*point.layer].ops.head : point.tensor, point.tensor});
}

Scheme Model::SchemeOf(const Int8Layer& layer, size_t parameter) const {
  return config.SchemeOf(parameter == 0 ? Kind::kWeights : Kind::kBias, {layer.ops.head});
}

}  // namespace dpuforge::quantizer
