// Moves data between the user's arrays and a model's tensors, one sample at a time.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "op_registry/effort.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"
#include "op_registry/numeric/strides.h"

namespace dpuforge::runtime {

// The number of samples in `inputs`. An input whose first axis is 1 in the model takes any number
// of them; one that is given a single sample serves all. Throws Error if they do not fit.
//
// An input of the type kFixed8 is one sample as the model stores it. A port with levels takes
// those, or their real values.
[[nodiscard]] int CountSamples(std::span<const Port> ports, std::span<const ArrayView> inputs);

class InputFeed {
 public:
  // A sample that has to be converted is written to `home`, unless that is null.
  InputFeed(Port port, void* home);

  // One sample in the model's layout and type. It holds until the next call.
  const void* Prepare(const ArrayView& input, int sample, ThreadPool& pool);

 private:
  void QuantizePlanes(const float* planes, int8_t* pixels, ThreadPool& pool) const;

  Port port_;
  void* home_;
  std::optional<int> position_;  // Of a quantized input.
  std::optional<StridedCopy> transpose_;
  bool is_picture_ = false;           // Quantized, and with a few planes that become its channels.
  std::vector<float> reals_;          // Of a port with levels.
  std::vector<int8_t> quantized_;     // Before it is transposed.
  std::vector<std::byte> converted_;  // In place of a home.
};

class OutputDrain {
 public:
  explicit OutputDrain(const Port& port);

  // Copies the model's tensor to one sample of `output`, in the user's layout.
  void Store(const void* tensor, int sample, Array& output) const;

 private:
  int64_t bytes_;
  std::optional<StridedCopy> transpose_;
};

// Of feeding one sample that is given as the user's array, and of draining one.
[[nodiscard]] Work FeedWork(const Port& port);
[[nodiscard]] Work DrainWork(const Port& port);

// Cuts one sample of an output down to what the port's `sizes` have computed.
void Trim(const void* sizes, Array& output);

// One sample of zeros, in the type that the user gives.
[[nodiscard]] Array MakeInput(const Port& port);

// Samples are joined along the first axis if that is 1 in the model, and otherwise along a new one.
[[nodiscard]] xir::Shape BatchShape(xir::Shape shape, int samples);
[[nodiscard]] Array MakeOutput(const Port& port, int samples);

// Keeps those of `outputs` that are already what MakeOutput would give.
void FitOutputs(std::span<const Port> ports, int samples, std::vector<Array>& outputs);

}  // namespace dpuforge::runtime
