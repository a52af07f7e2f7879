#include <nlohmann/json.hpp>

#include <glog/logging.h>
#include "base/error.h"
#include "base/text.h"
#include "cli/dpuforge/commands.h"
#include "compiler/compiler.h"
#include "frontend/import.h"
#include "quantizer/apply/quantize.h"
#include "xir/xmodel.h"

DEFINE_string(
    target, "",
    "A board (kv260, zcu102, zcu104), a size (B1600), a DPU name, a fingerprint or an arch.json.");
DEFINE_string(schedule, "fast",
              "'serial' emits the naive plan with no overlap, for debugging on a board.");

namespace dpuforge::cli {
namespace {

Loaded LoadQuantized(const std::string& path, const std::string& /*output*/) {
  std::vector<std::string> notes;
  xir::Graph graph = frontend::LoadOrImport(path);
  graph = WithContext(path, [&] { return quantizer::AdoptGivenScales(std::move(graph), notes); });
  for (const std::string& note : notes) LOG(WARNING) << "note: " << note;
  return {std::move(graph)};
}

// The flags are checked before `load`, which may take long.
void CompileWith(const std::string& model_path, decltype(&QuantizeOnData) load) {
  if (FLAGS_target.empty())
    throw UsageError("--target is missing; give a board such as kv260, or an arch.json");
  if (FLAGS_schedule != "fast" && FLAGS_schedule != "serial")
    throw UsageError("--schedule must be fast or serial, not '{}'", FLAGS_schedule);
  const dpu::Target target = dpu::FindTarget(FLAGS_target);
  const std::string path = OutputPath(
      model_path, fmt::format("{}_{}.xmodel", ModelStem(model_path), ModelStem(FLAGS_target)));
  Loaded quantized = load(model_path, path);
  const compiler::Result result = WithContext(model_path, [&] {
    return compiler::Compile(std::move(quantized.graph), target,
                             {.serial = FLAGS_schedule == "serial"});
  });
  xir::SaveXmodel(result.graph, path);
  for (const std::string& warning : result.report.warnings) LOG(WARNING) << "warning: " << warning;
  if (!FLAGS_json) return fmt::print("{}Wrote {}\n", result.report.ToText(), path);
  auto json = nlohmann::json::parse(result.report.ToJson());
  if (quantized.check) json["check"] = nlohmann::json::parse(quantized.check->ToJson());
  json["output"] = ValidUtf8(path);
  fmt::print("{}\n", json.dump(2));
}

}  // namespace

Command CompileCommand() {
  return {"dpuforge compile",
          "MODEL",
          "Compiles a quantized model, or a compiled one again, for one DPU.",
          {"target", "output", "schedule", "plugin", "json"},
          1,
          1,
          [](const Arguments& operands) { CompileWith(operands[0], LoadQuantized); }};
}

Command DeployCommand() {
  std::vector<std::string> flags = CompileCommand().flags;
  std::ranges::copy(DataFlags(), std::back_inserter(flags));
  flags.emplace_back("force");
  return {"dpuforge deploy",
          "MODEL",
          "Calibrates, quantizes and compiles a float model in one step.",
          flags,
          1,
          1,
          [](const Arguments& operands) { CompileWith(operands[0], QuantizeOnData); }};
}

}  // namespace dpuforge::cli
