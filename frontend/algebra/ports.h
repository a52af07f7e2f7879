// The two ends of a model that is being imported.
#pragma once

#include "frontend/algebra/value.h"
#include "op_registry/model/signature.h"

namespace dpuforge::frontend {

Value AddInput(Builder& builder, int index, const Port& port, xir::DataType type);
// `dtype` is NumPy's name of the type that the user sees.
void AddResult(const Value& value, int index, const std::string& name, const std::string& dtype,
               std::optional<Levels> levels = std::nullopt);

}  // namespace dpuforge::frontend
