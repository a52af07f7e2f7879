// An xmodel of any stage, as far as a session takes it.
#include "fuzz/kernels.h"
#include "fuzz/support.h"
#include "op_registry/compiled_model.h"
#include "op_registry/integer_lowering.h"
#include "op_registry/signature.h"
#include "xir/xmodel.h"

namespace dpuforge::fuzz {

void Read(std::string_view input) {
  xir::Graph graph = xir::ParseXmodel(input);
  CheckFormatVersion(graph);
  Verify(graph);
  if (!IsCompiled(graph)) LowerToIntegers(graph);
  (void)SignatureOf(graph);
  RecoverConstants(graph);
  RunKernels(graph);
}

std::string Mutate(std::string_view input, Random& random) { return MutateMessage(input, random); }

}  // namespace dpuforge::fuzz
