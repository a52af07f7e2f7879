#include <glog/logging.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/common/model_flags.h"
#include "cli/dpuforge/commands.h"
#include "cli/dpuforge/data_flags.h"
#include "frontend/python_export.h"
#include "op_registry/model/formats.h"
#include "op_registry/model/signature.h"
#include "steps/steps.h"
#include "xir/xmodel.h"

DEFINE_string(
    output, "",
    "The xmodel to write. By default it is named after the model, in the current folder.");

DEFINE_string(input_shape, "",
              "For a model that leaves sizes open: 1x3x224x224. For several inputs, one "
              "each, with commas between.");

DEFINE_string(
    outputs, "",
    "End the model at these tensors or layers, with commas between, in place of its own outputs.");

namespace dpuforge::cli {
namespace {

// Without an input's shape, the model keeps the size that it was trained with.
xir::Graph ImportCheckpoint(const std::string& path, const frontend::ImportOptions& options) {
  std::vector<std::string> size;
  for (size_t axis = 2; !options.input_shapes.empty() && axis < options.input_shapes[0].size();
       ++axis)
    size.push_back(std::to_string(options.input_shapes[0][axis]));
  const frontend::PythonExport exported("ultralytics", path, size);
  if (FLAGS_data.empty()) FLAGS_data = exported.at("data");  // What it was trained on.
  return WithContext(path, [&] { return frontend::ImportFile(exported.at("model"), options); });
}

}  // namespace

std::vector<std::string> WithImportFlags(std::vector<std::string> own) {
  own.insert(own.end(), {"input_shape", "outputs"});
  std::ranges::copy(TaskFlags(), std::back_inserter(own));
  return own;
}

xir::Graph ImportModel(const std::string& path, decltype(&frontend::ImportFile) load) {
  frontend::ImportOptions options;
  for (const std::string_view text : Split(FLAGS_input_shape, ",")) {
    xir::Shape& shape = options.input_shapes.emplace_back();
    for (const std::string_view extent : Split(text, "xX "))
      shape.push_back(ParseNumber<int>(extent).value_or(0));
    if (shape.empty() || std::ranges::min(shape) < 1)
      throw UsageError("--input_shape cannot be '{}'; write it as 1x3x224x224", text);
  }
  for (const std::string_view name : Split(FLAGS_outputs, ","))
    options.outputs.emplace_back(Trim(name));
  xir::Graph graph = IsCheckpoint(path) ? ImportCheckpoint(path, options) : load(path, options);
  WithContext(path, [&] { ApplyTaskFlags(graph); });
  if (!FLAGS_data.empty()) data::AdoptClassNames(graph, ChoiceFromFlags());
  for (const std::string& note : frontend::ImportNotes(graph))
    LOG(WARNING) << "note: " << Printable(note);
  const std::vector<Port> inputs = SignatureOf(graph).inputs;
  const auto fits = [](const xir::Shape& given, const Port& port) {
    return given.size() == port.shape.size() &&
           std::equal(given.begin() + 1, given.end(), port.shape.begin() + 1);
  };
  if (options.input_shapes.empty() || std::ranges::equal(options.input_shapes, inputs, fits))
    return graph;
  std::vector<std::string> shapes;
  shapes.reserve(inputs.size());
  for (const Port& port : inputs) shapes.push_back(ListText(port.shape));
  throw UsageError("--input_shape={} does not fit '{}', whose inputs are fixed at {}",
                   FLAGS_input_shape, path, Join(shapes, ", "));
}

std::string OutputPath(const std::string& model_path, const std::string& fallback) {
  const std::string& path = FLAGS_output.empty() ? fallback : FLAGS_output;
  RequireOtherFile(path, model_path);
  return path;
}

std::string ModelStem(const std::string& path) {
  const std::string stem = frontend::ModelName(path);
  return stem.ends_with("_int") ? stem.substr(0, stem.rfind('_')) : stem;
}

Command ConvertCommand() {
  return {"dpuforge convert",
          "MODEL",
          "Writes a model as a float xmodel.",
          WithImportFlags({"output", "plugin", "json"}),
          1,
          1,
          [](const Arguments& operands) {
            const std::string path = OutputPath(operands[0], ModelStem(operands[0]) + ".xmodel");
            xir::SaveXmodel(ImportModel(operands[0]), path);
            fmt::print("{}\n", FLAGS_json ? nlohmann::json{{"output", ValidUtf8(path)}}.dump(2)
                                          : "Wrote " + Printable(path));
          }};
}

}  // namespace dpuforge::cli
