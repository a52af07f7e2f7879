#include "frontend/onnx/graph_reader.h"

#include <algorithm>

#include "base/text.h"
#include "frontend/algebra/custom.h"
#include "frontend/algebra/limits.h"
#include "frontend/onnx/rules.h"
#include "frontend/onnx/tensors.h"
#include "op_registry/custom/custom_ops.h"
#include "op_registry/registry.h"
#include "xir/limits.h"

namespace dpuforge::frontend::onnx {
namespace {

using ::onnx::AttributeProto;
using ::onnx::NodeProto;

constexpr int kFirstOpset = 7;  // Earlier ones broadcast by other rules.
constexpr int kMaxDepth = 32;

bool IsDefaultDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

// QONNX has had three domains.
std::string RuleName(const NodeProto& node) {
  const std::string& domain = node.domain();
  if (IsDefaultDomain(domain)) return node.op_type();
  const bool qonnx = domain == "onnx.brevitas" || domain == "qonnx.custom_op.general" ||
                     domain == "finn.custom_op.general";
  return (qonnx ? "qonnx" : domain) + "::" + node.op_type();
}

const AttributeProto* FindAttribute(const NodeProto& node, const std::string& name) {
  const auto found = std::ranges::find(node.attribute(), name, &AttributeProto::name);
  return found != node.attribute().end() ? &*found : nullptr;
}

// PyTorch's exporter calls a node "/layer1/conv/Conv".
Origin OriginOfNode(const NodeProto& node) {
  const std::string name =
      ValidUtf8(!node.name().empty() || node.output().empty() ? node.name() : node.output(0));
  return {name.empty() ? "model" : name, {{kModuleAttr, name}}};
}

}  // namespace

TensorType RecordedType(const ::onnx::ValueInfoProto& info) {
  if (!info.type().has_tensor_type())
    throw Error("'{}' is not a tensor; sequences, maps and optionals are not supported",
                info.name());
  const auto& type = info.type().tensor_type();
  TensorType recorded = {type.has_shape() ? Shape() : Shape{-1},
                         ElementTypeOf(type.elem_type()).held_as};
  for (const auto& dim : type.shape().dim())
    recorded.shape.push_back(
        dim.has_dim_value() && dim.dim_value() >= 0 ? CheckedCount(dim.dim_value()) : -1);
  return recorded;
}

GraphReader::GraphReader(const ::onnx::ModelProto& model, const std::string& path, Builder& builder)
    : model_(model), path_(path), builder_(builder), budget_(builder.graph()), opset_(INT32_MAX) {
  for (const auto& import : model.opset_import()) {
    if (IsDefaultDomain(import.domain())) opset_ = CheckedCount(import.version());
  }
  if (model.opset_import().empty()) throw Error("it names no opset, so it is damaged or cut short");
  if (opset_ < kFirstOpset)
    throw Error(
        "it uses opset {}, and {} is the oldest that is read; upgrade it with "
        "onnx.version_converter",
        opset_, kFirstOpset);
}

Value GraphReader::Tensor(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end())
    throw Error("'{}' is read before it is defined, or is a result that is not supported", name);
  return found->second;
}

void GraphReader::Read(const ::onnx::GraphProto& graph) {
  for (const auto& tensor : graph.initializer()) {
    builder_.set_origin({ValidUtf8(tensor.name())});
    ImportStep(fmt::format("initializer '{}'", tensor.name()), [&] {
      Array array = ReadTensor(tensor, path_);
      digest_ += Digest(array.data);
      Define(tensor.name(), Constant(builder_, std::move(array)));
      budget_.Update();
    });
  }
  for (const auto* infos : {&graph.value_info(), &graph.output()}) {
    for (const auto& info : *infos) recorded_[info.name()] = &info;
  }
  ReadNodes(graph.node());
}

void GraphReader::ReadNodes(const Nodes& nodes) {
  if (++depth_ > kMaxDepth)
    throw Error("its branches and functions are nested more than {} deep", kMaxDepth);
  const std::vector<const NodeProto*> order = ProducersFirst(nodes);
  Names outputs;
  for (const auto& output : model_.graph().output()) outputs.push_back(output.name());
  CutAdviser adviser([&] { return LinksOf(order); }, outputs,
                     [&](const std::string& name) {
                       return tensors_.contains(name) ? OptionalValue(Tensor(name)) : std::nullopt;
                     });
  for (size_t index = 0; const NodeProto* node : order) {
    const NodeProto& proto = *node;
    xir::CheckOpCount(++nodes_);  // With functions inlined.
    const Origin origin = OriginOfNode(proto);
    builder_.set_origin(origin);
    const auto step = [&] {
      ImportStep(fmt::format("{} '{}'", proto.op_type(), origin.stem), [&] {
        const Values results = ReadNode(proto);
        for (int i = 0; i < std::min<int64_t>(proto.output_size(), std::ssize(results)); ++i)
          Define(proto.output(i), Settled(results[i]));
        budget_.Update();
      });
    };
    depth_ == 1 ? adviser.Import(index++, builder_.graph(), step) : step();
  }
  --depth_;
}

Values GraphReader::ReadNode(const NodeProto& proto) {
  const std::string& op_type = proto.op_type();
  const bool standard = IsDefaultDomain(proto.domain());
  const std::string type = ValidUtf8((standard ? "onnx" : proto.domain()) + "::" + op_type);
  if (IsClaimed(type)) return ReadCustomNode(proto, Describe(proto), type);
  for (const auto& function : model_.functions()) {
    if (function.name() == op_type && function.domain() == proto.domain())
      return ReadFunction(proto, function);
  }
  if (standard) {
    if (op_type == "If") return ReadBranch(proto);
    if (op_type == "Loop" || op_type == "Scan") ThrowControlFlow();
    if (op_type == "Unique") ThrowShapeDependsOnData();
    if (std::optional<Values> results = ReadSequenceNode(proto)) return *results;
  }

  const Node node = Describe(proto);
  const Rule* rule = FindRule(RuleName(proto));
  if (rule == nullptr) return ReadCustomNode(proto, node, type);
  try {
    Values results = rule->import(node);
    if (rule->typing == Typing::kAsFirstInput) results.at(0) = Cast(results.at(0), node.x().type());
    return results;
  } catch (const Unsupported& cause) {
    return WithContext(cause.what(), [&] { return ReadCustomNode(proto, node, type); });
  }
}

// Exporters branch on shapes, which are mostly constants here. Where one is counted, both branches
// run, and the rows of the one that is not taken are dropped.
Values GraphReader::ReadBranch(const NodeProto& proto) {
  const Value condition = Describe(proto).x();
  if (const std::optional<double> known = AsNumber(condition)) return ReadArm(proto, *known != 0);
  if (!LimitsOf(condition.op()).follows_count) ThrowControlFlow();
  const auto rows_if = [](const Value& taken, const Value& x) {
    return Slice(x, 0, Whole(x.builder(), 0), SizeOf(x, 0) * taken, 1);
  };
  Values results = ReadArm(proto, true);
  const Values others = ReadArm(proto, false);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].rank() == 0 || results[i].rank() != others.at(i).rank()) ThrowControlFlow();
    results[i] = Concat({rows_if(condition, results[i]), rows_if(Not(condition), others[i])}, 0);
  }
  return results;
}

Values GraphReader::ReadArm(const NodeProto& proto, bool taken) {
  const AttributeProto* branch = FindAttribute(proto, taken ? "then_branch" : "else_branch");
  if (branch == nullptr) throw Error("a branch is missing");
  Read(branch->g());
  Values results;
  for (const auto& output : branch->g().output()) results.push_back(Tensor(output.name()));
  return results;
}

Values GraphReader::ReadFunction(const NodeProto& proto, const ::onnx::FunctionProto& function) {
  std::unordered_map<std::string, Value> inner;
  for (int i = 0; i < std::min(proto.input_size(), function.input_size()); ++i) {
    if (!proto.input(i).empty()) inner.emplace(function.input(i), Tensor(proto.input(i)));
  }
  Nodes body = function.node();
  for (NodeProto& node : body) {
    node.set_name(OriginOfNode(proto).stem + "/" + node.op_type());
    for (std::string& input : *node.mutable_input()) {
      if (!inner.contains(input) && std::ranges::count(function.input(), input) > 0) input.clear();
    }
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_ref_attr_name()) continue;
      const AttributeProto* given = FindAttribute(proto, attribute.ref_attr_name());
      if (given == nullptr &&
          std::ranges::count(function.attribute(), attribute.ref_attr_name()) == 0)
        throw Error(
            "it relies on the default of attribute '{}'; inline its functions with onnx.inliner",
            attribute.ref_attr_name());
      const std::string name = attribute.name();
      attribute = given != nullptr ? *given : AttributeProto();
      attribute.set_name(name);
    }
  }
  auto recorded = std::exchange(recorded_, {});
  std::swap(tensors_, inner);
  ReadNodes(body);
  Values results;
  for (const std::string& output : function.output()) results.push_back(Tensor(output));
  tensors_ = std::move(inner);
  recorded_ = std::move(recorded);
  return results;
}

// Exporters use sequences for Python's lists, whose lengths are constants here.
std::optional<Values> GraphReader::ReadSequenceNode(const NodeProto& proto) {
  const std::string& type = proto.op_type();
  const auto define = [&](Values items) {
    if (!proto.output().empty()) sequences_[proto.output(0)] = std::move(items);
    return Values();
  };
  if (type == "SequenceEmpty") return define({});
  if (type == "SequenceConstruct") return define(Describe(proto).AllInputs());
  if (type == "SplitToSequence") {
    const Node n = Describe(proto);
    const int64_t axis = n.Int("axis", 0);
    const Ints sizes = n.IntList("split", 1);
    if (sizes.empty())
      return define(n.Flag("keepdims", true) ? SplitEvery(n.x(), axis, 1) : Unbind(n.x(), axis));
    return define(n.Input(1).rank() == 0 ? SplitEvery(n.x(), axis, sizes[0])
                                         : Split(n.x(), axis, sizes));
  }
  if (proto.input().empty() || !sequences_.contains(proto.input(0))) return std::nullopt;
  Values items = sequences_[proto.input(0)];
  const Node n = Describe(proto, 1);
  const auto position = [&](size_t input, int64_t fallback) {
    const int64_t index = n.OptionalInput(input) ? WholesOf(n.Input(input)).at(0) : fallback;
    return index < 0 ? index + std::ssize(items) : index;
  };
  if (type == "SequenceLength") return Values{Whole(builder_, std::ssize(items))};
  if (type == "SequenceAt") return Values{items.at(position(0, 0))};
  if (type == "ConcatFromSequence")
    return Values{(n.Flag("new_axis") ? Stack : Concat)(items, n.Int("axis"))};
  if (type != "SequenceInsert") throw Error("this use of a sequence is not supported");
  items.insert(
      items.begin() + std::clamp<int64_t>(position(1, std::ssize(items)), 0, std::ssize(items)),
      n.x());
  return define(items);
}

Values GraphReader::ReadCustomNode(const NodeProto& proto, const Node& node,
                                   const std::string& type) {
  std::vector<TensorType> results;
  if (!node.tensors.empty()) throw Error("a custom operator cannot have a tensor as an attribute");
  for (size_t i = 0; i < node.output_count; ++i) {
    const auto found = recorded_.find(proto.output(static_cast<int>(i)));
    const bool typed =
        found != recorded_.end() && found->second->type().tensor_type().elem_type() != 0;
    results.push_back(typed ? RecordedType(*found->second) : TensorType{{-1}, xir::kFloat32});
  }
  return CallCustom(builder_, type, node.attrs, node.inputs, results);
}

Node GraphReader::Describe(const NodeProto& proto, int first_input) const {
  Node node = {{builder_}, opset_, static_cast<size_t>(proto.output_size())};
  while (node.output_count > 0 && proto.output(static_cast<int>(node.output_count) - 1).empty())
    --node.output_count;
  for (int i = first_input; i < proto.input_size(); ++i)
    node.inputs.push_back(proto.input(i).empty() ? std::nullopt
                                                 : OptionalValue(Tensor(proto.input(i))));
  for (const AttributeProto& a : proto.attribute()) {
    const std::string name = ValidUtf8(a.name());
    if (a.type() == AttributeProto::INT) node.attrs.Set(name, a.i());
    if (a.type() == AttributeProto::FLOAT) node.attrs.Set(name, double{a.f()});
    if (a.type() == AttributeProto::STRING) node.attrs.Set(name, ValidUtf8(a.s()));
    if (a.type() == AttributeProto::INTS)
      node.attrs.Set(name, Wholes(a.ints().begin(), a.ints().end()));
    if (a.type() == AttributeProto::FLOATS)
      node.attrs.Set(name, std::vector<double>(a.floats().begin(), a.floats().end()));
    if (a.type() == AttributeProto::STRINGS)
      node.attrs.Set(name, xir::Strings(a.strings().begin(), a.strings().end()));
    if (a.type() == AttributeProto::TENSOR)
      node.tensors.emplace(name, Constant(builder_, ReadTensor(a.t(), path_)));
  }
  return node;
}

}  // namespace dpuforge::frontend::onnx
