#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "frontend/algebra/grids.h"
#include "frontend/algebra/ports.h"
#include "frontend/import.h"
#include "frontend/onnx/cut_model.h"
#include "frontend/onnx/graph_reader.h"
#include "frontend/open_batch.h"
#include "op_registry/model/signature.h"
#include "passes/passes.h"
#include "vision/ultralytics.h"
#include "xir/limits.h"
#include "xir/wire.h"

namespace dpuforge::frontend {
namespace {

std::string NumpyType(const ::onnx::ValueInfoProto& info) {
  const std::string_view type =
      onnx::ElementTypeOf(info.type().tensor_type().elem_type()).numpy_name;
  return std::string(type == "bfloat16" ? "float32" : type);  // NumPy lacks it.
}

bool NamesBatch(const std::string& name) {
  const std::string lower = ToLower(name);
  return lower.size() <= 1 || lower.find("batch") != std::string::npos ||
         lower.starts_with("unk") || lower == "none";
}

// Any other open extent must be given.
Shape FixedShape(const ::onnx::ValueInfoProto& input, const Shape* given, const PickRows& rows) {
  Shape shape = onnx::RecordedType(input).shape;
  const auto& dims = input.type().tensor_type().shape().dim();
  if (dims.empty() && !shape.empty() && given != nullptr) return *given;
  const bool usable = given != nullptr && given->size() == shape.size();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] > 0) continue;
    if (usable && (*given)[axis] == 0)
      throw Error("input '{}' has no elements, which an xmodel cannot hold", input.name());
    const bool batch = axis == 0 && !dims.empty() && (!usable || NamesBatch(dims[0].dim_param()));
    if (!batch && !usable) ThrowOpenSize(input.name(), axis, "1x3x224x224");
    shape[axis] = batch ? rows(usable ? (*given)[axis] : 0) : (*given)[axis];
  }
  return shape;
}

void CheckNodeCount(std::string_view model) {
  using ::onnx::GraphProto;
  int64_t count = 0;
  while (const std::optional<xir::WireField> field = xir::TakeField(model)) {
    if (field->number != ::onnx::ModelProto::kGraphFieldNumber) continue;
    count += xir::CountFields(field->payload, GraphProto::kNodeFieldNumber) +
             xir::CountFields(field->payload, GraphProto::kInitializerFieldNumber);
  }
  xir::CheckOpCount(count);
}

xir::Graph ReadModel(const ::onnx::ModelProto& model, const std::string& path,
                     const std::string& name, const ImportOptions& options, const PickRows& rows) {
  xir::Graph graph(name);
  Builder builder(graph, Origin{"model"});
  onnx::GraphReader reader(model, path, builder);

  std::unordered_set<std::string> stored;  // Old models list their initializers as inputs too.
  for (const auto& tensor : model.graph().initializer()) stored.insert(tensor.name());
  size_t inputs = 0;
  for (const auto& input : model.graph().input()) {
    if (stored.contains(input.name())) continue;
    const Shape shape = FixedShape(
        input, inputs < options.input_shapes.size() ? &options.input_shapes[inputs] : nullptr,
        rows);
    const Port port = {.name = ValidUtf8(input.name()), .shape = shape, .dtype = NumpyType(input)};
    reader.Define(input.name(), AddInput(builder, static_cast<int>(inputs++), port,
                                         onnx::RecordedType(input).type));
  }
  reader.Read(model.graph());
  graph.attrs.Set(kSourceDigestAttr, reader.digest());
  for (int index = 0; const auto& output : model.graph().output()) {
    const Value value = reader.Tensor(output.name());
    const bool typed = value.is_float() && output.type().tensor_type().elem_type() != 0;
    const std::optional<Reals> reals = RealsOf(value);
    const auto levels = reals ? AsLevels(reals->step, reals->zero, value.type()) : std::nullopt;
    AddResult(reals && levels ? reals->values : value, index++, ValidUtf8(output.name()),
              typed ? NumpyType(output) : NumpyName(value.type()), levels);
  }
  LiftQuantizedInputs(graph);
  return graph;
}

}  // namespace

xir::Graph ImportOnnx(const std::string& bytes, const std::string& path, const std::string& name,
                      const ImportOptions& options) {
  CheckNodeCount(bytes);
  ::onnx::ModelProto model;
  if (!model.ParseFromString(bytes) || !model.has_graph())
    throw Error("it is not an ONNX model, or it is damaged or cut short");
  if (!options.outputs.empty()) onnx::EndAt(*model.mutable_graph(), options.outputs);
  vision::Metadata metadata;
  for (const auto& entry : model.metadata_props()) metadata[entry.key()] = entry.value();
  ImportOptions sized = options;
  if (const Shape usual = vision::UltralyticsInputShape(metadata);
      sized.input_shapes.empty() && !usual.empty())
    sized.input_shapes = {usual};
  xir::Graph graph = ReadWithOpenBatch(
      [&](const PickRows& rows) { return ReadModel(model, path, name, sized, rows); });
  passes::Optimize(graph);
  vision::AdoptUltralyticsMetadata(metadata, graph);
  return graph;
}

}  // namespace dpuforge::frontend
