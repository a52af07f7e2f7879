#pragma once

#include <cstdint>

#include "quantizer/config.h"
#include "quantizer/plan.h"
#include "quantizer/prepare.h"

namespace dpuforge::quantizer {

// A float model with all that follows from it and its configuration, before any data is seen.
struct Model {
  Model(const xir::Graph& float_graph, Config configuration);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model() = default;

  [[nodiscard]] const xir::Graph& graph() const { return prepared.graph; }
  [[nodiscard]] Scheme SchemeOf(const Point& point) const;
  [[nodiscard]] Scheme SchemeOf(const Layer& layer, size_t parameter) const;

  uint64_t digest;  // Of the float graph's parameters and input shapes.
  Config config;
  Prepared prepared;
  Plan plan;
};

}  // namespace dpuforge::quantizer
