// Moves data between the user's arrays and a model's tensors, one sample at a time.
#pragma once

#include <span>
#include <vector>

#include "op_registry/array.h"
#include "op_registry/signature.h"

namespace dpuforge::runtime {

// The number of samples in `inputs`. An input whose first axis is 1 in the model takes any number
// of them; one that is given a single sample serves all. Throws Error if they do not fit.
[[nodiscard]] int CountSamples(std::span<const Port> ports, std::span<const ArrayView> inputs);

class InputFeed {
 public:
  explicit InputFeed(Port port) : port_(std::move(port)) {}

  // One sample in the model's layout and type. It holds until the next call.
  const void* Prepare(const ArrayView& input, int sample);

 private:
  Port port_;
  std::vector<int8_t> quantized_;
  std::vector<std::byte> transposed_;
};

// Samples are joined along the first axis if that is 1 in the model, and otherwise along a new one.
[[nodiscard]] Array MakeOutput(const Port& port, int samples);
void StoreOutput(const Port& port, const void* tensor, int sample, Array& output);

}  // namespace dpuforge::runtime
