#include "frontend/algebra/ports.h"

#include "frontend/algebra/extents.h"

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

void AddResult(const Value& value, int index, const std::string& name, const std::string& dtype,
               std::optional<Levels> levels) {
  if (value.empty()) throw Error("output '{}' has no elements, which an xmodel cannot hold", name);
  Builder& builder = value.builder();
  Port port = {.name = name, .shape = value.padded().shape(), .dtype = dtype, .levels = levels};
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (value.extent(axis).is_counted()) port.counted_axes.push_back(axis);
  }
  xir::Op* op = &value.padded().op();
  if (value.is_counted()) op = &builder.Add("trim", {op, &SizesOf(builder, value.extents()).op()});
  AddOutput(builder.graph(), *op, index, port);
}

}  // namespace dpuforge::frontend
