// The steps from a model file to a compiled one, as the command line and Python both take them.
#pragma once

#include <string>
#include <string_view>

#include "compiler/compiler.h"
#include "frontend/import.h"
#include "quantizer/prepare/quant_info.h"

namespace dpuforge::steps {

// For an Ultralytics model that is deployed with no target.
inline constexpr std::string_view kUsualTarget = "kv260";

// A quantized or compiled xmodel as it is, and any other model as `frontend::ImportFile` gives it.
[[nodiscard]] xir::Graph LoadAtAnyStage(const std::string& path,
                                        const frontend::ImportOptions& options);

// Throws Error if an output of the calibrated model is mostly noise. `flag` is how the user asks
// for the model anyway. With an `output`, the calibration is first saved in a folder beside that.
void RequireSignal(const quantizer::QuantInfo& info, std::string_view flag,
                   const std::string& output = "");

// For a calibration that has not been saved: the quantized graph, which is refused as above unless
// `force` is set.
[[nodiscard]] xir::Graph Quantize(const xir::Graph& float_graph, const quantizer::QuantInfo& info,
                                  bool force, std::string_view flag, const std::string& output);

// Making one checks the settings, so that a wrong one is refused before any long work.
struct Compilation {
  Compilation(const std::string& target_text, std::string_view schedule);

  // Compiles a quantized or compiled graph, or a float one that brings its scales, and writes it.
  // Errors start with `name`.
  [[nodiscard]] compiler::Report Write(xir::Graph graph, std::string_view name,
                                       const std::string& output) const;
  // The same for the model in a file.
  [[nodiscard]] compiler::Report Write(const std::string& model_path,
                                       const std::string& output) const;

  dpu::Target target;
  compiler::Options options;
};

}  // namespace dpuforge::steps
