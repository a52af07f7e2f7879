#include <glog/logging.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/common/progress.h"
#include "cli/dpuforge/calibration.h"
#include "cli/dpuforge/commands.h"
#include "cli/dpuforge/data_flags.h"
#include "cli/dpuforge/profile.h"
#include "op_registry/model/formats.h"
#include "quantizer/apply/quantize.h"
#include "steps/evaluation.h"
#include "steps/steps.h"

DEFINE_string(
    target, "",
    "A stock design (kv260, pynq, kv260-smartcam), a size (B1600), a DPU name, a fingerprint, an "
    "arch.json or a board.json.");
DEFINE_string(schedule, "fast",
              "'serial' emits the naive plan with no overlap, for debugging on a board.");
DEFINE_string(dump, "", "Print a stage in place of the report: layers, segments, banks or tasks.");

namespace dpuforge::cli {
namespace {

steps::Compilation CompilationFromFlags() {
  if (FLAGS_target.empty())
    throw UsageError(
        "--target is missing; give a board such as kv260, an arch.json or a board.json");
  steps::Compilation compilation(FLAGS_target, FLAGS_schedule);
  compilation.options.dump = FLAGS_dump;
  compilation.options.frame.camera = CameraFromFlags();
  compiler::CheckOptions(compilation.options);
  return compilation;
}

std::string CompiledPath(const std::string& model_path) {
  return OutputPath(model_path,
                    fmt::format("{}_{}.xmodel", ModelStem(model_path), ModelStem(FLAGS_target)));
}

void Print(const compiler::Report& report, const std::string& path,
           const nlohmann::json& more = nlohmann::json::object()) {
  for (const std::string& warning : report.warnings)
    LOG(WARNING) << "warning: " << Printable(warning);
  if (!FLAGS_json && !FLAGS_dump.empty()) return fmt::print("{}", report.dump);
  if (!FLAGS_json) return fmt::print("{}Wrote {}\n", report.ToText(), Printable(path));
  auto json = nlohmann::json::parse(report.ToJson());
  json.update(more);
  if (!FLAGS_dump.empty()) json["dump"] = report.dump;
  json["output"] = ValidUtf8(path);
  fmt::print("{}\n", json.dump(2));
}

void Compile(const Arguments& operands) {
  const steps::Compilation compilation = CompilationFromFlags();
  const std::string path = CompiledPath(operands[0]);
  Print(compilation.Write(operands[0], path), path);
}

void Deploy(const Arguments& operands) {
  if (IsCheckpoint(operands[0]) && FLAGS_target.empty()) FLAGS_target = steps::kUsualTarget;
  const steps::Compilation compilation = CompilationFromFlags();
  const std::string path = CompiledPath(operands[0]);
  quantizer::RequireDpu(ConfigFromFlags());
  const xir::Graph graph = ImportForData(operands[0]);
  const quantizer::QuantInfo info = CalibrateOnData(graph);
  if (!FLAGS_json) fmt::print("{}", info.check.ToText());
  const xir::Graph quantized = steps::Quantize(graph, info, FLAGS_force, "--force", path);
  const compiler::Report report = compilation.Write(quantized, operands[0], path);
  if (!FLAGS_json) Print(report, path);
  const std::vector<steps::Score> scores = steps::CompareIfLabelled(
      graph, quantized, ChoiceFromFlags(), FLAGS_threads, Shown("Evaluating"));
  nlohmann::json more = {{"check", nlohmann::json::parse(info.check.ToJson())}};
  if (!scores.empty()) more["evaluation"] = nlohmann::json::parse(ToJson(scores));
  if (FLAGS_json) return Print(report, path, more);
  if (!scores.empty()) fmt::print("{}", ToText(scores));
}

}  // namespace

Command CompileCommand() {
  return {"dpuforge compile",
          "MODEL",
          "Compiles a quantized model, or a compiled one again, for one DPU.",
          {"target", "output", "schedule", "camera", "dump", "plugin", "json"},
          1,
          1,
          Compile};
}

Command DeployCommand() {
  std::vector<std::string> flags = CompileCommand().flags;
  flags.emplace_back("force");
  return {"dpuforge deploy",
          "MODEL",
          "Calibrates, quantizes and compiles a float model in one step.",
          WithDataFlags(flags),
          1,
          1,
          Deploy};
}

}  // namespace dpuforge::cli
