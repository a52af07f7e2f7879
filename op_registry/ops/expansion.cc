// Derives the shape rule, the kernel and the cost of an operator that is defined by others.
#include <cstring>
#include <unordered_map>

#include "op_registry/builder.h"
#include "op_registry/ops/families.h"
#include "op_registry/registry.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

// The expansion of one op in a graph of its own, with an input for each operand.
struct Expansion {
  explicit Expansion(const xir::Op& op) {
    Builder builder(graph, Origin{op.name()});
    std::vector<xir::Arg> args;
    for (const ArgDef& def : FindOpDef(op.type())->args) {
      xir::Arg& arg = args.emplace_back(xir::Arg{std::string(def.name), {}});
      for (const xir::Op* operand : op.inputs(def.name)) {
        inputs.push_back(arg.ops.emplace_back(&builder.Add(
            "data", {},
            {{"shape", operand->shape()}, {"data_type", operand->data_type().name()}})));
      }
    }
    result = &FindOpDef(op.type())->expand({op.name(), op.type(), args, op.attrs(), op.output()},
                                           builder);
  }

  xir::Graph graph;
  std::vector<const xir::Op*> inputs;
  const xir::Op* result;
};

// Frameworks differ in the axes of length 1 that they keep, so those of a stored shape stand.
TensorType InferExpanded(const xir::Op& op) {
  const Expansion expansion(op);
  xir::Shape shape = expansion.result->shape();
  const auto long_axes = [](xir::Shape extents) {
    std::erase(extents, 1);
    return extents;
  };
  if (op.rank() > 0 && long_axes(op.shape()) == long_axes(shape)) shape = op.shape();
  return {shape, expansion.result->data_type()};
}

Kernel RunExpanded(const xir::Op& op) {
  const auto expansion = std::make_shared<const Expansion>(op);
  std::vector<Kernel> kernels;
  for (const xir::Op& step : expansion->graph) {
    const OpDef& def = *FindOpDef(step.type());
    kernels.push_back(def.prepare ? def.prepare(step) : Kernel());
  }
  return [expansion, kernels](const Call& call) {
    std::unordered_map<const xir::Op*, const void*> values;
    for (size_t i = 0; i < call.inputs.size(); ++i) values[expansion->inputs[i]] = call.inputs[i];
    std::list<Array> results;
    for (auto kernel = kernels.begin(); const xir::Op& step : expansion->graph) {
      std::vector<const void*> operands;
      for (const xir::Op* operand : Operands(step)) operands.push_back(values.at(operand));
      if (const Kernel& run = *kernel++) {
        void* result = results.emplace_back(step.shape(), step.data_type()).data.data();
        run({operands, result, call.pool});
        values[&step] = result;
      } else if (IsConstant(step)) {
        values[&step] = ConstantBytes(step).view().data();
      } else if (!operands.empty()) {
        values[&step] = operands[0];
      }
    }
    std::memcpy(call.output, values.at(expansion->result), expansion->result->output().bytes());
  };
}

Work ExpandedWork(const xir::Op& op) {
  Work work = CopyWork(Elements(op), op.data_type(), op.output().elements());
  for (const Expansion expansion(op); const xir::Op& step : expansion.graph) work.Add(WorkOf(step));
  return work;
}

}  // namespace

OpDef Expanded(const char* type, const char* doc, std::vector<ArgDef> args,
               decltype(OpDef::expand) expand) {
  return {.type = type,
          .doc = doc,
          .args = std::move(args),
          .in_xir = true,
          .infer = InferExpanded,
          .prepare = RunExpanded,
          .work = ExpandedWork,
          .expand = expand};
}

}  // namespace dpuforge::ops
