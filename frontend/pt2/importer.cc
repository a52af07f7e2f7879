#include <algorithm>

#include "base/interrupt.h"
#include "base/text.h"
#include "frontend/algebra/ports.h"
#include "frontend/constant_budget.h"
#include "frontend/import.h"
#include "frontend/open_batch.h"
#include "frontend/pt2/nodes.h"
#include "frontend/pt2/trees.h"
#include "op_registry/model/signature.h"
#include "passes/passes.h"

namespace dpuforge::frontend {
namespace {

using pt2::Json;

// The argument of a leaf that is not a tensor, as {"value": ...}.
Json ConstantLeaf(const Json& argument) {
  if (argument.contains("as_none")) return {{"value", nullptr}};
  if (!argument.front().is_primitive())
    throw Error("an argument or result is neither a tensor nor a plain constant");
  return {{"value", argument.front()}};
}

class ProgramImporter {
 public:
  // A symbolic extent becomes that of the example, but with `one_row` a first one becomes 1.
  ProgramImporter(const pt2::Archive& archive, const std::string& name, bool one_row)
      : archive_(archive),
        one_row_(one_row),
        module_(archive.program().at("graph_module")),
        graph_(name),
        builder_(graph_, Origin{"model"}),
        scope_(module_.at("graph")) {}

  xir::Graph Import(const Names& outputs) {
    const Json& call = module_.at("module_call_graph").at(0).at("signature");
    ConstantBudget budget(graph_);
    for (const Json& spec : module_.at("signature").at("input_specs")) {
      if (!spec.is_object() || spec.size() != 1) throw Error("its signature is damaged");
      CheckInterrupt();
      ReadInput(spec.begin().key(), spec.front());
      budget.Update();
    }
    graph_.attrs.Set(kInputTreeAttr, pt2::InputTree(call, input_leaves_).dump());
    graph_.attrs.Set(kSourceDigestAttr, digest_);
    if (outputs.empty()) {
      pt2::ImportNodes(module_.at("graph"), builder_, scope_);
      ReadOutputs(call);
    } else {
      const pt2::Cut cut = pt2::CutAt(module_.at("graph"), outputs);
      const Values ends = pt2::ImportNodes(module_["graph"], builder_, scope_, &cut);
      for (int i = 0; i < std::ssize(ends); ++i)
        AddResult(ends[i], i, cut.titles[i], NumpyType(cut.tensors[i]));
    }
    return std::move(graph_);
  }

  // The example's extent of the first axes that are symbolic, or 1.
  [[nodiscard]] int open_rows() const { return open_rows_; }

 private:
  [[nodiscard]] const Json& Meta(const std::string& name) const {
    return module_["graph"].at("tensor_values").at(name);
  }

  [[nodiscard]] std::string NumpyType(const std::string& name) const {
    const std::string_view type = pt2::ScalarTypeOf(Meta(name).at("dtype")).numpy_name;
    return std::string(type == "bfloat16" ? "float32" : type);  // NumPy lacks it.
  }

  void ReadInput(const std::string& kind, const Json& spec) {
    if (kind == "constant_input") return input_leaves_.push_back(ConstantLeaf(spec.at("value")));
    if (kind == "user_input") {
      const Json& argument = spec.at("arg");
      if (argument.contains("as_tensor")) return AddInput(argument["as_tensor"].at("name"));
      return input_leaves_.push_back(ConstantLeaf(argument));
    }
    if (!spec.contains(kind + "_name") || kind == "custom_obj")
      throw Error("it has an input of the kind '{}', which is not supported", kind);
    const std::string name = spec[kind + "_name"];
    Array array = archive_.ReadTensor(name);
    // Lifted constants may depend on the batch size and on the PyTorch release.
    if (kind != "tensor_constant") digest_ += Digest(array.data);
    builder_.set_origin({name});
    const Value value = Constant(builder_, std::move(array));
    const std::string key = spec.at("arg").at("name");
    kind == "tensor_constant" ? scope_.Define(key, value) : scope_.DefineState(key, value);
  }

  void AddInput(const std::string& name) {
    auto [shape, type] = scope_.RecordedType(name);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) continue;
      shape[axis] = Meta(name)["sizes"][axis].at("as_expr").at("hint").at("as_int");
      if (axis > 0) continue;
      open_rows_ = std::max(open_rows_, shape[0]);
      if (one_row_) shape[0] = 1;
    }
    const Port port = {.name = name, .shape = shape, .dtype = NumpyType(name)};
    scope_.Define(name, frontend::AddInput(builder_, inputs_, port, type));
    input_leaves_.push_back({{"tensor", inputs_++}});
  }

  void ReadOutputs(const Json& call) {
    std::vector<Json> leaves;
    std::vector<std::string> tensors;
    for (const Json& spec : module_["signature"].at("output_specs")) {
      if (spec.contains("buffer_mutation") || spec.contains("parameter_mutation"))
        pt2::ThrowChangesState();
      if (!spec.contains("user_output")) continue;
      const Json& argument = spec["user_output"].at("arg");
      leaves.push_back(argument.contains("as_tensor") ? Json{{"tensor", tensors.size()}}
                                                      : ConstantLeaf(argument));
      if (argument.contains("as_tensor")) tensors.push_back(argument["as_tensor"].at("name"));
    }
    const Json tree = pt2::OutputTree(call, leaves);
    graph_.attrs.Set(kOutputTreeAttr, tree.dump());
    const std::vector<std::string> names = pt2::OutputNames(tree);
    if (tensors.empty() || names.size() != tensors.size()) throw Error("it returns no tensor");
    for (int i = 0; i < std::ssize(tensors); ++i) {
      const Value value = WithContext(fmt::format("output '{}'", names[i]),
                                      [&] { return scope_.Tensor(tensors[i]); });
      AddResult(value, i, names[i], NumpyType(tensors[i]));
    }
  }

  const pt2::Archive& archive_;
  bool one_row_;
  int open_rows_ = 1;
  const Json& module_;
  xir::Graph graph_;
  Builder builder_;
  pt2::Scope scope_;
  std::vector<Json> input_leaves_;
  int inputs_ = 0;
  uint64_t digest_ = 0;
};

}  // namespace

xir::Graph ImportPt2(std::string_view bytes, const std::string& name,
                     const ImportOptions& options) {
  try {
    const pt2::Archive archive(bytes);
    ProgramImporter importer(archive, name, true);
    xir::Graph graph = importer.Import(options.outputs);
    const auto several = [&] {
      return ProgramImporter(archive, name, false).Import(options.outputs);
    };
    if (importer.open_rows() > 1 && !IsBatch(graph, importer.open_rows(), several))
      graph = several();
    passes::Optimize(graph);
    return graph;
  } catch (const Json::exception& error) {
    throw Error("its description of the program is damaged ({})", error.what());
  }
}

}  // namespace dpuforge::frontend
