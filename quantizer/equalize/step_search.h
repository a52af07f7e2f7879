// Chooses the positions of tensors that share channels, together with the channels' units.
//
// A channel with unit u is stored as value / u, so u is the inverse of its gain. A tensor at
// position p rounds it in steps of u * 2^-p. A small unit makes those steps fine, but the values
// must fit, and the weights that read the channel shrink with it and are then rounded more
// coarsely.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace dpuforge::quantizer {

struct ScaledChannel {
  double unit = 1;
  double noise = 0;    // A result: what the tensors' rounding costs, for unit 1.
  double reading = 0;  // What the rounding of the readers' weights costs, for unit 1.
  // Past this unit a reader's weights leave their range, at `penalty` for each further square.
  double limit = 0;
  double penalty = 0;
};

// Activations, weights or biases with one position.
struct ScaledTensor {
  struct Entry {
    size_t channel;      // No two entries have the same.
    double need;         // The least unit at position 0.
    double noise;        // The cost at position 0 and unit 1.
    bool exact = false;  // Saturation stands in for a ReLU6, so the unit must be the least.
  };
  std::vector<Entry> entries = {};
  double locked_noise = 0;  // Of the channels that have no entry.
  int lowest = -100;
  int highest = 100;
  int position = 0;
};

// The finest position at which the tensor fits, with all units multiplied by `slack`.
[[nodiscard]] int FittingPosition(const ScaledTensor& tensor,
                                  std::span<const ScaledChannel> channels, double slack = 1);

// A local search from several starts near the present units. It sets positions and units.
void SearchSteps(std::span<ScaledTensor> tensors, std::span<ScaledChannel> channels);

}  // namespace dpuforge::quantizer
