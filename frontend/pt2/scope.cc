#include "frontend/pt2/scope.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"

namespace dpuforge::frontend::pt2 {
namespace {

aten::Number Whole(int64_t value) { return {static_cast<double>(value), value, false}; }

aten::Number Real(double value) {
  return {value, std::isnan(value) ? 0 : static_cast<int64_t>(std::clamp(value, -9e18, 9e18)),
          true};
}

// Of the example, where the export left it open.
int64_t ExampleValue(const Json& size) {
  if (size.contains("as_int")) return size["as_int"];
  const Json hint = size.at("as_expr").value("hint", Json());
  return hint.is_object() ? hint.value("as_int", int64_t{-1}) : -1;
}

// The (extent, stride) pairs of a recorded tensor, with neighbouring axes merged where they can be.
std::vector<std::pair<int64_t, int64_t>> Runs(const Json& meta) {
  std::vector<std::pair<int64_t, int64_t>> runs = {{1, ExampleValue(meta.at("storage_offset"))}};
  for (size_t axis = 0; axis < meta.at("sizes").size(); ++axis) {
    const int64_t extent = std::clamp<int64_t>(ExampleValue(meta["sizes"][axis]), 0, INT32_MAX);
    const int64_t stride =
        std::clamp<int64_t>(ExampleValue(meta.at("strides").at(axis)), 0, INT32_MAX);
    if (extent == 1) continue;
    if (runs.size() > 1 && runs.back().second == extent * stride) {
      runs.back() = {std::min<int64_t>(runs.back().first * extent, INT32_MAX), stride};
    } else {
      runs.emplace_back(extent, stride);
    }
  }
  return runs;
}

void TakeAsComputed(aten::Argument& list, Builder& builder) {
  for (const aten::Number& number : std::exchange(list.numbers, {}))
    list.computed.push_back(frontend::Whole(builder, number.whole));
}

}  // namespace

void ThrowChangesState() {
  throw Error(
      "it changes its own state when it runs; call eval() on the model first, or pass the state in "
      "and out");
}

TensorType Scope::RecordedType(const std::string& name) const {
  const Json& meta = graph_.at("tensor_values").at(name);
  TensorType recorded = {{}, ScalarTypeOf(meta.at("dtype")).held_as};
  for (const Json& size : meta.at("sizes")) {
    int64_t extent = size.value("as_int", int64_t{-1});
    if (size.contains("as_expr")) {
      const auto known = open_extents_.find(size["as_expr"].at("expr_str"));
      if (known != open_extents_.end()) extent = known->second;
    }
    recorded.shape.push_back(static_cast<int>(std::clamp<int64_t>(extent, -1, INT32_MAX)));
  }
  return recorded;
}

aten::Placement Scope::RecordedPlacement(const std::string& name) const {
  const Json& meta = graph_.at("tensor_values").at(name);
  aten::Placement placement = {{}, ExampleValue(meta.at("storage_offset"))};
  for (const Json& stride : meta.at("strides")) placement.strides.push_back(ExampleValue(stride));
  return placement;
}

bool Scope::LieAlike(const std::string& a, const std::string& b) const {
  const Json& metas = graph_.at("tensor_values");
  return metas.at(a).at("dtype") == metas.at(b).at("dtype") && Runs(metas[a]) == Runs(metas[b]);
}

void Scope::NoteExtents(const std::string& name, const Value& value) {
  const Json& sizes = graph_.at("tensor_values").at(name).at("sizes");
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (sizes.at(axis).contains("as_expr") && !value.extent(axis).is_counted())
      open_extents_.emplace(sizes[axis]["as_expr"].at("expr_str"), value.size(axis));
  }
}

void Scope::Define(const std::string& name, OptionalValue value) {
  if (value) NoteExtents(name, *value);
  tensors_[name] = &aliases_->emplace_back(std::move(value), false);
}

void Scope::DefineState(const std::string& name, const Value& value) {
  NoteExtents(name, value);
  tensors_[name] = &aliases_->emplace_back(value, true);
}

void Scope::DefineView(const std::string& name, const Value& value, const std::string& base,
                       Alias::View view) {
  NoteExtents(name, value);
  Alias& shared = Find(base);
  const Value whole = shared.Outline();
  // x[:] is x, and would otherwise stand between it and its pieces.
  const bool same =
      &value.padded().op() == &whole.padded().op() && value.extents() == whole.extents();
  tensors_[name] = same ? &shared : &aliases_->emplace_back(value, shared, std::move(view));
}

void Scope::Overwrite(const std::string& target, const std::string& name, const Value& value) {
  Alias& alias = Find(target);
  if (alias.is_state()) ThrowChangesState();
  const bool counted = value.is_counted() && value.rank() == alias.Outline().rank();
  if (!counted && value.extents() != alias.Outline().extents())
    throw Error("it changes the shape of a tensor in place; use the form that returns a new one");
  alias.Write(counted ? ReshapeTo(value, alias.Outline().extents()) : value);
  tensors_[name] = &alias;
}

void Scope::Adopt(const std::string& name, const Scope& other, const std::string& other_name) {
  tensors_[name] = &other.Find(other_name);
  open_extents_.insert(other.open_extents_.begin(), other.open_extents_.end());
}

Alias& Scope::Find(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) throw Error("'{}' is read before it is defined", name);
  return *found->second;
}

Value Scope::Tensor(const std::string& name) const { return Find(name).Read(); }

OptionalValue Scope::OptionalTensor(const std::string& name) const {
  const bool made = tensors_.contains(name) && Find(name).has_value();
  return made ? OptionalValue(Tensor(name)) : std::nullopt;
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
    if (number == numbers_.end()) ThrowShapeDependsOnData();
    if (!number->second.is_constant() && argument.is_list) {
      TakeAsComputed(argument, number->second.builder());
      return argument.computed.push_back(number->second);
    }
    if (!number->second.is_constant()) {
      argument.tensors.emplace_back(number->second);
      return;
    }
    argument.numbers.push_back(aten::AsNumbers(number->second).at(0));
  } else {
    ReadItem(item.front(), names_tensor, argument);
  }
}

aten::Argument Scope::ReadArgument(const std::string& name, const Json& argument,
                                   bool outline) const {
  aten::Argument result = {name};
  if (!argument.is_object() || argument.size() != 1) throw Error("argument '{}' is damaged", name);
  const std::string& kind = argument.begin().key();
  const Json& content = argument.front();
  result.kind = kind;
  if (kind == "as_tensor") {
    Alias& alias = Find(content.at("name"));
    result.placement = RecordedPlacement(content["name"]);
    result.tensors.emplace_back(outline ? alias.Outline() : alias.Read());
    return result;
  }
  if (kind == "as_none" || kind == "as_device" || kind == "as_layout" || kind == "as_memory_format")
    return result;
  if (kind == "as_string") {
    result.text = content.get<std::string>();
    return result;
  }
  result.is_list = content.is_array();
  const bool names_tensor = kind.find("tensor") != std::string::npos;
  for (const Json& item : result.is_list ? content : Json::array({content}))
    ReadItem(item, names_tensor, result);
  if (!result.computed.empty()) TakeAsComputed(result, result.computed[0].builder());
  return result;
}

}  // namespace dpuforge::frontend::pt2
