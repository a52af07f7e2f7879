#include "frontend/aten/node.h"

#include <algorithm>
#include <utility>

namespace dpuforge::frontend::aten {

const Argument* Node::Find(std::string_view name) const {
  const auto found = std::ranges::find(arguments_, name, &Argument::name);
  return found != arguments_.end() && !found->is_none() ? &*found : nullptr;
}

std::vector<Number> Node::Numbers(std::string_view name) const {
  const Argument* argument = Find(name);
  if (argument == nullptr) return {};
  if (!argument->computed.empty()) ThrowCounted();
  return argument->tensors.empty() ? argument->numbers : AsNumbers(Tensors(name).at(0));
}

Number Node::NumberOf(std::string_view name) const {
  const std::vector<Number> numbers = Numbers(name);
  if (numbers.size() != 1) throw Error("argument '{}' must be a number", name);
  return numbers[0];
}

Node Node::WithTensor(const Value& tensor, size_t argument, size_t item) const {
  Node other = *this;
  other.arguments_.at(argument).tensors.at(item) = tensor;
  return other;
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
  const Number number = NumberOf(name);
  return number.is_real ? Scalar(*builder_, number.real) : Whole(*builder_, number.whole);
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

int Node::SmallInt(std::string_view name, std::optional<int> fallback) const {
  const int64_t value = Int(name, fallback);
  if (!std::in_range<int>(value)) throw Error("argument '{}' cannot be {}", name, value);
  return static_cast<int>(value);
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
  for (const Number& number : Numbers(name)) values.push_back(number.real);
  return values;
}

Values Node::ScalarList(std::string_view name) const {
  if (Has(name) && !Find(name)->computed.empty()) return Find(name)->computed;
  Values values;
  for (const int value : IntList(name)) values.push_back(Whole(*builder_, value));
  return values;
}

Extents Node::ExtentList(std::string_view name) const {
  if (!Has(name) || Find(name)->computed.empty()) return Fixed(IntList(name));
  Extents extents;
  for (const Value& size : Find(name)->computed) extents.push_back(ExtentOf(size));
  return extents;
}

std::vector<Number> AsNumbers(const Value& x) {
  std::vector<Number> numbers;
  const Wholes wholes = WholesOf(x);
  for (const double real : NumbersOf(x))
    numbers.push_back({real, wholes[numbers.size()], x.is_float()});
  return numbers;
}

}  // namespace dpuforge::frontend::aten
