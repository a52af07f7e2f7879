#include "frontend/pt2/custom_nodes.h"

#include <algorithm>

#include "base/text.h"
#include "frontend/algebra/custom.h"
#include "frontend/pt2/archive.h"
#include "op_registry/custom/custom_ops.h"
#include "op_registry/registry.h"

namespace dpuforge::frontend::pt2 {
namespace {

void SetNumbers(xir::Attrs& attrs, const aten::Argument& argument) {
  std::vector<double> reals;
  Wholes wholes;
  for (const aten::Number& number : argument.numbers) {
    reals.push_back(number.real);
    wholes.push_back(number.whole);
  }
  const auto set = [&](const auto& list) {
    using T = std::decay_t<decltype(list)>::value_type;
    argument.is_list ? attrs.Set(argument.name, list) : attrs.Set(argument.name, T{list.at(0)});
  };
  if (argument.kind.find("bool") != std::string::npos)
    return set(std::vector<bool>(wholes.begin(), wholes.end()));
  if (argument.kind.find("float") != std::string::npos) return set(reals);
  const bool narrow =
      std::ranges::all_of(wholes, [](int64_t x) { return std::in_range<int32_t>(x); });
  narrow ? set(Ints(wholes.begin(), wholes.end())) : set(wholes);
}

void AddArgument(const aten::Argument& argument, CustomCall& call, Values& inputs) {
  if (!argument.computed.empty()) ThrowCounted();
  std::string kind = "value";
  if (!argument.tensors.empty()) {
    kind = "[";
    for (const OptionalValue& tensor : argument.tensors) {
      kind += tensor ? 'T' : 'N';
      if (tensor) inputs.push_back(*tensor);
    }
    kind = argument.is_list ? kind + "]" : "tensor";
  } else if (argument.kind == "as_scalar_type") {
    kind = "dtype";
    call.attrs.Set(argument.name,
                   NumpyName(ScalarTypeOf(static_cast<int>(argument.numbers.at(0).whole)).held_as));
  } else if (argument.text) {
    call.attrs.Set(argument.name, *argument.text);
  } else if (!argument.is_none()) {
    SetNumbers(call.attrs, argument);
  }
  call.arguments.push_back({argument.name, kind});
}

// `register_custom_op` exports every function as one operator, with the attributes as JSON.
aten::Argument FromJson(const std::string& name, const Json& value) {
  aten::Argument argument = {.name = name, .kind = "as_bool", .is_list = value.is_array()};
  if (value.is_array() && value.empty()) return {.name = name, .is_list = true};
  if (value.is_string()) argument.text = value;
  if (value.is_string() || value.is_null()) return argument;
  for (const Json& item : value.is_array() ? value : Json::array({value})) {
    if (item.is_object()) {  // JSON has no infinity or NaN.
      argument.numbers.push_back(
          {ParseNumber<double>(item.at("real").get<std::string>()).value_or(0), 0, true});
      argument.kind = "as_float";
      continue;
    }
    const int64_t whole = item.is_boolean() ? (item.get<bool>() ? 1 : 0) : item.get<int64_t>();
    argument.numbers.push_back({static_cast<double>(whole), whole, false});
    if (!item.is_boolean() && argument.kind == "as_bool") argument.kind = "as_int";
  }
  return argument;
}

// With `mapping_to_xir`, the user's function stands for one of the registry's operators.
Value ImportAsBuiltIn(const OpDef& def, const CustomCall& call, Values inputs) {
  xir::Attrs attrs = call.attrs;
  for (const auto& [name, value] : call.attrs.values()) {
    if (const auto* real = std::get_if<double>(&value)) attrs.Set(name, static_cast<float>(*real));
    if (const auto* reals = std::get_if<std::vector<double>>(&value))
      attrs.Set(name, std::vector<float>(reals->begin(), reals->end()));
  }
  if (def.layout != Layout::kFixed) return Apply(def.type, inputs, attrs);
  for (Value& input : inputs) {
    if (input.rank() == 4) input = MoveAxis(input, 1, -1);
  }
  return MoveAxis(Apply(def.type, inputs, attrs), -1, 1);
}

Values ImportRegistered(const aten::Node& node) {
  CustomCall call = {.type = node.Text("op_type", ""), .results = node.results()};
  Values inputs;
  for (const Value& input : node.Tensors("inputs"))
    AddArgument({.name = fmt::format("input{}", inputs.size()), .tensors = {input}}, call, inputs);
  for (const Json& attribute : ParseJson(node.Text("attributes", "[]")))
    AddArgument(FromJson(attribute.at(0), attribute.at(1)), call, inputs);
  if (const OpDef* def = FindOpDef(call.type)) return {ImportAsBuiltIn(*def, call, inputs)};
  return CallCustom(node.builder(), call, inputs);
}

}  // namespace

const aten::Rule* OperatorName::FindRule() const {
  return aten::FindRule((space == "aten" ? functional_name : functional_type()) + "." + overload);
}

OperatorName ParseOperatorName(const std::string& target) {
  const std::vector<std::string_view> parts = dpuforge::Split(target, ".");
  if (parts.size() != 5 || !target.starts_with("torch.ops."))
    throw Error("it is not a PyTorch operator; wrap that code with dpuforge.register_custom_op");
  OperatorName name = {std::string(parts[2]), std::string(parts[3]), std::string(parts[4]),
                       std::string(parts[3])};
  if (name.space != "aten") return name;
  if (name.name.starts_with("__i")) {  // "__iand__"
    name.functional_name.erase(2, 1);
  } else if (name.name.ends_with("_") && !name.name.ends_with("__")) {
    name.functional_name.pop_back();
  }
  name.in_place = name.functional_name != name.name;
  return name;
}

Values ImportAsCustom(const OperatorName& name, const aten::Node& node) {
  if (name.functional_type() == "dpuforge::custom") return ImportRegistered(node);
  const bool claimed = IsClaimed(name.functional_type());
  CustomCall call = {.type = claimed ? name.functional_type() : name.space + "::" + name.name,
                     .overload = name.overload,
                     .results = node.results()};
  Values inputs;
  for (const aten::Argument& argument : node.arguments()) AddArgument(argument, call, inputs);
  return CallCustom(node.builder(), call, inputs);
}

}  // namespace dpuforge::frontend::pt2
