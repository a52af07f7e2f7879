#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/dpuforge/calibration.h"
#include "cli/dpuforge/commands.h"
#include "cli/dpuforge/data_flags.h"
#include "cli/dpuforge/profile.h"
#include "inspector/views.h"
#include "op_registry/model/signature.h"
#include "steps/steps.h"

DECLARE_double(mhz);
DEFINE_string(report, "", "An .html file to write: the graph, each layer's cost and the timeline.");
DEFINE_string(picture, "", "A .png, .svg or .gv file to write the graph to, through Graphviz.");
DEFINE_bool(verbose, false, "List every layer, with its name, device and time.");

namespace dpuforge::cli {
namespace {

// A flag that would have no effect is refused.
void CheckDataFlags(const std::string& path, bool is_float) {
  for (const std::string& flag : WithDataFlags({})) {
    const bool imports = flag != "input_shape" && std::ranges::count(WithImportFlags({}), flag) > 0;
    if (!IsGiven(flag.c_str()) || flag == "threads" || imports) continue;
    if (!is_float)
      throw UsageError("--{} needs the float model, and '{}' is quantized", flag, path);
    if (FLAGS_data.empty() && flag != "config" && flag != "keep_float" && flag != "input_shape")
      throw UsageError("--{} needs --data", flag);
  }
}

void InspectModel(const Arguments& operands) {
  const std::string& path = operands[0];
  const std::string format = FLAGS_picture.empty() ? "" : inspector::PictureFormat(FLAGS_picture);
  if (!FLAGS_report.empty() && !Extension(FLAGS_report).starts_with(".htm"))
    throw UsageError("--report must end in .html, unlike '{}'", FLAGS_report);
  inspector::Options options = {.target = {}, .megahertz = {}, .config = ConfigFromFlags()};
  if (IsGiven("mhz")) options.megahertz = FLAGS_mhz;
  if (!FLAGS_target.empty()) options.target = dpu::FindTarget(FLAGS_target);
  options.frame = {runtime::FindBoardCosts(FLAGS_target), CameraFromFlags()};

  const bool analyzes = HasData();
  const xir::Graph graph = ImportModel(path, steps::LoadAtAnyStage);
  CheckDataFlags(path, !IsQuantized(graph));
  inspector::Inspection inspection =
      WithContext(path, [&] { return inspector::Inspect(graph, options); });
  if (analyzes) inspector::AddErrors(inspection, AnalyzeOnData(graph));

  fmt::print("{}", FLAGS_json ? ToJson(inspection) + "\n" : ToText(inspection, FLAGS_verbose));
  const auto write = [](const std::string& file, const std::string& content) {
    WriteFileAtomically(file, content);
    if (!FLAGS_json) fmt::print("Wrote {}\n", Printable(file));
  };
  if (!FLAGS_report.empty()) write(FLAGS_report, ToHtml(inspection));
  if (!format.empty()) write(FLAGS_picture, ToPicture(inspection, format));
}

}  // namespace

Command InspectCommand() {
  return {
      "dpuforge inspect",
      "MODEL",
      "Shows what runs on the DPU, how long it takes, and why the rest does not. Data is optional.",
      WithDataFlags({"target", "report", "picture", "verbose", "mhz", "camera", "plugin", "json"}),
      1,
      1,
      InspectModel};
}

}  // namespace dpuforge::cli
