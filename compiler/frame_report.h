// The estimate of a whole frame, as every report begins and ends with it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/changes.h"

namespace dpuforge::compiler {

struct FrameReport {
  FrameReport() = default;
  // The arguments are those of `EstimateFrame`.
  FrameReport(const xir::Graph& graph, const std::vector<SubgraphProfile>& profiles,
              const FrameSettings& settings);

  [[nodiscard]] std::string Opening() const;
  [[nodiscard]] std::string Ending() const;
  // An object of `frame_ms`, `fps`, `frame` and `changes`.
  [[nodiscard]] nlohmann::json ToJson() const;

  FrameEstimate estimate;  // Without its steps.
  std::string method;
  std::vector<Change> changes;
  std::unordered_map<std::string, double> cpu_ms;  // By the name of an op that computes.
};

// From such a text as "1920x1080". Throws UsageError for any other.
[[nodiscard]] std::array<int, 2> ParseCamera(const std::string& text);

}  // namespace dpuforge::compiler
