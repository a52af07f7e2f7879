// Finds the folds of a convolution that are worth showing to the planner.
#pragma once

#include <optional>
#include <vector>

#include "compiler/lower/layer.h"
#include "op_registry/int8/folds.h"

namespace dpuforge::compiler {

struct Fold {
  // The CONV makes the phases of a row one after the other, in one layer.
  enum class Phases : uint8_t {
    kApart,  // No: each is a layer of its own.
    kJoined,
    kAugmented,  // And all read one window, so that LOAD can pack it into a pixel.
  };

  std::optional<FoldedAxis> rows;  // Without it they stay as they are.
  FoldedAxis columns;
  Phases phases = Phases::kApart;
  bool parcels = false;

  [[nodiscard]] int rows_in_pixel() const { return rows ? rows->fold.inputs : 1; }
  // Whether a view can show the input folded. Otherwise it is copied first.
  [[nodiscard]] bool IsInPlace(const View& input) const;
  // The axis of a layer that has all the phases.
  [[nodiscard]] Axis JoinedColumns() const;
};

// If the window needs a fold, the first is one that always fits the banks. `whole` has the maps.
[[nodiscard]] std::vector<Fold> PromisingFolds(const Layer& whole, const Window& window,
                                               const dpu::Target& target);

}  // namespace dpuforge::compiler
