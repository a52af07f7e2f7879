// From another framework's model to a float xmodel graph.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "xir/graph.h"

namespace dpuforge::frontend {

struct ImportOptions {
  // For a model that leaves sizes open: a shape for each input, in order.
  std::vector<xir::Shape> input_shapes = {};
  // Tensors or layers at which the model ends, in place of its own outputs.
  std::vector<std::string> outputs = {};
};

// A float model in any format that op_registry/model/formats.h lets us import. The graph is named
// after the file. Errors name it too.
[[nodiscard]] xir::Graph ImportFile(const std::string& path, const ImportOptions& options = {});

// Also true of a file whose format is unknown.
[[nodiscard]] bool IsXmodel(const std::string& path);

// An xmodel of any stage as it is, and any other model imported.
[[nodiscard]] xir::Graph LoadOrImport(const std::string& path);

// The stem of its file, or the name of its folder.
[[nodiscard]] std::string ModelName(const std::string& path);

// Where an imported graph computes otherwise than its source, which the user should be told.
[[nodiscard]] std::vector<std::string> ImportNotes(const xir::Graph& graph);

// The contents of the file at `path`, beside which any external data lies.
[[nodiscard]] xir::Graph ImportOnnx(const std::string& bytes, const std::string& path,
                                    const std::string& name, const ImportOptions& options);

// The contents of a file from `torch.export.save`.
[[nodiscard]] xir::Graph ImportPt2(std::string_view bytes, const std::string& name,
                                   const ImportOptions& options = {});

// The contents of a TFLite file. They must be aligned as a string's are.
[[nodiscard]] xir::Graph ImportTflite(std::string_view bytes, const std::string& name,
                                      const ImportOptions& options = {});
// Sorted.
[[nodiscard]] std::vector<std::string> KnownTfliteOperators();

}  // namespace dpuforge::frontend
