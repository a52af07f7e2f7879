// An ONNX model, through the import rules and the passes.
#include "frontend/import.h"
#include "tests/fuzz/kernels.h"
#include "tests/fuzz/support.h"

namespace dpuforge::fuzz {

void Read(std::string_view input) {
  RunKernels(frontend::ImportOnnx(std::string(input), "absent/model.onnx", "model", {}));
}

std::string Mutate(std::string_view input, Random& random) { return MutateMessage(input, random); }

}  // namespace dpuforge::fuzz
