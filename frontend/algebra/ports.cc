#include "frontend/algebra/ports.h"

namespace dpuforge::frontend {

Value AddInput(Builder& builder, int index, const Port& port, xir::DataType type) {
  builder.set_origin({port.name});
  xir::Op& op = builder.Add(
      "data", {},
      {{"shape", port.shape.empty() ? Shape{1} : port.shape}, {"data_type", type.name()}});
  NameOp(builder.graph(), op, port.name);
  MarkInput(op, index, port);
  return {builder, op, port.shape};
}

void AddResult(const Value& value, int index, const std::string& name, const std::string& dtype) {
  if (value.empty()) throw Error("output '{}' has no elements, which an xmodel cannot hold", name);
  AddOutput(value.builder().graph(), value.op(), index,
            {.name = name, .shape = value.shape(), .dtype = dtype});
}

}  // namespace dpuforge::frontend
