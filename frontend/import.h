// From another framework's model to a float xmodel graph.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "xir/graph.h"

namespace dpuforge::frontend {

struct ImportOptions {
  // For an ONNX model that leaves sizes open: a shape for each input, in order.
  std::vector<xir::Shape> input_shapes = {};
  // Tensors or layers at which the model ends, in place of its own outputs.
  std::vector<std::string> outputs = {};
};

// A .pt2 file, an .onnx file or a float .xmodel, by its extension. The graph is named after the
// file. Errors name it too.
[[nodiscard]] xir::Graph ImportFile(const std::string& path, const ImportOptions& options = {});

// A .pt2 or .onnx file imported, or else an xmodel of any stage as it is.
[[nodiscard]] xir::Graph LoadOrImport(const std::string& path);

// Where an imported graph computes otherwise than its source, which the user should be told.
[[nodiscard]] std::vector<std::string> ImportNotes(const xir::Graph& graph);

// The contents of the file at `path`, beside which any external data lies.
[[nodiscard]] xir::Graph ImportOnnx(const std::string& bytes, const std::string& path,
                                    const std::string& name, const ImportOptions& options);

// The contents of a file from `torch.export.save`.
[[nodiscard]] xir::Graph ImportPt2(std::string_view bytes, const std::string& name,
                                   const ImportOptions& options = {});

}  // namespace dpuforge::frontend
