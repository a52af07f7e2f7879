#include "frontend/pt2/nodes.h"

#include <algorithm>
#include <memory>

#include "base/text.h"
#include "frontend/aten/rules.h"
#include "frontend/constant_budget.h"
#include "frontend/pt2/custom_nodes.h"
#include "op_registry/custom/custom_ops.h"
#include "op_registry/registry.h"

namespace dpuforge::frontend::pt2 {
namespace {

constexpr std::string_view kOperatorPrefix = "torch.ops.";
constexpr std::string_view kAtenPrefix = "torch.ops.aten.";
constexpr std::string_view kWritesToArgument =
    "it is a custom operator that writes to its arguments; make it return its results, with "
    "mutates_args=()";

// "model.py:41": the innermost frame that is not PyTorch's own, or a module of ours that wraps it.
std::string SourceLine(std::string_view stack_trace) {
  std::string source;
  for (const std::string_view line : dpuforge::Split(stack_trace, "\n")) {
    const std::vector<std::string_view> parts = dpuforge::Split(Trim(line), "\"");
    if (parts.size() != 3 || parts[0] != "File " ||
        parts[1].find("/torch/") != std::string_view::npos ||
        parts[1].find("/pytorch_nndct/") != std::string_view::npos)
      continue;
    const std::vector<std::string_view> words = dpuforge::Split(parts[2], ", ");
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

// Without the outermost, which is the whole model.
xir::Strings ModuleTypes(std::string_view stack) {
  xir::Strings types;
  for (const std::string_view entry : dpuforge::Split(stack, ";"))
    types.emplace_back(entry.substr(entry.find_last_of(".,") + 1));
  if (!types.empty()) types.erase(types.begin());
  return types;
}

Origin OriginOfNode(const Json& node) {
  const Json metadata = node.value("metadata", Json::object());
  const std::string module = ModulePath(metadata.value("nn_module_stack", ""));
  const std::string source = SourceLine(metadata.value("stack_trace", ""));
  Origin origin = {module.empty() ? "model" : module};
  if (!module.empty()) {
    origin.attrs.Set(kModuleAttr, module);
    origin.attrs.Set(kModuleTypesAttr, ModuleTypes(metadata.value("nn_module_stack", "")));
  }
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
  const bool learns = argument("training").value("as_bool", false) ||
                      argument("use_input_stats").value("as_bool", false);
  const bool drops =
      argument("p").value("as_float", 0.0) > 0 || argument("dropout").value("as_float", 0.0) > 0;
  if ((learns && argument("running_mean").contains("as_tensor")) ||
      (drops && argument("train").value("as_bool", false))) {
    throw Error("it was exported in training mode; call eval() on the model first");
  }
}

// Then `einsum` only permutes its one operand or takes diagonals of it, and gives a view.
bool SumsNothing(std::string equation) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string operands = equation.substr(0, arrow);
  return std::ranges::all_of(operands, [&](char label) {
    if (label == ',') return false;
    return arrow != std::string::npos ? equation.find(label, arrow) != std::string::npos
                                      : label == '.' || std::ranges::count(operands, label) == 1;
  });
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
    } else if (target_.starts_with("torch.ops.higher_order.")) {
      if (target_.find("auto_functionalized") == std::string::npos) ThrowControlFlow();
      throw Error("{}", kWritesToArgument);
    } else if (!outputs_.empty()) {
      ImportOperator();
    } else if (node_.at("outputs").size() == 1 && !node_["outputs"][0].contains("as_none")) {
      ComputeNumber();
    } else if (!target_.starts_with(kAtenPrefix) || target_.find("_foreach") != std::string::npos) {
      throw Error("{}", kWritesToArgument);  // ATen's others without a result are assertions.
    }
  }

 private:
  // With `outline`, only the shape and type of the first argument count.
  [[nodiscard]] aten::Node ReadNode(bool outline = false) const {
    std::vector<aten::Argument> arguments;
    for (const Json& input : node_.at("inputs"))
      arguments.push_back(
          scope_.ReadArgument(input.at("name"), input.at("arg"), outline && arguments.empty()));
    std::vector<TensorType> results;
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
    Scope inner(*body, scope_);
    const auto pass = [](const std::vector<std::string>& to, Scope& into,
                         const std::vector<std::string>& from, const Scope& source) {
      if (to.size() != from.size()) throw Error("its body does not fit it");
      for (size_t i = 0; i < to.size(); ++i) into.Adopt(to[i], source, from[i]);
    };
    pass(TensorNames(body->at("inputs")), inner, TensorNames(arguments), scope_);
    ImportNodes(*body, builder_, inner);
    pass(outputs_, scope_, TensorNames(body->at("outputs")), inner);
  }

  // Arithmetic on the extents that the export left open, and on the results of `item()`. What is
  // not understood stays undefined, which is an error only if a tensor depends on it.
  void ComputeNumber() {
    static const xir::Map<std::string_view> kBinary = {{"_operator.add", "add"},
                                                       {"_operator.sub", "sub"},
                                                       {"_operator.mul", "mul"},
                                                       {"_operator.truediv", "div"},
                                                       {"_operator.floordiv", "floor-div"},
                                                       {"_operator.mod", "remainder"},
                                                       {"_operator.pow", "pow"},
                                                       {"torch.sym_max", "max"},
                                                       {"torch.sym_min", "min"}};
    const Json& output = node_["outputs"][0];
    const auto define = [&](const Value& value) {
      scope_.DefineNumber(output.front().value("as_name", ""),
                          output.contains("as_sym_float") ? ToFloat(value) : Widen(value));
    };
    if (target_ == "torch.ops.aten.sym_size.int") {
      const aten::Node n = ReadNode(true);
      define(SizeOf(n.self(), n.Int("dim")));
    } else if (target_ == "torch.ops.aten.sym_numel.default") {
      define(ElementsOf(builder_, ReadNode().self().extents()));
    } else if (target_ == "torch.ops.aten.item.default" ||
               target_ == "torch.ops.aten._local_scalar_dense.default" ||
               target_ == "torch.sym_float") {
      define(Reshape(ReadNode().self(), {}));
    } else if (target_ == "_operator.neg") {
      define(-ReadNode().self());
    } else if (const auto found = kBinary.find(target_); found != kBinary.end()) {
      const aten::Node n = ReadNode();
      define(Binary(found->second, found->second == "div" ? ToFloat(n.self()) : n.self(),
                    n.Tensor(n.arguments().at(1).name)));
    }
  }

  [[nodiscard]] std::string FirstInput() const {
    return node_.at("inputs").at(0).at("arg").at("as_tensor").at("name");
  }

  void ImportOperator() {
    const OperatorName name = ParseOperatorName(target_);
    const aten::Rule* rule = IsClaimed(name.functional_type()) ? nullptr : name.FindRule();
    aten::Node n = ReadNode(rule != nullptr && rule->aliasing == aten::Aliasing::kAlways);
    if (n.Has("out"))
      throw Error(
          "it writes to an `out` argument; call run_decompositions({{}}) on the exported program "
          "before saving it");
    if (name.space == "aten" && name.name == "set_")
      throw Error("it gives a tensor the memory of another; use an assignment or copy_");
    std::optional<Values> results = rule != nullptr ? TryRule(*rule, n) : std::nullopt;
    if (!results) {
      rule = nullptr;
      results = ImportAsCustom(name, ReadNode());
    }
    for (size_t i = 0; i < std::min(outputs_.size(), results->size()); ++i)
      (*results)[i] = Checked((*results)[i], n.results()[i]);
    if (rule != nullptr && GivesViews(*rule, n)) return DefineViews(*rule, std::move(n), *results);
    if (rule == nullptr && target_ == "torch.ops.aten.view.dtype") {
      const auto refuse = [](const Value&) -> Value {
        throw Error(
            "a tensor that is viewed as another type is written in place; clone() it first");
      };
      return scope_.DefineView(outputs_[0], results->at(0), FirstInput(), {refuse});
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (name.in_place && i == 0) {
        scope_.Overwrite(FirstInput(), outputs_[i], results->at(i));
      } else {
        scope_.Define(outputs_[i],
                      i < results->size() ? OptionalValue((*results)[i]) : std::nullopt);
      }
    }
  }

  [[nodiscard]] bool GivesViews(const aten::Rule& rule, const aten::Node& n) const {
    if (rule.aliasing == aten::Aliasing::kWhereStridesAllow)
      return !n.Flag("copy") && scope_.LieAlike(FirstInput(), outputs_[0]);
    if (rule.aliasing == aten::Aliasing::kWhereNothingIsSummed)
      return SumsNothing(n.Text("equation", ""));
    return rule.aliasing != aten::Aliasing::kNever;
  }

  void DefineViews(const aten::Rule& rule, aten::Node n, const Values& results) {
    const size_t argument = rule.aliasing == aten::Aliasing::kWhereNothingIsSummed ? 1 : 0;
    const std::vector<std::string> bases =
        TensorNames(Json::array({node_["inputs"].at(argument).at("arg")}));
    const std::vector<Band> bands =
        rule.bands != nullptr ? rule.bands(n, results) : std::vector<Band>();
    const auto node = std::make_shared<const aten::Node>(std::move(n));
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const size_t item = rule.aliasing == aten::Aliasing::kItemByItem ? i : 0;
      const auto derive = [&rule, node, argument, item, i](const Value& base) {
        return rule.import(node->WithTensor(base, argument, item)).at(i);
      };
      scope_.DefineView(outputs_[i], results.at(i), bases.at(item),
                        {derive, bands.empty() ? std::nullopt : std::optional(bands.at(i))});
    }
  }

  std::optional<Values> TryRule(const aten::Rule& rule, const aten::Node& n) {
    const auto is_empty = [](const TensorType& result) {
      return std::ranges::count(result.shape, 0) > 0 && std::ranges::count(result.shape, -1) == 0;
    };
    if (rule.aliasing == aten::Aliasing::kNever && std::ranges::all_of(n.results(), is_empty)) {
      Values results;
      for (const TensorType& result : n.results())
        results.push_back(Empty(builder_, result.shape, result.type));
      return results;
    }
    try {
      return rule.import(n);
    } catch (const Unsupported&) {
      return std::nullopt;
    }
  }

  // The export is an independent witness of every rule's shapes.
  static Value Checked(const Value& result, const TensorType& recorded) {
    const auto fits = [](const Extent& ours, int theirs) {
      return theirs < 0 || ours.bound == theirs || (ours.is_counted() && ours.bound > theirs);
    };
    if (std::ranges::equal(result.extents(), recorded.shape, fits))
      return Cast(result, recorded.type);
    throw Error("it gives shape {} here but {} in the export, so this use of it is not supported",
                ListText(result.padded().shape()), ListText(recorded.shape));
  }

  const Json& node_;
  std::string target_;
  Builder& builder_;
  Scope& scope_;
  std::vector<std::string> outputs_;
};

}  // namespace

Values ImportNodes(const Json& graph, Builder& builder, Scope& scope, const Cut* cut) {
  for (const Json& node : graph.at("nodes")) RequireEvalMode(node);
  ConstantBudget budget(builder.graph());
  CutAdviser adviser([&] { return LinksOf(graph); },
                     cut != nullptr ? cut->tensors : NamesIn(graph.at("outputs")),
                     [&](const std::string& name) { return scope.OptionalTensor(name); });
  std::map<std::string, Value> ends;
  for (size_t index = 0; index < graph["nodes"].size(); ++index) {
    if (cut != nullptr && !cut->needed[index]) continue;
    const Json& node = graph["nodes"][index];
    const Origin origin = OriginOfNode(node);
    builder.set_origin(origin);
    std::string where = node.at("target");
    if (where.starts_with(kOperatorPrefix)) where.erase(0, kOperatorPrefix.size());
    where += fmt::format(" in '{}'", origin.stem);
    if (const auto* source = origin.attrs.Find<std::string>(kSourceAttr))
      where += fmt::format(" ({})", *source);
    const auto step = [&] {
      ImportStep(where, [&] {
        NodeImporter(node, builder, scope).Import();
        budget.Update();
      });
    };
    scope.is_nested() ? step() : adviser.Import(index, builder.graph(), step);
    for (const std::string& name : cut != nullptr ? NamesIn(node["outputs"]) : Names()) {
      if (std::ranges::count(cut->tensors, name) > 0) ends.emplace(name, scope.Tensor(name));
    }
  }
  Values results;
  for (const std::string& name : cut != nullptr ? cut->tensors : Names())
    results.push_back(ends.at(name));
  return results;
}

}  // namespace dpuforge::frontend::pt2
