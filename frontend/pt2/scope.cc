#include "frontend/pt2/scope.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace dpuforge::frontend::pt2 {
namespace {

aten::Number Whole(int64_t value) { return {static_cast<double>(value), value, false}; }

aten::Number Real(double value) {
  return {value, std::isnan(value) ? 0 : static_cast<int64_t>(std::clamp(value, -9e18, 9e18)),
          true};
}

}  // namespace

aten::ResultType Scope::RecordedType(const std::string& name) const {
  const Json& meta = graph_.at("tensor_values").at(name);
  aten::ResultType recorded = {{}, ScalarTypeOf(meta.at("dtype")).held_as};
  for (const Json& size : meta.at("sizes")) {
    recorded.shape.push_back(
        static_cast<int>(std::clamp<int64_t>(size.value("as_int", int64_t{-1}), -1, INT32_MAX)));
  }
  return recorded;
}

void Scope::Define(const std::string& name, OptionalValue value) {
  tensors_[name] =
      std::make_shared<Binding>(Binding{std::move(value), std::make_shared<int>(0), 0});
}

void Scope::DefineView(const std::string& name, const Value& value, const std::string& base) {
  const Binding& shared = Find(base);
  tensors_[name] = std::make_shared<Binding>(Binding{value, shared.writes, *shared.writes});
}

void Scope::Overwrite(const std::string& target, const std::string& name, const Value& value) {
  Adopt(name, *this, target);
  Binding& binding = *tensors_[name];
  binding.value = value;
  binding.writes_seen = ++*binding.writes;
}

void Scope::Adopt(const std::string& name, const Scope& other, const std::string& other_name) {
  (void)other.Find(other_name);
  tensors_[name] = std::shared_ptr(other.tensors_.at(other_name));
}

const Scope::Binding& Scope::Find(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) throw Error("'{}' is read before it is defined", name);
  return *found->second;
}

Value Scope::Tensor(const std::string& name) const {
  const Binding& binding = Find(name);
  if (!binding.value) throw Error("it reads '{}', a secondary result that is not supported", name);
  if (binding.writes_seen != *binding.writes) {
    throw Error(
        "it reads '{}' after a write through another view; call run_decompositions({{}}) on the "
        "exported program before saving it",
        name);
  }
  return *binding.value;
}

// One element of an argument. The export wraps it in objects that say what kind it is.
void Scope::ReadItem(const Json& item, bool names_tensor, aten::Argument& argument) const {
  if (item.is_boolean()) return argument.numbers.push_back(Whole(item.get<bool>() ? 1 : 0));
  if (item.is_number_integer()) return argument.numbers.push_back(Whole(item));
  if (item.is_number()) return argument.numbers.push_back(Real(item));
  if (item.is_string()) {  // "Infinity", "-Infinity" or "NaN".
    const auto value = ParseNumber<double>(item.get<std::string>());
    if (!value) throw Error("argument '{}' is of a kind that is not supported", argument.name);
    return argument.numbers.push_back(Real(*value));
  }
  if (!item.is_object() || item.size() != 1)
    throw Error("argument '{}' is of a kind that is not supported", argument.name);
  const std::string& kind = item.begin().key();
  if (kind == "as_none") {
    argument.tensors.emplace_back();
  } else if (kind == "name" && names_tensor) {
    argument.tensors.emplace_back(Tensor(item.front()));
  } else if (kind == "as_name") {
    const auto number = numbers_.find(item.front());
    if (number == numbers_.end())
      throw Error("argument '{}' depends on the values in a tensor", argument.name);
    argument.numbers.push_back(number->second);
  } else {
    ReadItem(item.front(), names_tensor, argument);
  }
}

aten::Argument Scope::ReadArgument(const std::string& name, const Json& argument) const {
  aten::Argument result = {name};
  if (!argument.is_object() || argument.size() != 1) throw Error("argument '{}' is damaged", name);
  const std::string& kind = argument.begin().key();
  const Json& content = argument.front();
  if (kind == "as_none" || kind == "as_device") return result;
  if (kind == "as_string") {
    result.text = content.get<std::string>();
    return result;
  }
  result.is_list = content.is_array();
  const bool names_tensor = kind.find("tensor") != std::string::npos;
  for (const Json& item : result.is_list ? content : Json::array({content}))
    ReadItem(item, names_tensor, result);
  return result;
}

}  // namespace dpuforge::frontend::pt2
