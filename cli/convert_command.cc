#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "frontend/import.h"
#include "xir/xmodel.h"

DEFINE_string(
    output, "",
    "The xmodel to write. By default it is named after the model, in the current folder.");

namespace dpuforge::cli {

std::string OutputPath(const std::string& model_path, const std::string& fallback) {
  const std::string& path = FLAGS_output.empty() ? fallback : FLAGS_output;
  if (std::error_code missing; std::filesystem::equivalent(path, model_path, missing)) {
    throw UsageError("the output would replace the model '{}'; give another --output", model_path);
  }
  return path;
}

std::string ModelStem(const std::string& path) {
  const std::string stem = std::filesystem::path(path).stem();
  return stem.ends_with("_int") ? stem.substr(0, stem.rfind('_')) : stem;
}

Command ConvertCommand() {
  return {"dpuforge convert",
          "MODEL",
          "Writes a model as a float xmodel.",
          {"output", "json"},
          1,
          1,
          [](const Arguments& operands) {
            const std::string path = OutputPath(operands[0], ModelStem(operands[0]) + ".xmodel");
            xir::SaveXmodel(frontend::ImportFile(operands[0]), path);
            fmt::print("{}\n", FLAGS_json ? nlohmann::json{{"output", ValidUtf8(path)}}.dump(2)
                                          : "Wrote " + path);
          }};
}

}  // namespace dpuforge::cli
