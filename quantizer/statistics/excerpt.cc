#include "quantizer/statistics/excerpt.h"

#include <unordered_map>
#include <unordered_set>

#include "op_registry/builder.h"
#include "op_registry/model/signature.h"
#include "runtime/executor.h"

namespace dpuforge::quantizer {
namespace {

Port PortOf(const xir::Op& op) {
  return {.name = op.name(), .shape = op.shape(), .dtype = NumpyName(op.data_type())};
}

}  // namespace

Ops InputsOf(const xir::Graph& graph) { return runtime::OpsOf(SignatureOf(graph).inputs); }

Ops OutputsOf(const xir::Graph& graph) {
  Ops outputs = runtime::OpsOf(SignatureOf(graph).outputs);
  for (const xir::Op*& output : outputs) output = &output->input();
  return outputs;
}

Cone::Cone(const Ops& outputs, FunctionRef<bool(const xir::Op&)> known) {
  std::unordered_set<const xir::Op*> seen;
  std::vector<std::pair<const xir::Op*, bool>> stack;  // And whether its producers are done.
  for (const xir::Op* output : outputs) stack.emplace_back(output, false);
  while (!stack.empty()) {
    const auto [op, ready] = stack.back();
    stack.pop_back();
    if (ready) ops.push_back(op);
    if (!seen.insert(op).second) continue;
    if (known(*op)) {
      inputs.push_back(op);
      continue;
    }
    stack.emplace_back(op, true);
    for (const xir::Op* producer : op->producers()) {
      if (!seen.contains(producer)) stack.emplace_back(producer, false);
    }
  }
}

xir::Graph Excerpt(const Ops& inputs, const Ops& outputs) {
  xir::Graph graph("excerpt");
  std::unordered_map<const xir::Op*, xir::Op*> copies;
  for (int index = 0; const xir::Op* input : inputs) {
    Builder builder(graph, Origin{"excerpt input"});
    xir::Op& data = builder.Add(
        "data", {}, {{"shape", input->shape()}, {"data_type", input->data_type().name()}});
    MarkInput(data, index++, PortOf(*input));
    copies[input] = input->type() == "fix" ? &builder.Add("fix", {&data}, input->attrs()) : &data;
  }
  for (const xir::Op* op :
       Cone(outputs, [&](const xir::Op& op) { return copies.contains(&op); }).ops) {
    std::vector<xir::Arg> args = op->args();
    for (xir::Arg& arg : args) {
      for (xir::Op*& producer : arg.ops) producer = copies.at(producer);
    }
    copies[op] = &graph.Add(
        {graph.UniqueName(op->name()), op->type(), std::move(args), op->attrs(), op->output()});
  }
  for (int index = 0; const xir::Op* output : outputs)
    AddOutput(graph, *copies.at(output), index++, PortOf(*output));
  FinishModel(graph);
  return graph;
}

}  // namespace dpuforge::quantizer
