#include "runtime/boundary.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "op_registry/fixed_point.h"
#include "op_registry/quantize_values.h"
#include "op_registry/strides.h"

namespace dpuforge::runtime {
namespace {

bool HasBatchAxis(const Port& port) { return !port.shape.empty() && port.shape[0] == 1; }

int SamplesIn(const Port& port, const ArrayView& input) {
  const xir::DataType type = port.op->data_type();
  const bool quantized = type == xir::kFixed8;
  if (input.type != (quantized ? xir::kFloat32 : type)) {
    throw Error("input '{}' is {}, but the model takes {}; convert it first", port.name,
                NumpyName(input.type), port.dtype);
  }
  if (input.shape == port.shape) return 1;
  if (HasBatchAxis(port) && input.shape.size() == port.shape.size() && input.shape[0] > 0 &&
      std::equal(port.shape.begin() + 1, port.shape.end(), input.shape.begin() + 1)) {
    return input.shape[0];
  }
  throw Error("input '{}' has shape {}, but the model takes {}{}", port.name, ListText(input.shape),
              ListText(port.shape), HasBatchAxis(port) ? ", with any batch size from 1 up" : "");
}

}  // namespace

int CountSamples(std::span<const Port> ports, std::span<const ArrayView> inputs) {
  if (inputs.size() != ports.size()) {
    std::vector<std::string> names;
    for (const Port& port : ports) names.push_back(port.name);
    throw Error("the model takes {} inputs ({}), but {} were given", ports.size(),
                Join(names, ", "), inputs.size());
  }
  int samples = 1;
  for (size_t i = 0; i < ports.size(); ++i) {
    const int count = SamplesIn(ports[i], inputs[i]);
    if (count > 1 && samples > 1 && count != samples) {
      throw Error("input '{}' has batch size {}, but an earlier input has {}", ports[i].name, count,
                  samples);
    }
    samples = std::max(samples, count);
  }
  return samples;
}

const void* InputFeed::Prepare(const ArrayView& input, int sample) {
  const xir::Tensor& tensor = port_.op->output();
  const int64_t offset =
      input.shape == port_.shape ? 0 : sample * tensor.elements() * input.type.bytes();
  const void* data = static_cast<const std::byte*>(input.data) + offset;
  if (tensor.type == xir::kFixed8) {
    quantized_.resize(tensor.elements());
    QuantizeValues({static_cast<const float*>(data), quantized_.size()}, PositionOf(*port_.op),
                   quantized_.data(), port_.name);
    data = quantized_.data();
  }
  if (port_.order.empty()) return data;
  transposed_.resize(tensor.bytes());
  StridedCopy::Transpose(port_.shape, port_.order, tensor.type)(data, transposed_.data());
  return transposed_.data();
}

Array MakeOutput(const Port& port, int samples) {
  xir::Shape shape = port.shape;
  if (samples > 1 && !HasBatchAxis(port)) shape.insert(shape.begin(), 1);
  if (samples > 1) shape[0] = samples;
  return {shape, port.op->data_type()};
}

void StoreOutput(const Port& port, const void* tensor, int sample, Array& output) {
  const int64_t bytes = port.op->output().bytes();
  void* to = &output.data[sample * bytes];
  if (port.order.empty()) {
    std::memcpy(to, tensor, bytes);
  } else {
    StridedCopy::Transpose(port.op->shape(), InverseOrder(port.order), output.type)(tensor, to);
  }
}

}  // namespace dpuforge::runtime
