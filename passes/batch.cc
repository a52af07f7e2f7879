#include "op_registry/model/signature.h"
#include "op_registry/numeric/strides.h"
#include "passes/passes.h"
#include "passes/samples.h"

namespace dpuforge::passes {

void ReduceBatchToOne(xir::Graph& graph) {
  const Signature signature = SignatureOf(graph);
  if (signature.inputs.empty() || signature.inputs[0].shape.empty()) return;
  const int batch = signature.inputs[0].shape[0];
  if (batch == 1) return;
  const SampleFlow flow = FollowSamples(graph, batch);
  if (flow.verdict != SampleFlow::Verdict::kApart) return;
  std::vector<Port> ports = signature.inputs;
  ports.insert(ports.end(), signature.outputs.begin(), signature.outputs.end());
  bool scales = flow.scales;
  for (const Port& port : ports) {
    if (port.shape.empty() || port.shape[0] != batch) return;
    const int axis = port.order.empty() ? 0 : InverseOrder(port.order)[0];
    const auto found = flow.axes.find(port.op);
    if (found != flow.axes.end() ? found->second != SampleAxis{axis}
                                 : !RepeatsForSamples(port.op->input(), {axis}, batch)) {
      return;
    }
    scales = scales && port.shape.size() > 1;
  }
  if (!scales) return graph.attrs.Set(kSamplesApartAttr, true);
  for (xir::Op* op : graph.ops()) {
    const auto found = flow.axes.find(op);
    if (found == flow.axes.end()) continue;
    const int axis = found->second.axis;
    op->output().shape[axis] /= batch;
    if (op->type() == "strided_slice") {
      auto end = op->attr<xir::Ints>("end");
      end[axis] = op->shape()[axis];
      op->attrs().Set("end", end);
    }
    if (op->attrs().Has("shape")) op->attrs().Set("shape", op->shape());
  }
  for (Port& port : ports) {
    port.shape[0] = 1;
    SetPortLayout(*graph.Find(port.op->name()), port.shape, port.order);
  }
}

}  // namespace dpuforge::passes
