// An estimate as JSON, in the compiler's report and the inspector's alike.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

#include "dpu/timing.h"

template <>
struct nlohmann::adl_serializer<dpuforge::dpu::Usage> {
  static void to_json(json& out, const dpuforge::dpu::Usage& usage) {
    using namespace dpuforge;
    out = {{"cycles", std::llround(usage.cycles)},
           {"loaded_bytes", usage.loaded_bytes},
           {"saved_bytes", usage.saved_bytes}};
    for (int engine = 0; engine < dpu::kEngineCount; ++engine) {
      out["busy_cycles"][std::string(dpu::EngineName(static_cast<dpu::Engine>(engine)))] =
          std::llround(usage.busy_cycles[engine]);
    }
  }
};
