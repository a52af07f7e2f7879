// The installed C++ interface of dpuforge's runtime. It needs C++17 and no other library's headers.
//
// Every fault throws a std::exception whose message has the cause and the next step.
#pragma once

#include <dpuforge/prediction.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace dpuforge {

// Dense and row-major, in the layout of the source model: NCHW for most from PyTorch.
struct Tensor {
  std::string name;
  std::vector<int32_t> shape;
  std::string dtype;  // NumPy's name, such as "float32".
  std::string bytes;

  [[nodiscard]] size_t size() const;  // The number of elements.

  // Both throw if `dtype` is not "float32". Other types are reached through `bytes`.
  [[nodiscard]] float* floats();
  [[nodiscard]] const float* floats() const;
};

struct RunnerOptions {
  // "xrt" or "vivado" is the hardware, "host" the CPU, and "sim" the instruction simulator. "auto"
  // is the hardware if there is any, and otherwise "host". All give the same bytes.
  std::string backend = "auto";
  int threads = 1;               // 0 for one per processor.
  int frames = 0;                // Samples in flight; 0 leaves it to the backend.
  std::string xclbin = {};       // Empty for where AMD's runtime looks.
  std::string packet = "pairs";  // Or "image".
  double timeout_seconds = 10;   // Of one job on the DPU.
};

// Where a picture goes: `x` to `height` is the part of it to scale to the input's size.
struct PictureFit {
  int x, y, width, height;
  int input_width, input_height;
  int channels;  // 1 or 3.
};

// A whole xmodel, with its DPU and CPU subgraphs. Any number of threads may call it. `frames()` of
// them run at once, so that the CPU works on one frame while the DPU has another.
class Runner {
 public:
  explicit Runner(const std::string& xmodel, const RunnerOptions& options = {});
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  [[nodiscard]] const std::string& backend() const;  // Never "auto".
  [[nodiscard]] int frames() const;

  // What a model that records its task finds in a picture of any size, as dpuforge-run prints it.
  // `pixels` are grey, or blue, green and red as OpenCV has them.
  [[nodiscard]] Prediction Predict(const uint8_t* pixels, int width, int height, int channels,
                                   size_t row_bytes, const PredictOptions& options = {});

  // One sample of zeros, in the model's order.
  [[nodiscard]] std::vector<Tensor> MakeInputs() const;

  // Scales, crops and normalises a picture of any size for the first input, as the model records
  // and as dpuforge-run does. `pixels` are grey, or blue, green and red as OpenCV has them.
  [[nodiscard]] Tensor FromPicture(const uint8_t* pixels, int width, int height, int channels,
                                   size_t row_bytes) const;
  [[nodiscard]] Tensor FromPicture(const uint16_t* pixels, int width, int height, int channels,
                                   size_t row_bytes) const;

  // The same in two steps, for a program that has a scaler of its own: the part to scale, and the
  // input from pixels that have been scaled to its size.
  [[nodiscard]] PictureFit FitPicture(int width, int height) const;
  [[nodiscard]] Tensor FromPixels(const uint8_t* pixels, int width, int height, int channels,
                                  size_t row_bytes) const;

  // An input whose first axis is 1 in the model takes any batch size, unless the size of an output
  // depends on the data. Such an output comes back trimmed.
  [[nodiscard]] std::vector<Tensor> Run(const std::vector<Tensor>& inputs);
  // The same, reusing the memory of `outputs` from an earlier run.
  void Run(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs);

 private:
  struct __attribute__((visibility("hidden"))) State;
  std::unique_ptr<State> state_;
};

// Draws a prediction into the picture that it was made of, which must have three channels.
void Draw(const Prediction& prediction, uint8_t* pixels, size_t row_bytes);

}  // namespace dpuforge
#pragma GCC visibility pop
