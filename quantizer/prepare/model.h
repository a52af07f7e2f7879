#pragma once

#include <cstdint>

#include "quantizer/prepare/config.h"
#include "quantizer/prepare/plan.h"
#include "quantizer/prepare/prepare.h"
#include "quantizer/prepare/quant_info.h"

namespace dpuforge::quantizer {

// A float model with all that follows from it and its configuration, before any data is seen.
struct Model {
  Model(const xir::Graph& float_graph, Config configuration, Structure decided = {});
  // The one that `info` was made for.
  Model(const xir::Graph& float_graph, const QuantInfo& info)
      : Model(float_graph, Config(info.config), info.structure) {}
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  [[nodiscard]] const xir::Graph& graph() const { return prepared.graph; }
  [[nodiscard]] Scheme SchemeOf(const Point& point) const;
  [[nodiscard]] Scheme SchemeOf(const Int8Layer& layer, size_t parameter) const;

  // A few bytes that are equal only for models with the same weights in the same places.
  [[nodiscard]] std::string Identity() const;

  uint64_t digest;  // Of the float graph's parameters and input shapes.
  Config config;
  Structure structure;
  Prepared prepared;
  Int8Plan plan;
  WeightSums weight_sums;  // Unlike the digest, they tell where each weight stands.
};

// A layer that both know, and whose sums differ by more than rounding does.
[[nodiscard]] std::optional<std::string> FirstDifference(const WeightSums& a, const WeightSums& b);

}  // namespace dpuforge::quantizer
