#include "steps/steps.h"

#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "quantizer/apply/quantize.h"
#include "quantizer/prepare/given_scales.h"
#include "quantizer/without_data.h"
#include "xir/xmodel.h"

namespace dpuforge::steps {

xir::Graph LoadAtAnyStage(const std::string& path, const frontend::ImportOptions& options) {
  if (frontend::IsXmodel(path) && options.outputs.empty()) {
    if (xir::Graph graph = LoadModel(path); IsQuantized(graph)) return graph;
  }
  return frontend::ImportFile(path, options);
}

void RequireSignal(const quantizer::QuantInfo& info, std::string_view flag,
                   const std::string& output) {
  std::optional<std::string> fault = info.check.Fault();
  if (!fault) return;
  if (const std::string folder = output + ".calibration"; !output.empty()) {
    quantizer::SaveQuantInfo(info, quantizer::QuantInfoPath(folder));
    *fault += fmt::format(" The calibration is kept in '{}'.", folder);
  }
  throw Error("{} To write the model anyway, give {}", *fault, flag);
}

xir::Graph Quantize(const xir::Graph& float_graph, const quantizer::QuantInfo& info, bool force,
                    std::string_view flag, const std::string& output) {
  if (!force) RequireSignal(info, flag, output);
  return quantizer::Quantize(float_graph, info);
}

Compilation::Compilation(const std::string& target_text, std::string_view schedule)
    : target(dpu::FindTarget(target_text)),
      options{.serial = schedule == "serial", .frame = {runtime::FindBoardCosts(target_text)}} {
  if (schedule != "fast" && schedule != "serial")
    throw UsageError("the schedule must be 'fast' or 'serial', not '{}'", schedule);
}

compiler::Report Compilation::Write(xir::Graph graph, std::string_view name,
                                    const std::string& output) const {
  std::vector<std::string> notes;
  compiler::Result result = WithContext(name, [&] {
    if (!IsQuantized(graph) && quantizer::HasGivenScales(graph))
      graph = quantizer::AdoptGivenScales(graph, quantizer::Config(), notes);
    return compiler::Compile(std::move(graph), target, options);
  });
  result.report.warnings.insert(result.report.warnings.end(), notes.begin(), notes.end());
  xir::SaveXmodel(result.graph, output);
  return std::move(result.report);
}

compiler::Report Compilation::Write(const std::string& model_path,
                                    const std::string& output) const {
  return Write(frontend::LoadOrImport(model_path), model_path, output);
}

}  // namespace dpuforge::steps
