// Where the time and the DDR traffic of a compiled model go, by the cycle model. It takes AMD's
// programs as well as ours.
#pragma once

#include <string>
#include <vector>

#include "dpu/timing.h"
#include "xir/graph.h"

namespace dpuforge::compiler {

// Layers overlap. Each is given the cycles by which its instructions advance the program's end.
struct LayerProfile {
  std::string name;
  std::string type;
  dpu::Usage usage;
};

struct SubgraphProfile {
  std::string name;
  std::string target;
  dpu::Usage usage;
  std::vector<LayerProfile> layers;  // Those that have instructions.
};

// In running order. Throws Error if a program is damaged.
[[nodiscard]] std::vector<SubgraphProfile> Profile(const xir::Graph& graph);

// A table, with times for a DPU clock of `megahertz`.
[[nodiscard]] std::string ToText(const SubgraphProfile& profile, double megahertz);

}  // namespace dpuforge::compiler
