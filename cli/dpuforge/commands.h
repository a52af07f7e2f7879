// The commands of the `dpuforge` program.
#pragma once

#include <string>

#include "cli/common/program.h"
#include "quantizer/analysis.h"
#include "xir/graph.h"

DECLARE_string(output);
DECLARE_string(target);

namespace dpuforge::cli {

Command ConvertCommand();
Command QuantizeCommand();
Command AnalyzeCommand();
Command CompileCommand();
Command DeployCommand();
Command InspectCommand();
Command DisasmCommand();
Command ProfileCommand();
Command OpsCommand();
Command NewOpCommand();

// A float graph from any model file, with --input_shape.
xir::Graph ImportModel(const std::string& path);

// A quantized model, with its figures if it has just been calibrated.
struct Loaded {
  xir::Graph graph;
  std::optional<quantizer::Check> check = std::nullopt;
};

// Calibrates a model on --data, on its way to the file `output`.
Loaded QuantizeOnData(const std::string& model_path, const std::string& output);
quantizer::Analysis AnalyzeOnData(const xir::Graph& float_graph);
std::vector<std::string> DataFlags();

// From --config and --keep_float.
quantizer::Config ConfigFromFlags();

// --output, or else `fallback` in the current folder. Throws UsageError if that is the model
// itself.
std::string OutputPath(const std::string& model_path, const std::string& fallback);

// "net" for "out/net.pt2" and for "out/net_int.xmodel".
std::string ModelStem(const std::string& path);

}  // namespace dpuforge::cli
