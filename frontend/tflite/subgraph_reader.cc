#include "frontend/tflite/subgraph_reader.h"

#include <algorithm>
#include <set>

#include "frontend/algebra/custom.h"
#include "frontend/algebra/grids.h"
#include "frontend/tflite/custom_options.h"
#include "op_registry/custom/custom_ops.h"
#include "op_registry/registry.h"

namespace dpuforge::frontend::tflite {
namespace {

constexpr int kMaxDepth = 8;

// The converter joins the names of the operators that it fuses, the last one first.
std::string LastName(const std::string& joined) { return joined.substr(0, joined.find(';')); }

// Loops over a sequence count its steps, and so have constant conditions.
bool Holds(const Value& condition) {
  const std::optional<double> known = AsNumber(condition);
  if (!known) ThrowControlFlow();
  return *known != 0;
}

Values CallAsCustom(const Node& n, const std::string& type) {
  std::vector<TensorType> results;
  results.reserve(n.outputs.size());
  for (const TensorInfo& output : n.outputs) {
    // A converter that cannot tell the shape of a result leaves it empty.
    results.push_back({output.shape.empty() ? Shape{-1} : output.shape,
                       output.is_quantized() ? xir::kFloat32 : output.stored});
  }
  return CallCustom(n.builder, type, ReadNumbers(n.file.Read(n.op.custom_options())), n.inputs,
                    results);
}

}  // namespace

SubgraphReader::SubgraphReader(Import& import, int index, int depth)
    : import_(import),
      subgraph_(EntryOf(import.file.model().subgraphs(), index, "subgraph")),
      depth_(depth) {
  if (depth > kMaxDepth)
    throw Error("its loops and branches are nested more than {} deep", kMaxDepth);
  import.file.CountOperator();
  for (int64_t i = 0; i < CountOf(subgraph_.operators()); ++i) {
    import.file.CountOperator();
    const schema::Operator& op = EntryOf(subgraph_.operators(), i, "operator");
    steps_.push_back({&op, import.file.Read(op.inputs()), import.file.Read(op.outputs())});
  }
}

std::string SubgraphReader::NameOf(int index) const {
  const std::string name = LastName(import_.file.Read(tensor(index).name()));
  return name.empty() ? fmt::format("tensor_{}", index) : name;
}

std::string SubgraphReader::TypeOf(const schema::Operator& op) const {
  const schema::OperatorCode& code = EntryOf(import_.file.model().codes(), op.code(), "code");
  const auto builtin = std::max(code.builtin(), static_cast<schema::Builtin>(code.small_builtin()));
  if (builtin == schema::Builtin::CUSTOM) return import_.file.Read(code.custom_name());
  const std::string name = schema::EnumNameBuiltin(builtin);
  return name.empty() ? fmt::format("BUILTIN_{}", static_cast<int>(builtin)) : name;
}

std::vector<Links> SubgraphReader::AllLinks() const {
  std::vector<Links> links;
  for (const Step& step : steps_) {
    Links& node = links.emplace_back();
    for (const int input : step.inputs) {
      if (input >= 0) node.inputs.push_back(NameOf(input));
    }
    for (const int output : step.outputs) node.outputs.push_back(NameOf(output));
  }
  return links;
}

Ints SubgraphReader::FindTensors(const Names& names) const {
  Names known;
  Ints indices;
  for (const Step& step : steps_) {
    for (const int output : step.outputs) {
      known.push_back(NameOf(output));
      indices.push_back(output);
    }
  }
  Ints found;
  for (const std::string& name : names) {
    // A name may stand for several fused layers; the last is its result.
    const auto last = std::find(known.rbegin(), known.rend(), LastName(name));
    if (last == known.rend()) ThrowNoSuchTensor(name, known);
    found.push_back(indices[known.rend() - last - 1]);
  }
  return found;
}

bool SubgraphReader::AreDetections(const Ints& tensors) const {
  return std::ranges::any_of(steps_, [&](const Step& step) {
    return step.outputs.size() == 4 && std::ranges::is_permutation(step.outputs, tensors) &&
           TypeOf(*step.op) == kPostProcessing;
  });
}

void SubgraphReader::Define(int index, const Value& value) {
  const TensorInfo info(import_.file, tensor(index));
  Builder& builder = import_.builder;
  if (value.rank() > kMaxRank)
    throw Error("it gives {} axes, and the limit is {}", value.rank(), kMaxRank);
  if (info.is_quantized() && info.steps[0] == 0) throw Error("its result has a scale of 0");
  values_.insert_or_assign(
      index, info.is_quantized()
                 ? FakeQuantize(value, info.Step(builder), info.Zero(builder), info.stored)
                 : Settled(Cast(value, info.stored)));
}

Value SubgraphReader::Tensor(int index) {
  if (const auto found = values_.find(index); found != values_.end()) return found->second;
  const auto [entry, is_new] = import_.constants.try_emplace(&tensor(index));
  OptionalValue& constant = entry->second;
  if (is_new) {
    constant = WithContext(fmt::format("tensor '{}'", NameOf(index)), [&] {
      return ReadConstant(import_.file, tensor(index), import_.builder, import_.digest);
    });
    import_.budget.Update();
  }
  if (!constant)
    throw Error("'{}' is read before it is defined, or has lost its data", NameOf(index));
  return *constant;
}

Values SubgraphReader::Read(const Ints& wanted) {
  std::set<int> needed(wanted.begin(), wanted.end());
  std::vector<bool> runs(steps_.size());
  for (size_t i = steps_.size(); i-- > 0;) {
    const Step& step = steps_[i];
    runs[i] =
        std::ranges::any_of(step.outputs, [&](int output) { return needed.contains(output); });
    if (runs[i]) needed.insert(step.inputs.begin(), step.inputs.end());
  }
  Names ends;
  for (const int index : wanted) ends.push_back(NameOf(index));
  std::map<std::string, Value> by_name;
  CutAdviser adviser([&] { return AllLinks(); }, ends,
                     [&](const std::string& name) {
                       const auto found = by_name.find(name);
                       return found != by_name.end() ? OptionalValue(found->second) : std::nullopt;
                     });
  for (const auto& [index, value] : values_) by_name.insert_or_assign(NameOf(index), value);
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (!runs[i]) continue;
    const auto read = [&] { ReadStep(steps_[i], TypeOf(*steps_[i].op)); };
    depth_ == 0 ? adviser.Import(i, import_.builder.graph(), read) : read();
    for (const int output : depth_ == 0 ? steps_[i].outputs : Ints())
      by_name.insert_or_assign(NameOf(output), values_.at(output));
  }
  Values results;
  ImportStep("its outputs", [&] {
    for (const int index : wanted) results.push_back(Tensor(index));
  });
  return results;
}

void SubgraphReader::ReadStep(const Step& step, const std::string& type) {
  const std::string name = NameOf(step.outputs.at(0));
  ImportStep(fmt::format("{} '{}'", type, name), [&] {
    import_.builder.set_origin({name, {{kModuleAttr, name}}});
    const Values results = ReadOperator(step, type);
    if (results.size() < step.outputs.size())
      throw Error("it has {} results, and the file names {}", results.size(), step.outputs.size());
    for (size_t i = 0; i < step.outputs.size(); ++i) Define(step.outputs[i], results[i]);
    import_.budget.Update();
  });
}

Values SubgraphReader::ReadOperator(const Step& step, const std::string& type) {
  if (type == "edgetpu-custom-op" || type == "ethos-u")
    throw Error("it is compiled for another accelerator; give the model that it was made from");
  Node node = {{import_.builder}, import_.file, *step.op};
  for (const int input : step.inputs)
    node.inputs.push_back(input < 0 ? std::nullopt : OptionalValue(Tensor(input)));
  for (const int output : step.outputs) node.outputs.emplace_back(import_.file, tensor(output));
  const std::string custom_type = "tflite::" + type;
  if (IsClaimed(custom_type)) return CallAsCustom(node, custom_type);
  if (type == "IF") {
    const auto& arms = node.Options<schema::Branches>(schema::Options::If);
    const Values inputs = node.AllInputs();
    return Call(Holds(inputs[0]) ? arms.first() : arms.second(),
                {inputs.begin() + 1, inputs.end()});
  }
  if (type == "WHILE") {
    const auto& parts = node.Options<schema::Branches>(schema::Options::While);
    Values state = node.AllInputs();
    while (Holds(Call(parts.first(), state).at(0))) state = Call(parts.second(), state);
    return state;
  }
  if (type == "CAST") {  // It reads and writes levels, not what they stand for.
    Value x = node.x();
    Builder& builder = import_.builder;
    if (const TensorInfo from(import_.file, tensor(step.inputs[0])); from.is_quantized())
      x = ToLevels(x, from.Step(builder), from.Zero(builder), from.stored);
    const TensorInfo& to = node.outputs[0];
    x = Cast(x, to.stored);
    return {to.is_quantized() ? FromLevels(x, to.Step(builder), to.Zero(builder)) : x};
  }
  const Rule* rule = FindRule(type);
  if (rule == nullptr) return CallAsCustom(node, custom_type);
  try {
    return rule->import(node);
  } catch (const Unsupported& cause) {
    return WithContext(cause.what(), [&] { return CallAsCustom(node, custom_type); });
  }
}

Values SubgraphReader::Call(int subgraph, const Values& arguments) {
  SubgraphReader inner(import_, subgraph, depth_ + 1);
  const Ints inputs = inner.inputs();
  if (inputs.size() != arguments.size())
    throw Error("it gives {} inputs to a subgraph that has {}", arguments.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    inner.values_.insert_or_assign(inputs[i], arguments[i]);
  return inner.Read(inner.outputs());
}

}  // namespace dpuforge::frontend::tflite
