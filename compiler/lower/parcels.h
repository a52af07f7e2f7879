// A second way of laying a map out in the banks. The engines make several rows at once, one in each
// bank, which a single long row or a small phase of a dilated window cannot fill. So each bank
// holds a whole small map of its own instead, a parcel, and one instruction makes a row of each.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/lower/layer.h"

namespace dpuforge::compiler {

struct Parcel {
  View from;
  View to;
};

// At most one parcel for each bank of a group. They have the same padding, and a smaller one takes
// the room and the time of the largest.
struct ParcelBand {
  struct Extent {
    int inputs = 0;
    int outputs = 0;
    int pad = 0;
  };
  Extent rows;
  Extent columns;
  std::vector<Parcel> parcels;

  // The rows of the kernel that lie on real inputs for one row of outputs. No others are computed.
  [[nodiscard]] Range RealTaps(const Axis& axis, int row) const {
    const int top = row * axis.stride - rows.pad;
    return {std::max(-top, 0), std::min(axis.phase(0).kernel, rows.inputs - top)};
  }
};

struct Parcels {
  std::vector<ParcelBand> bands;
  int input_pixels = 0;  // Of the largest band, in one bank.
  int output_pixels = 0;
};

// Of one pass over all bands that loads and makes so many channels.
struct ParcelWork {
  double load_cycles = 0;
  double compute_cycles = 0;
  double save_cycles = 0;
  double loaded_bytes = 0;
  double saved_bytes = 0;
};
[[nodiscard]] ParcelWork WorkOf(const Layer& layer, int inputs, int outputs,
                                const dpu::Target& target);

// Whether a window leaves so many banks idle, or has so many pieces, that parcels may gain.
[[nodiscard]] bool SuitsParcels(const Window& window, int images, const dpu::Target& target);

// The same work, with the pieces that share their weights joined into layers of parcels. Those that
// cannot be joined, such as copies, stay as they are and come first.
[[nodiscard]] std::vector<Layer> InParcels(std::span<const Layer> pieces,
                                           const dpu::Target& target);

}  // namespace dpuforge::compiler
