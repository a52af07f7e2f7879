// Calibrates a model on --data, for the commands that quantize it or analyze it.
#pragma once

#include <gflags/gflags.h>

#include <string>
#include <vector>

#include "quantizer/calibrator.h"

DECLARE_bool(finetune);
DECLARE_bool(force);

namespace dpuforge::cli {

// A command's `own` flags, and those that these functions read.
[[nodiscard]] std::vector<std::string> WithDataFlags(std::vector<std::string> own);

// From --config and --keep_float.
[[nodiscard]] quantizer::Config ConfigFromFlags();

// `ImportModel`, which throws UsageError as early as it can if there is no data.
[[nodiscard]] xir::Graph ImportForData(const std::string& path);

[[nodiscard]] quantizer::QuantInfo CalibrateOnData(const xir::Graph& float_graph);
[[nodiscard]] quantizer::Analysis AnalyzeOnData(const xir::Graph& float_graph);

}  // namespace dpuforge::cli
