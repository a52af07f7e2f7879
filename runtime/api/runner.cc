#include <dpuforge/runner.h>

#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "op_registry/model/levels.h"
#include "runtime/session.h"
#include "vision/drawing.h"

namespace dpuforge {
namespace {

Tensor TensorOf(const Port& port, Array array) {
  return {port.name, std::move(array.shape), NumpyName(array.type), std::move(array.data)};
}

// Keeps the memory of `view`.
void PointAt(const Tensor& tensor, ArrayView& view) {
  view.shape = tensor.shape;
  view.type = FromNumpyName(tensor.dtype);
  view.data = tensor.bytes.data();
  if (tensor.bytes.size() == tensor.size() * view.type.bytes()) return;
  throw Error("tensor '{}' has {} bytes, which is not {} of shape {}", tensor.name,
              tensor.bytes.size(), tensor.dtype, ListText(tensor.shape));
}

}  // namespace

size_t Tensor::size() const {
  return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>());
}

const float* Tensor::floats() const {
  if (dtype != "float32") throw Error("tensor '{}' is {}, not float32", name, dtype);
  return reinterpret_cast<const float*>(bytes.data());
}

float* Tensor::floats() { return const_cast<float*>(std::as_const(*this).floats()); }

struct Runner::State {
  State(const std::string& xmodel, const SessionOptions& options) : session(xmodel, options) {
    WithContext(xmodel, [&] { session.CheckRunnable(); });
  }

  [[nodiscard]] Tensor Prepare(const vision::Pixels& pixels) const {
    const vision::Preprocessing& recorded = session.preprocessing();
    const Port& port = session.signature().inputs[0];
    return TensorOf(port, vision::PictureToInput(pixels, port, recorded));
  }

  Session session;
};

Runner::Runner(const std::string& xmodel, const RunnerOptions& options)
    : state_(std::make_unique<State>(xmodel,
                                     SessionOptions{.backend = options.backend,
                                                    .threads = options.threads,
                                                    .frames = options.frames,
                                                    .xclbin = options.xclbin,
                                                    .packet = options.packet,
                                                    .timeout_seconds = options.timeout_seconds})) {}

Runner::~Runner() = default;

const std::string& Runner::backend() const { return state_->session.backend(); }
int Runner::frames() const { return state_->session.frames(); }

std::vector<Tensor> Runner::MakeInputs() const {
  std::vector<Tensor> inputs;
  for (const Port& port : state_->session.signature().inputs)
    inputs.push_back(TensorOf(port, runtime::MakeInput(port)));
  return inputs;
}

PictureFit Runner::FitPicture(int width, int height) const {
  const vision::Preprocessing& preprocessing = state_->session.preprocessing();
  if (preprocessing.pads())
    throw Error("the model pads its pictures, which no part of one can describe; use FromPicture");
  const vision::PictureFormat format(state_->session.signature().inputs[0]);
  // To the nearest pixel.
  const auto part = [](const vision::AxisFit& axis) {
    const int size = std::max(1, static_cast<int>(std::lrint(axis.input * axis.step())));
    return std::pair(std::min(static_cast<int>(std::lrint(axis.ToPicture(0))), axis.source - size),
                     size);
  };
  const auto [x, y] = vision::Placement({width, height}, format.size(), preprocessing);
  return {part(x).first, part(y).first, part(x).second, part(y).second,
          format.width,  format.height, format.channels};
}

Prediction Runner::Predict(const uint8_t* pixels, int width, int height, int channels,
                           size_t row_bytes, const PredictOptions& options) {
  return state_->session.Predict({pixels, width, height, channels, static_cast<int64_t>(row_bytes)},
                                 options);
}

void Draw(const Prediction& prediction, uint8_t* pixels, size_t row_bytes) {
  const auto step = static_cast<int64_t>(row_bytes);
  if (step < int64_t{3} * prediction.width)
    throw Error("rows of {} bytes are too short for {} pixels in colour", step, prediction.width);
  vision::Image drawn =
      vision::Draw({pixels, prediction.width, prediction.height, 3, step}, prediction);
  for (int y = 0; y < drawn.height; ++y)
    std::copy_n(drawn.row(y), drawn.row_bytes(), pixels + y * step);
}

Tensor Runner::FromPicture(const uint8_t* pixels, int width, int height, int channels,
                           size_t row_bytes) const {
  return state_->Prepare({pixels, width, height, channels, static_cast<int64_t>(row_bytes)});
}

Tensor Runner::FromPicture(const uint16_t* pixels, int width, int height, int channels,
                           size_t row_bytes) const {
  return state_->Prepare({reinterpret_cast<const uint8_t*>(pixels), width, height, channels,
                          static_cast<int64_t>(row_bytes), 16});
}

Tensor Runner::FromPixels(const uint8_t* pixels, int width, int height, int channels,
                          size_t row_bytes) const {
  vision::Preprocessing uncropped = state_->session.preprocessing();
  uncropped.fit = "stretch";
  const Port& port = state_->session.signature().inputs[0];
  if (const vision::PictureFormat format(port); width != format.width || height != format.height) {
    throw Error("input '{}' takes {}x{} pixels, not {}x{}; FromPicture takes any size", port.name,
                format.width, format.height, width, height);
  }
  const vision::Pixels scaled = {pixels, width, height, channels, static_cast<int64_t>(row_bytes)};
  return TensorOf(port, PictureToInput(scaled, port, uncropped));
}

std::vector<Tensor> Runner::Run(const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs;
  Run(inputs, outputs);
  return outputs;
}

void Runner::Run(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) {
  if (&inputs == &outputs) throw Error("the outputs cannot be the inputs; give another vector");
  // Kept from run to run, so that a run allocates nothing. The arrays only borrow their contents.
  thread_local std::vector<ArrayView> views;
  thread_local std::vector<Array> arrays;
  views.resize(inputs.size(), Array());
  for (size_t i = 0; i < inputs.size(); ++i) PointAt(inputs[i], views[i]);
  const std::vector<Port>& ports = state_->session.signature().outputs;
  outputs.resize(ports.size());
  arrays.resize(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) arrays[i].data = std::move(outputs[i].bytes);
  state_->session.RunInto(views, arrays);
  RoundToLevels(ports, arrays);
  for (size_t i = 0; i < ports.size(); ++i) {
    outputs[i].name = ports[i].name;
    outputs[i].shape = arrays[i].shape;
    outputs[i].dtype = NumpyName(arrays[i].type);
    outputs[i].bytes = std::move(arrays[i].data);
  }
}

}  // namespace dpuforge
