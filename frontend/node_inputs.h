// The inputs of a node in a format that knows them by their places.
#pragma once

#include "frontend/algebra/value.h"

namespace dpuforge::frontend {

struct NodeInputs {
  Builder& builder;
  std::vector<OptionalValue> inputs = {};

  // The first one.
  [[nodiscard]] Value x() const { return Input(0); }

  [[nodiscard]] Value Input(size_t index) const {
    if (OptionalValue input = OptionalInput(index)) return *input;
    throw Error("its input {} is missing", index);
  }

  [[nodiscard]] OptionalValue OptionalInput(size_t index) const {
    return index < inputs.size() ? inputs[index] : std::nullopt;
  }

  [[nodiscard]] Values AllInputs() const {
    Values values = {x()};
    for (size_t i = 1; i < inputs.size(); ++i) values.push_back(Input(i));
    return values;
  }
};

}  // namespace dpuforge::frontend
