// The weights of a convolution in groups, seen as those of one over all its channels.
#pragma once

#include "compiler/lower/storage.h"

namespace dpuforge::compiler {

struct Kernels {
  View stored;
  int groups = 1;
  bool depthwise = false;  // It is stored as the ALU takes it, and each channel is a group.

  [[nodiscard]] int inputs() const { return stored.channels * (depthwise ? 1 : groups); }
  [[nodiscard]] int outputs() const { return stored.height * (depthwise ? stored.channels : 1); }
  // The channels that an output reads. Its weights for all others are 0.
  [[nodiscard]] Range InputsOf(int output) const;
  [[nodiscard]] int8_t At(const Storage& storage, int output, int tap, int input) const;

  // As a CONV takes them, if it reads only the `channels` in which an output's inputs lie.
  [[nodiscard]] View Store(Storage& storage, int channels) const;
};

}  // namespace dpuforge::compiler
