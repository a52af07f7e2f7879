#include "frontend/import.h"

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "passes/passes.h"

namespace dpuforge::frontend {
namespace {

xir::Graph ImportXmodel(const std::string& path) {
  xir::Graph graph = LoadModel(path);
  if (IsQuantized(graph)) {
    throw Error("'{}' is quantized already; compile or run it, or give the float model", path);
  }
  WithContext(path, [&] { passes::Optimize(graph); });
  return graph;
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

xir::Graph LoadOrImport(const std::string& path) {
  const std::string extension = Extension(path);
  return extension == ".pt2" || extension == ".onnx" ? ImportFile(path) : LoadModel(path);
}

xir::Graph ImportFile(const std::string& path, const ImportOptions& options) {
  const std::string extension = Extension(path);
  if (extension == ".xmodel" && !options.outputs.empty())
    throw UsageError("'{}' is an xmodel, which cannot be cut; cut the model that it came from",
                     path);
  if (extension == ".xmodel") return ImportXmodel(path);
  const std::string bytes = ReadFile(path);
  if (extension != ".pt2" && extension != ".onnx") {
    throw Error(
        "'{}' is not a .pt2, .onnx or .xmodel file; save a PyTorch model with torch.export.save",
        path);
  }
  const std::string name = ValidUtf8(std::filesystem::path(path).stem().string());
  return WithContext(path, [&] {
    return extension == ".pt2" ? ImportPt2(bytes, name, options)
                               : ImportOnnx(bytes, path, name, options);
  });
}

}  // namespace dpuforge::frontend
