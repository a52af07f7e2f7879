#include "compiler/lower/kernels.h"

namespace dpuforge::compiler {

Range Kernels::InputsOf(int output) const {
  const int size = depthwise ? 1 : stored.channels;
  const int group = output / (depthwise ? stored.height : stored.height / groups);
  return {group * size, (group + 1) * size};
}

int8_t Kernels::At(const Storage& storage, int output, int tap, int input) const {
  return storage.ConstantAt(depthwise ? stored.At(output % stored.height, tap, input)
                                      : stored.At(output, tap, input % stored.channels));
}

View Kernels::Store(Storage& storage, int channels) const {
  if (groups == 1 && !depthwise) return stored;
  std::vector<int8_t> values(static_cast<size_t>(outputs()) * stored.width * channels);
  for (int output = 0; output < outputs(); ++output) {
    const Range own = InputsOf(output);
    for (int tap = 0; tap < stored.width; ++tap) {
      const size_t first = (static_cast<size_t>(output) * stored.width + tap) * channels;
      for (int input = own.begin; input < own.end; ++input)
        values[first + input % channels] = At(storage, output, tap, input);
    }
  }
  return storage.AddKernels(values, outputs(), stored.width);
}

}  // namespace dpuforge::compiler
