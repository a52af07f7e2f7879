// An xmodel of any stage: through the plain kernels, both backends and the compiler.
#include <algorithm>

#include "compiler/compiler.h"
#include "op_registry/int8/integer_lowering.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/model/signature.h"
#include "runtime/session.h"
#include "tests/fuzz/kernels.h"
#include "tests/fuzz/support.h"
#include "xir/xmodel.h"

namespace dpuforge::fuzz {
namespace {

void RunPlainly(xir::Graph graph) {
  if (!IsCompiled(graph)) LowerToIntegers(graph);
  (void)SignatureOf(graph);
  RecoverConstants(graph);
  RunKernels(graph);
}

void RunSession(const xir::Graph& graph, const std::string& backend) {
  Session session(graph, {.backend = backend, .threads = 1});
  std::vector<Array> inputs;
  for (const Port& port : session.signature().inputs)
    inputs.emplace_back(port.shape, port.dtype == "float32" ? xir::kFloat32 : port.op->data_type());
  (void)session.Run(ViewsOf(inputs));
}

}  // namespace

void Read(std::string_view input) {
  const xir::Graph graph = xir::ParseXmodel(input);
  CheckFormatVersion(graph);
  Verify(graph);
  Accepts([&] { RunPlainly(graph); });
  if (std::ranges::any_of(graph,
                          [](const xir::Op& op) { return op.output().elements() > kMaxElements; }))
    return;
  Accepts([&] { RunSession(graph, "host"); });
  if (IsCompiled(graph)) Accepts([&] { RunSession(graph, "sim"); });
  (void)compiler::Compile(graph, dpu::FindTargetByName("DPUCZDX8G_ISA1_B512"), {});
}

std::string Mutate(std::string_view input, Random& random) { return MutateMessage(input, random); }

}  // namespace dpuforge::fuzz
