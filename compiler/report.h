// What a compilation did, for people and for scripts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/frame_report.h"

namespace dpuforge::compiler {

struct SubgraphReport {
  std::string name;
  int operators = 0;
  int64_t instructions = 0;
  int64_t parameter_bytes = 0;
  int64_t workspace_bytes = 0;
  dpu::Usage estimate = {};
  std::vector<LayerProfile> layers = {};
};

// An op that computes on the CPU. Conversions and reshapes are not listed.
struct CpuPlacement {
  std::string name;
  std::string type;
  std::string source;  // "model.py:41", if known.
  std::string reason;
  std::string remedy = {};  // If there is one.
};

struct Report {
  std::string target;
  uint64_t fingerprint = 0;
  FrameReport frame = {};
  std::vector<SubgraphReport> dpu_subgraphs = {};
  std::vector<CpuPlacement> cpu_ops = {};
  // Modes in the code that AMD documents but its compiler has not been seen to emit.
  std::vector<std::string> unseen_modes = {};
  // The further forms in the code, by the names under which a board's self-test confirmed them.
  std::vector<std::string> confirmed_forms = {};
  // The types of the CPU's operators for which AMD's GraphRunner has no kernel.
  std::vector<std::string> graph_runner_lacks = {};
  std::vector<std::string> warnings = {};  // Not part of the text.
  std::string dump = {};  // The stage that `Options::dump` names. Nor is it part of the JSON.

  [[nodiscard]] std::string ToText() const;
  [[nodiscard]] std::string ToJson() const;
};

[[nodiscard]] std::string ToJson(const std::vector<SubgraphProfile>& profiles, double megahertz,
                                 const FrameReport& frame);

}  // namespace dpuforge::compiler
