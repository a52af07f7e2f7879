// The commands of the `dpuforge` program.
#pragma once

#include <string>

#include "cli/program.h"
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

// Calibrates a model on --data, and returns it quantized.
xir::Graph QuantizeOnData(const std::string& model_path);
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
