#include <algorithm>

#include "frontend/algebra/grids.h"
#include "frontend/algebra/ports.h"
#include "frontend/import.h"
#include "frontend/open_batch.h"
#include "frontend/tflite/subgraph_reader.h"
#include "passes/passes.h"
#include "vision/task.h"

namespace dpuforge::frontend::tflite {
namespace {

// By tensor: the names that the model's first signature gives to its inputs or its outputs.
std::map<int64_t, std::string> SignedNames(File& file, bool of_inputs) {
  std::map<int64_t, std::string> names;
  for (int64_t i = 0; i < CountOf(file.model().signatures()) && names.empty(); ++i) {
    const schema::Signature& signature = EntryOf(file.model().signatures(), i, "signature");
    const auto* ports = of_inputs ? signature.inputs() : signature.outputs();
    for (int64_t k = 0; signature.subgraph() == 0 && k < CountOf(ports); ++k) {
      const schema::NamedTensor& port = EntryOf(ports, k, "port");
      names[port.tensor()] = file.Read(port.name());
    }
  }
  return names;
}

class ModelReader {
 public:
  ModelReader(std::string_view bytes, xir::Graph& graph)
      : file_(bytes),
        builder_(graph, Origin{"model"}),
        import_{file_, builder_, ConstantBudget(graph)},
        reader_(import_, 0) {}

  void Read(const ImportOptions& options, const PickRows& rows) {
    const auto input_names = SignedNames(file_, true);
    for (size_t index = 0; const int tensor : reader_.inputs()) {
      file_.CountOperator();
      Port port = PortOf(tensor, input_names);
      const std::vector<Shape>& given = options.input_shapes;
      FixShape(tensor, index < given.size() ? &given[index] : nullptr, rows, port);
      const TensorInfo info(file_, reader_.tensor(tensor));
      if (info.is_quantized() && !port.levels)
        throw Error("input '{}' has a grid that no 8 or 16 bits can have", port.name);
      reader_.Define(tensor, AddInput(builder_, static_cast<int>(index++), port,
                                      port.levels ? xir::kFloat32 : info.stored));
    }
    const bool is_cut = !options.outputs.empty();
    const Ints wanted = is_cut ? reader_.FindTensors(options.outputs) : reader_.outputs();
    const Values results = reader_.Read(wanted);
    const auto output_names = SignedNames(file_, false);
    for (int index = 0; const Value& value : results) {
      file_.CountOperator();
      Port port = PortOf(wanted[index], output_names);
      // Where a model is cut, nobody expects levels.
      if (is_cut)
        port = {.name = options.outputs[index], .shape = {}, .dtype = NumpyName(value.type())};
      if (!port.levels && !port.dtype.starts_with("float")) port.dtype = NumpyName(value.type());
      AddResult(value, index++, port.name, port.dtype, port.levels);
    }
    builder_.graph().attrs.Set(kSourceDigestAttr, import_.digest);
    if (reader_.AreDetections(wanted))
      builder_.graph().attrs.Set(kTaskAttr, vision::Task{"detect", "tflite"}.ToJson());
  }

 private:
  Port PortOf(int index, const std::map<int64_t, std::string>& names) {
    const schema::Tensor& tensor = reader_.tensor(index);
    std::string name = names.contains(index) ? names.at(index) : file_.Read(tensor.name());
    if (name.empty()) name = fmt::format("tensor_{}", index);
    const TensorInfo info =
        WithContext(fmt::format("tensor '{}'", name), [&] { return TensorInfo(file_, tensor); });
    return {.name = name,
            .shape = info.shape,
            .dtype = std::string(info.numpy_name == "bfloat16" ? "float32" : info.numpy_name),
            .levels = info.is_quantized()
                          ? AsLevels(info.Step(builder_), info.Zero(builder_), info.stored)
                          : std::nullopt};
  }

  // A file gives each open extent as 1.
  void FixShape(int tensor, const Shape* given, const PickRows& rows, Port& port) {
    const Shape open = file_.Read(reader_.tensor(tensor).open_shape());
    const bool usable = given != nullptr && given->size() == port.shape.size();
    for (size_t axis = 0; open.size() == port.shape.size() && axis < open.size(); ++axis) {
      if (open[axis] >= 0) continue;
      if (axis > 0 && !usable) ThrowOpenSize(port.name, axis, "1x224x224x3");
      port.shape[axis] = axis == 0 ? rows(usable ? (*given)[0] : 0) : (*given)[axis];
    }
  }

  File file_;
  Builder builder_;
  Import import_;
  SubgraphReader reader_;
};

}  // namespace
}  // namespace dpuforge::frontend::tflite

namespace dpuforge::frontend {

xir::Graph ImportTflite(std::string_view bytes, const std::string& name,
                        const ImportOptions& options) {
  xir::Graph graph = ReadWithOpenBatch([&](const PickRows& rows) {
    xir::Graph read(name);
    tflite::ModelReader(bytes, read).Read(options, rows);
    return read;
  });
  passes::Optimize(graph);
  return graph;
}

}  // namespace dpuforge::frontend
