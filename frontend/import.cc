#include "frontend/import.h"

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "frontend/python_export.h"
#include "op_registry/model/formats.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "passes/passes.h"

namespace dpuforge::frontend {
namespace {

xir::Graph ImportXmodel(const std::string& path, const ImportOptions& options) {
  if (!options.outputs.empty())
    throw UsageError("'{}' is an xmodel, which cannot be cut; cut the model that it came from",
                     path);
  xir::Graph graph = LoadModel(path);
  if (IsQuantized(graph)) {
    throw Error("'{}' is quantized already; compile or run it, or give the float model", path);
  }
  WithContext(path, [&] { passes::Optimize(graph); });
  return graph;
}

std::string ThroughTensorFlow(const std::string& path, Format format,
                              const ImportOptions& options) {
  std::vector<std::string> arguments = {format == Format::kKeras ? "keras" : "saved_model"};
  for (const xir::Shape& shape : options.input_shapes) arguments.push_back(ListText(shape));
  return ReadFile(PythonExport("tensorflow", path, arguments).at("model"));
}

}  // namespace

std::vector<std::string> ImportNotes(const xir::Graph& graph) {
  const Signature signature = SignatureOf(graph);
  for (const std::vector<Port>& ports : {signature.inputs, signature.outputs}) {
    for (const Port& port : ports) {
      if (port.dtype == "float64")
        return {fmt::format("'{}' is float64, but the model is computed in float32", port.name)};
    }
  }
  return {};
}

std::string ModelName(const std::string& path) {
  std::error_code ignored;
  std::filesystem::path place = std::filesystem::absolute(path, ignored).lexically_normal();
  if (!place.has_filename() || place.filename() == "saved_model.pb") place = place.parent_path();
  return std::filesystem::is_directory(place, ignored) ? place.filename() : place.stem();
}

bool IsXmodel(const std::string& path) {
  const FormatInfo* info = FindFormat(path);
  return info == nullptr || info->format == Format::kXmodel;
}

xir::Graph LoadOrImport(const std::string& path) {
  return IsXmodel(path) ? LoadModel(path) : ImportFile(path);
}

xir::Graph ImportFile(const std::string& path, const ImportOptions& options) {
  const FormatInfo* info = FindFormat(path);
  if (info == nullptr) {
    if (!std::filesystem::is_directory(path)) (void)ReadFile(path);  // It may be missing.
    throw Error(
        "'{}' is no model that dpuforge knows; give a SavedModel's folder, or one of {}. Save a "
        "PyTorch model with torch.export.save",
        path, ImportedExtensions());
  }
  const Format format = info->format;
  if (format == Format::kXmodel) return ImportXmodel(path, options);
  if (format == Format::kUltralytics || format == Format::kOther)
    throw Error("{}", info->Refusal(path));
  const bool converts = format == Format::kKeras || format == Format::kSavedModel;
  const std::string bytes = converts ? ThroughTensorFlow(path, format, options) : ReadFile(path);
  const std::string name = ValidUtf8(ModelName(path));
  return WithContext(path, [&] {
    if (format == Format::kPt2) return ImportPt2(bytes, name, options);
    if (format == Format::kOnnx) return ImportOnnx(bytes, path, name, options);
    return ImportTflite(bytes, name, options);
  });
}

}  // namespace dpuforge::frontend
