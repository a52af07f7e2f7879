#include "frontend/pt2/nodes.h"

#include <algorithm>

#include "base/math.h"
#include "base/text.h"
#include "frontend/aten/rules.h"
#include "op_registry/registry.h"

namespace dpuforge::frontend::pt2 {
namespace {

constexpr std::string_view kOperatorPrefix = "torch.ops.";
constexpr std::string_view kAtenPrefix = "torch.ops.aten.";

// "model.py:41": the innermost frame that is not PyTorch's own.
std::string SourceLine(std::string_view stack_trace) {
  std::string source;
  for (const std::string_view line : Split(stack_trace, "\n")) {
    const std::vector<std::string_view> parts = Split(Trim(line), "\"");
    if (parts.size() != 3 || parts[0] != "File " ||
        parts[1].find("/torch/") != std::string_view::npos)
      continue;
    const std::vector<std::string_view> words = Split(parts[2], ", ");
    if (words.size() >= 2)
      source = fmt::format("{}:{}", parts[1].substr(parts[1].find_last_of("/\\") + 1), words[1]);
  }
  return source;
}

// The stack is "key,path,class;key,path,class", outermost first.
std::string ModulePath(std::string_view stack) {
  stack.remove_prefix(stack.rfind(';') + 1);
  stack.remove_prefix(stack.find(',') + 1);
  return std::string(stack.substr(0, stack.find(',')));
}

Origin OriginOfNode(const Json& node) {
  const Json metadata = node.value("metadata", Json::object());
  const std::string module = ModulePath(metadata.value("nn_module_stack", ""));
  const std::string source = SourceLine(metadata.value("stack_trace", ""));
  Origin origin = {module.empty() ? "model" : module};
  if (!module.empty()) origin.attrs.Set(kModuleAttr, module);
  if (!source.empty()) origin.attrs.Set(kSourceAttr, source);
  return origin;
}

std::vector<std::string> TensorNames(const Json& arguments) {
  std::vector<std::string> names;
  for (const Json& argument : arguments) {
    if (argument.contains("as_tensor")) names.push_back(argument["as_tensor"].at("name"));
    for (const Json& item : argument.value("as_tensors", Json::array()))
      names.push_back(item.at("name"));
  }
  return names;
}

// Checked ahead of all else, because a BatchNorm first counts its batches, with a worse message.
void RequireEvalMode(const Json& node) {
  const auto argument = [&](const char* name) {
    const auto found = std::ranges::find(node.at("inputs"), name,
                                         [](const Json& input) { return input.at("name"); });
    return found != node["inputs"].end() ? found->at("arg") : Json::object();
  };
  if ((argument("training").value("as_bool", false) &&
       argument("running_mean").contains("as_tensor")) ||
      (argument("train").value("as_bool", false) && argument("p").value("as_float", 0.0) > 0)) {
    throw Error("it was exported in training mode; call eval() on the model first");
  }
}

class NodeImporter {
 public:
  NodeImporter(const Json& node, Builder& builder, Scope& scope)
      : node_(node),
        target_(node.at("target")),
        builder_(builder),
        scope_(scope),
        outputs_(TensorNames(node.at("outputs"))) {}

  void Import() {
    if (target_ == "torch.ops.higher_order.wrap_with_set_grad_enabled" ||
        target_ == "torch.ops.higher_order.wrap_with_autocast") {
      InlineBlock();
    } else if (outputs_.empty() && node_.at("outputs").size() == 1 &&
               !node_["outputs"][0].contains("as_none")) {
      ComputeSize();
    } else {
      ApplyRule();
    }
  }

 private:
  [[nodiscard]] aten::Node ReadNode() const {
    std::vector<aten::Argument> arguments;
    for (const Json& input : node_.at("inputs"))
      arguments.push_back(scope_.ReadArgument(input.at("name"), input.at("arg")));
    std::vector<aten::ResultType> results;
    results.reserve(outputs_.size());
    for (const std::string& name : outputs_) results.push_back(scope_.RecordedType(name));
    return {builder_, std::move(arguments), std::move(results)};
  }

  // A `no_grad` or `autocast` block is a nested graph.
  void InlineBlock() {
    Json arguments = Json::array();
    const Json* body = nullptr;
    for (const Json& input : node_.at("inputs")) {
      if (input.at("arg").contains("as_graph")) body = &input["arg"]["as_graph"].at("graph");
      if (input["arg"].contains("as_tensor")) arguments.push_back(input["arg"]);
    }
    if (body == nullptr) throw Error("its body is missing");
    Scope inner(*body);
    const auto pass = [](const std::vector<std::string>& to, Scope& into,
                         const std::vector<std::string>& from, const Scope& source) {
      if (to.size() != from.size()) throw Error("its body does not fit it");
      for (size_t i = 0; i < to.size(); ++i) into.Adopt(to[i], source, from[i]);
    };
    pass(TensorNames(body->at("inputs")), inner, TensorNames(arguments), scope_);
    ImportNodes(*body, builder_, inner);
    pass(outputs_, scope_, TensorNames(body->at("outputs")), inner);
  }

  // Arithmetic on the extents that the export left symbolic. What is not understood stays
  // undefined, which is an error only if a tensor depends on it.
  void ComputeSize() {
    const std::string name = node_["outputs"][0].front().value("as_name", "");
    const auto define = [&](int64_t value) {
      scope_.DefineNumber(name, {static_cast<double>(value), value, false});
    };
    if (target_ == "torch.ops.aten.sym_size.int") {
      const aten::Node n = ReadNode();
      return define(n.self().size(n.Int("dim")));
    }
    const std::vector<std::string> known = {"_operator.add", "_operator.sub", "_operator.mul",
                                            "_operator.floordiv", "_operator.mod"};
    if (std::ranges::count(known, target_) == 0 || !node_["outputs"][0].contains("as_sym_int"))
      return;
    const aten::Node n = ReadNode();
    const int64_t a = std::clamp<int64_t>(n.Int("a"), INT32_MIN, INT32_MAX);
    const int64_t b = std::clamp<int64_t>(n.Int("b"), INT32_MIN, INT32_MAX);
    if (target_.ends_with("add")) define(a + b);
    if (target_.ends_with("sub")) define(a - b);
    if (target_.ends_with("mul")) define(a * b);
    if (target_.ends_with("div") && b > 0) define(FloorDiv(a, b));
    if (target_.ends_with("mod") && b > 0) define(FloorMod(a, b));
  }

  void ApplyRule() {
    std::string name = target_.starts_with(kAtenPrefix) ? target_.substr(kAtenPrefix.size()) : "";
    const size_t dot = name.find('.');
    const bool in_place =
        dot != std::string::npos && dot > 1 && name[dot - 1] == '_' && name[dot - 2] != '_';
    if (in_place) name.erase(dot - 1, 1);
    const aten::Rule* rule = aten::FindRule(name);
    if (rule == nullptr) throw Error("this operator is not supported; cut the model before it");

    const aten::Node n = ReadNode();
    const Values results = rule->import(n);
    const auto first_input = [&] {
      return node_.at("inputs").at(0).at("arg").at("as_tensor").at("name").get<std::string>();
    };
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (i >= results.size()) {
        scope_.Define(outputs_[i], std::nullopt);
        continue;
      }
      CheckResult(results[i], n.results()[i]);
      if (in_place) {
        scope_.Overwrite(first_input(), outputs_[i], results[i]);
      } else if (rule->aliasing != aten::Aliasing::kNever) {
        scope_.DefineView(outputs_[i], results[i], first_input());
      } else {
        scope_.Define(outputs_[i], results[i]);
      }
    }
  }

  // The export is an independent witness of every rule's shapes.
  static void CheckResult(const Value& result, const aten::ResultType& recorded) {
    const auto fits = [](int ours, int theirs) { return theirs < 0 || ours == theirs; };
    if (result.type() == recorded.type && std::ranges::equal(result.shape(), recorded.shape, fits))
      return;
    throw Error("it gives {} {} here but {} {} in the export, so this use of it is not supported",
                result.type().name(), ListText(result.shape()), recorded.type.name(),
                ListText(recorded.shape));
  }

  const Json& node_;
  std::string target_;
  Builder& builder_;
  Scope& scope_;
  std::vector<std::string> outputs_;
};

}  // namespace

void ImportNodes(const Json& graph, Builder& builder, Scope& scope) {
  for (const Json& node : graph.at("nodes")) RequireEvalMode(node);
  for (const Json& node : graph.at("nodes")) {
    const Origin origin = OriginOfNode(node);
    builder.set_origin(origin);
    std::string where = node.at("target");
    if (where.starts_with(kOperatorPrefix)) where.erase(0, kOperatorPrefix.size());
    where += fmt::format(" in '{}'", origin.stem);
    if (const auto* source = origin.attrs.Find<std::string>(kSourceAttr))
      where += fmt::format(" ({})", *source);
    WithContext(where, [&] { NodeImporter(node, builder, scope).Import(); });
  }
}

}  // namespace dpuforge::frontend::pt2
