// A call of an operator that has no import rule.
#pragma once

#include "frontend/algebra/value.h"
#include "op_registry/custom/custom_call.h"

namespace dpuforge::frontend {

// `call` need not list its inputs. A result with a negative extent is one that the source model
// does not record; the user's shape rule must then give it, or a declared bound the
// first one. Only an operator with a bound takes counted rows.
[[nodiscard]] Values CallCustom(Builder& builder, CustomCall call, const Values& inputs);

// The same for a file's node, whose inputs are known by their places, and may be absent.
[[nodiscard]] Values CallCustom(Builder& builder, const std::string& type, const xir::Attrs& attrs,
                                const std::vector<OptionalValue>& inputs,
                                const std::vector<TensorType>& results);

}  // namespace dpuforge::frontend
