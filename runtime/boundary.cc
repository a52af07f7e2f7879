#include "runtime/boundary.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/model/levels.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/quantize_values.h"
#include "op_registry/work.h"

namespace dpuforge::runtime {
namespace {

constexpr int kMaxPictureChannels = 16;
constexpr int64_t kPiecePixels = 1024;

bool HasBatchAxis(const xir::Shape& shape) { return !shape.empty() && shape[0] == 1; }

xir::DataType GivenType(const Port& port) {
  if (port.levels) return FromNumpyName(port.dtype);
  return port.op->data_type() == xir::kFixed8 ? xir::kFloat32 : port.op->data_type();
}

bool IsAsStored(const Port& port, const ArrayView& input) {
  return input.type == xir::kFixed8 && input.type == port.op->data_type() &&
         input.shape == port.op->shape();
}

bool IsQuantizedPicture(const Port& port) {
  return port.op->data_type() == xir::kFixed8 && port.order == xir::Ints{0, 2, 3, 1} &&
         port.shape[0] == 1 && port.shape[1] <= kMaxPictureChannels;
}

int SamplesIn(const Port& port, const ArrayView& input) {
  if (IsAsStored(port, input)) return 1;
  if (input.type != GivenType(port) && !(port.levels && input.type == xir::kFloat32)) {
    throw Error("input '{}' is {}, but the model takes {}; convert it first", port.name,
                NumpyName(input.type), port.dtype);
  }
  if (input.shape == port.shape) return 1;
  if (HasBatchAxis(port.shape) && input.shape.size() == port.shape.size() && input.shape[0] > 0 &&
      std::equal(port.shape.begin() + 1, port.shape.end(), input.shape.begin() + 1)) {
    return input.shape[0];
  }
  throw Error("input '{}' has shape {}, but the model takes {}{}", port.name, ListText(input.shape),
              ListText(port.shape),
              HasBatchAxis(port.shape) ? ", with any batch size from 1 up" : "");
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

InputFeed::InputFeed(Port port, void* home) : port_(std::move(port)), home_(home) {
  const xir::Tensor& tensor = port_.op->output();
  if (tensor.type == xir::kFixed8) position_ = PositionOf(*port_.op);
  if (!port_.order.empty())
    transpose_ = StridedCopy::Transpose(port_.shape, port_.order, tensor.type);
  if (port_.levels) reals_.resize(tensor.elements());
  is_picture_ = IsQuantizedPicture(port_);
  if (position_ && transpose_ && !is_picture_) quantized_.resize(tensor.elements());
  if ((position_ || transpose_) && home == nullptr) converted_.resize(tensor.bytes());
}

// Piece by piece, so that the bytes are interleaved while they are in the cache.
void InputFeed::QuantizePlanes(const float* planes, int8_t* pixels, ThreadPool& pool) const {
  const int channels = port_.shape[1];
  const int64_t area = port_.op->output().elements() / channels;
  ForEachChunk(pool, area, [&](int64_t first, int64_t size) {
    std::array<int8_t, kMaxPictureChannels * kPiecePixels> piece;
    for (int64_t at = first; at < first + size; at += kPiecePixels) {
      const int64_t count = std::min(kPiecePixels, first + size - at);
      for (int c = 0; c < channels; ++c)
        QuantizeValues(std::span(planes + c * area + at, count), position_.value_or(0),
                       &piece[c * kPiecePixels], port_.name);
      CopyPlane({count, channels, {1, kPiecePixels}, {channels, 1}}, 1, piece.data(),
                pixels + at * channels);
    }
  });
}

const void* InputFeed::Prepare(const ArrayView& input, int sample, ThreadPool& pool) {
  if (IsAsStored(port_, input)) return input.data;
  const int64_t elements = port_.op->output().elements();
  const int64_t offset = input.shape == port_.shape ? 0 : sample * elements * input.type.bytes();
  const void* data = static_cast<const std::byte*>(input.data) + offset;
  if (port_.levels && input.type != xir::kFloat32) {
    LevelsToReals(port_, data, reals_);
    data = reals_.data();
  }
  void* const last = home_ != nullptr ? home_ : converted_.data();
  if (is_picture_) {
    QuantizePlanes(static_cast<const float*>(data), static_cast<int8_t*>(last), pool);
    return last;
  }
  if (position_) {
    int8_t* to = transpose_ ? quantized_.data() : static_cast<int8_t*>(last);
    QuantizeValues(std::span(static_cast<const float*>(data), elements), *position_, to,
                   port_.name);
    data = to;
  }
  if (!transpose_) return data;
  (*transpose_)(data, last);
  return last;
}

OutputDrain::OutputDrain(const Port& port) : bytes_(port.op->output().bytes()) {
  if (port.order.empty()) return;
  transpose_ =
      StridedCopy::Transpose(port.op->shape(), InverseOrder(port.order), port.op->data_type());
}

void OutputDrain::Store(const void* tensor, int sample, Array& output) const {
  void* to = &output.data[sample * bytes_];
  if (transpose_) {
    (*transpose_)(tensor, to);
  } else {
    std::memcpy(to, tensor, bytes_);
  }
}

Work FeedWork(const Port& port) {
  const xir::Op& op = *port.op;
  Work work(Effort::kDequantize, port.levels ? Elements(op) : 0);
  if (op.data_type() == xir::kFixed8) {
    work.Add(Effort::kQuantize, Elements(op));
    work.bytes = (sizeof(float) + 1) * Elements(op);
  }
  if (IsQuantizedPicture(port)) {  // Three planes are interleaved in vectors.
    work.Add(port.shape[1] == 3 ? Effort::kByteStep : Effort::kStridedMove, Elements(op));
  } else if (!port.order.empty()) {
    work.Add(TransposeWork(port.shape, port.order, op.data_type()));
  }
  return work;
}

Work DrainWork(const Port& port) {
  const xir::Op& op = *port.op;
  Work work = port.order.empty()
                  ? Work()
                  : TransposeWork(op.shape(), InverseOrder(port.order), op.data_type());
  work.bytes = 3 * Bytes(op);  // The array is new, and is cleared first.
  return work;
}

void Trim(const void* sizes, Array& output) {
  std::copy_n(static_cast<const int64_t*>(sizes), output.shape.size(), output.shape.begin());
  output.data.resize(output.elements() * output.type.bytes());
}

Array MakeInput(const Port& port) { return {port.shape, GivenType(port)}; }

xir::Shape BatchShape(xir::Shape shape, int samples) {
  if (samples > 1 && !HasBatchAxis(shape)) shape.insert(shape.begin(), 1);
  if (samples > 1) shape[0] = samples;
  return shape;
}

Array MakeOutput(const Port& port, int samples) {
  return {BatchShape(port.shape, samples), port.op->data_type()};
}

void FitOutputs(std::span<const Port> ports, int samples, std::vector<Array>& outputs) {
  outputs.resize(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    const Array& output = outputs[i];
    // Without the axis that counts the samples, which the size then vouches for.
    const auto sample_shape = [&](const xir::Shape& shape, bool has_axis) {
      return std::span(shape).subspan(samples > 1 && has_axis && !shape.empty() ? 1 : 0);
    };
    if (output.type != port.op->data_type() ||
        std::ssize(output.data) != samples * port.op->output().bytes() ||
        output.elements() != samples * port.op->output().elements() ||
        !std::ranges::equal(sample_shape(output.shape, true),
                            sample_shape(port.shape, HasBatchAxis(port.shape)))) {
      outputs[i] = MakeOutput(port, samples);
    }
  }
}

}  // namespace dpuforge::runtime
