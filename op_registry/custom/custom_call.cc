#include "op_registry/custom/custom_call.h"

#include <algorithm>
#include <array>

#include "op_registry/registry.h"

namespace dpuforge {
namespace {

// All of them start with this, and so does a user's attribute whose own name is taken.
constexpr std::string_view kPrefix = "call_";
constexpr std::string_view kIdentity = "call_identity";
constexpr std::string_view kOverload = "call_overload";
constexpr std::string_view kNames = "call_argument_names";
constexpr std::string_view kKinds = "call_argument_kinds";
constexpr std::string_view kScalarInputs = "call_scalar_inputs";
constexpr std::string_view kShapes = "call_result_shapes";
constexpr std::string_view kTypes = "call_result_types";
constexpr std::string_view kCountedInputs = "call_counted_inputs";  // Present if it is bounded.
constexpr std::string_view kResult = "call_result_index";

std::string StoredName(const std::string& name) {
  constexpr std::array<std::string_view, 4> kTaken = {"shape", "data_type", kSourceAttr,
                                                      kModuleAttr};
  const bool taken = std::ranges::count(kTaken, name) > 0 || name.starts_with(kPrefix) ||
                     name.starts_with("user_") || name.starts_with("model_") ||
                     name.starts_with("__");
  return taken ? fmt::format("{}_{}", kPrefix, name) : name;
}

void CopyAttr(const xir::Attrs& from, const std::string& name, xir::Attrs& to,
              const std::string& new_name) {
  const auto found = from.values().find(name);
  if (found == from.values().end()) return;
  std::visit(
      [&]<class T>(const T& value) {
        if constexpr (!std::is_same_v<T, std::monostate>) to.Set(new_name, value);
      },
      found->second);
}

TensorType AsStored(TensorType type) {
  if (type.shape.empty()) type.shape = {1};
  return type;
}

// Takes the counts off the inputs of a bounded call, and returns whether all fits together.
bool TakeCounts(CustomCall& call) {
  for (size_t i = 0; i < call.counted_inputs.size(); ++i) {
    if (call.inputs.empty() || call.inputs.back() != TensorType{{1}, xir::kInt64}) return false;
    call.inputs.pop_back();
  }
  const auto has_rows = [&](int i) {
    return i >= 0 && i < std::ssize(call.inputs) && !call.inputs[i].shape.empty();
  };
  const auto shares_bound = [&](const TensorType& result) {
    return !result.shape.empty() && result.shape[0] == call.results[0].shape[0];
  };
  return !call.results.empty() && std::ranges::all_of(call.counted_inputs, has_rows) &&
         std::ranges::all_of(call.results, shares_bound);
}

template <class T>
concept Number = std::is_arithmetic_v<T>;

}  // namespace

std::vector<TensorType> CustomCall::ResultsAndCount() const {
  std::vector<TensorType> all = results;
  if (bounded) all.push_back({{1}, xir::kInt64});
  return all;
}

bool IsCustom(const xir::Op& op) { return FindOpDef(op.type()) == nullptr; }

std::vector<xir::Op*> AddCustomCall(Builder& builder, const CustomCall& call,
                                    const std::vector<xir::Op*>& inputs) {
  if (FindOpDef(call.type) != nullptr)
    throw Error("'{}' is the type of a built-in operator; choose another name", call.type);
  xir::Attrs attrs = {{kIdentity, static_cast<int64_t>(builder.graph().size())},
                      {kOverload, call.overload}};
  xir::Strings names;
  xir::Strings kinds;
  for (const CustomArgument& argument : call.arguments) {
    names.push_back(argument.name);
    kinds.push_back(argument.kind);
    CopyAttr(call.attrs, argument.name, attrs, StoredName(argument.name));
  }
  xir::Ints scalars;
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    if (call.inputs[i].shape.empty()) scalars.push_back(i);
  }
  xir::Map<xir::Ints> shapes;
  xir::Strings types;
  for (const TensorType& result : call.results) {
    shapes[std::to_string(types.size())] = result.shape;
    types.push_back(result.type.name());
  }
  attrs.Set(kNames, names);
  attrs.Set(kKinds, kinds);
  attrs.Set(kScalarInputs, scalars);
  attrs.Set(kShapes, shapes);
  attrs.Set(kTypes, types);
  if (call.bounded) attrs.Set(kCountedInputs, call.counted_inputs);
  std::vector<xir::Op*> ops;
  for (int index = 0; const TensorType& result : call.ResultsAndCount()) {
    attrs.Set(kResult, index++);
    attrs.Set("shape", AsStored(result).shape);
    attrs.Set("data_type", result.type.name());
    ops.push_back(&builder.Add(call.type, inputs, attrs));
  }
  return ops;
}

CustomCall ReadCustomCall(const xir::Op& op) {
  CustomCall call = {op.type(), op.attr<std::string>(kOverload, "")};
  call.op_name = op.name();
  const auto scalars = op.attr(kScalarInputs, xir::Ints());
  for (int i = 0; const xir::Op* input : op.producers()) {
    const bool scalar = std::ranges::count(scalars, i++) > 0 && input->output().elements() == 1;
    call.inputs.push_back({scalar ? xir::Shape() : input->shape(), input->data_type()});
  }
  if (!op.attrs().Has(kIdentity)) {
    call.attrs = op.attrs();
    call.results = {{op.shape(), op.data_type()}};
    return call;
  }
  const auto damaged = [] { return Error("its record of the call is damaged"); };
  const auto& names = op.attr<xir::Strings>(kNames);
  const auto& kinds = op.attr<xir::Strings>(kKinds);
  if (names.size() != kinds.size()) throw damaged();
  for (size_t i = 0; i < names.size(); ++i) {
    call.arguments.push_back({names[i], kinds[i]});
    CopyAttr(op.attrs(), StoredName(names[i]), call.attrs, names[i]);
  }
  const auto& shapes = op.attr<xir::Map<xir::Ints>>(kShapes);
  for (const std::string& type : op.attr<xir::Strings>(kTypes)) {
    const auto shape = shapes.find(std::to_string(call.results.size()));
    if (shape == shapes.end()) throw damaged();
    const TensorType stored =
        AsStored(call.results.emplace_back(TensorType{shape->second, xir::ParseDataType(type)}));
    xir::CheckShape(stored.shape, stored.type);
  }
  call.bounded = op.attrs().Has(kCountedInputs);
  call.counted_inputs = op.attr(kCountedInputs, xir::Ints());
  if (call.bounded && !TakeCounts(call)) throw damaged();
  const std::vector<TensorType> results = call.ResultsAndCount();
  const auto index = static_cast<size_t>(op.attr<int>(kResult));
  if (index >= results.size() || AsStored(results[index]) != TensorType{op.shape(), op.data_type()})
    throw damaged();
  return call;
}

std::vector<const xir::Op*> ResultOps(const xir::Graph& graph, const xir::Op& op) {
  const std::vector<TensorType> results = ReadCustomCall(op).ResultsAndCount();
  if (results.size() == 1) return {&op};
  std::vector<const xir::Op*> ops(results.size());
  const auto consider = [&](const xir::Op& other) {
    const bool shares = other.type() == op.type() && other.producers() == op.producers() &&
                        other.attr(kIdentity, int64_t{-1}) == op.attr<int64_t>(kIdentity);
    if (shares && ReadCustomCall(other).ResultsAndCount() == results)
      ops[other.attr<int>(kResult)] = &other;
  };
  if (op.producers().empty()) {
    std::ranges::for_each(graph, consider);
  } else {
    for (const xir::Op* user : op.producers()[0]->users()) consider(*user);
  }
  if (ops[op.attr<int>(kResult)] != &op)
    throw Error("another op claims the same result of its call");
  return ops;
}

std::optional<std::vector<double>> AttrReals(const xir::AttrValue& value) {
  return std::visit(
      []<class T>(const T& held) -> std::optional<std::vector<double>> {
        if constexpr (Number<T>) {
          return std::vector{static_cast<double>(held)};
        } else if constexpr (!std::is_same_v<T, std::string> &&
                             requires { requires Number<typename T::value_type>; }) {
          return std::vector<double>(held.begin(), held.end());
        } else {
          return std::nullopt;
        }
      },
      value);
}

}  // namespace dpuforge
