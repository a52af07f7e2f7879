// The commands of the `dpuforge` program.
#pragma once

#include <string>

#include "cli/common/program.h"
#include "frontend/import.h"

DECLARE_string(output);
DECLARE_string(target);

namespace dpuforge::cli {

Command ConvertCommand();
Command QuantizeCommand();
Command AnalyzeCommand();
Command CompileCommand();
Command DeployCommand();
Command EvaluateCommand();
Command InspectCommand();
Command DisasmCommand();
Command ProfileCommand();
Command OpsCommand();
Command NewOpCommand();

// A command's `own` flags, and those that `ImportModel` reads.
std::vector<std::string> WithImportFlags(std::vector<std::string> own);

// Loads a model, by default as a float graph, and prints the notes on it. Without --data, a
// checkpoint sets that to what it was trained on.
xir::Graph ImportModel(const std::string& path,
                       decltype(&frontend::ImportFile) load = frontend::ImportFile);

// --output, or else `fallback` in the current folder. Throws UsageError if that is the model
// itself.
std::string OutputPath(const std::string& model_path, const std::string& fallback);

// "net" for "out/net.pt2" and for "out/net_int.xmodel".
std::string ModelStem(const std::string& path);

}  // namespace dpuforge::cli
