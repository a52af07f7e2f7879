#include "frontend/aten/node.h"

#include <algorithm>

namespace dpuforge::frontend::aten {

const Argument* Node::Find(std::string_view name) const {
  const auto found = std::ranges::find(arguments_, name, &Argument::name);
  return found != arguments_.end() && !found->is_none() ? &*found : nullptr;
}

const Number& Node::NumberOf(std::string_view name) const {
  const Argument* argument = Find(name);
  if (argument == nullptr || argument->numbers.size() != 1)
    throw Error("argument '{}' must be a number", name);
  return argument->numbers[0];
}

Value Node::self() const {
  if (arguments_.empty()) throw Error("it has no arguments");
  return Tensor(arguments_[0].name);
}

Value Node::Tensor(std::string_view name) const {
  const Argument* argument = Find(name);
  if (argument != nullptr && argument->tensors.size() == 1) {
    if (const OptionalValue& tensor = argument->tensors[0]) return *tensor;
  }
  return {builder_, builder_.Floats({}, {static_cast<float>(NumberOf(name).real)}), {}};
}

OptionalValue Node::OptionalTensor(std::string_view name) const {
  return Has(name) ? OptionalValue(Tensor(name)) : std::nullopt;
}

Values Node::Tensors(std::string_view name) const {
  Values values;
  if (!Has(name)) return values;
  for (const OptionalValue& tensor : Find(name)->tensors) {
    if (tensor) values.push_back(*tensor);
  }
  return values;
}

int64_t Node::Int(std::string_view name, std::optional<int64_t> fallback) const {
  return fallback && !Has(name) ? *fallback : NumberOf(name).whole;
}

double Node::Real(std::string_view name, std::optional<double> fallback) const {
  return fallback && !Has(name) ? *fallback : NumberOf(name).real;
}

std::string Node::Text(std::string_view name, const std::string& fallback) const {
  return Has(name) ? Find(name)->text.value_or(fallback) : fallback;
}

Ints Node::IntList(std::string_view name) const {
  Ints values;
  for (const double value : RealList(name))
    values.push_back(static_cast<int>(std::clamp<double>(value, INT32_MIN, INT32_MAX)));
  return values;
}

std::vector<double> Node::RealList(std::string_view name) const {
  std::vector<double> values;
  if (!Has(name)) return values;
  for (const Number& number : Find(name)->numbers) values.push_back(number.real);
  return values;
}

}  // namespace dpuforge::frontend::aten
