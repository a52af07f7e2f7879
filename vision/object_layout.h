// Where a detector's outputs hold its boxes, scores and classes.
#pragma once

#include <optional>
#include <vector>

#include "vision/task.h"

namespace dpuforge::vision {

// An output with a row of values for each cell of the model's maps.
struct Grid {
  size_t output;
  int axis;  // That of the cells.
  // No score of a cell is above the largest of these values.
  int first_gate;
  int gates;
};

// Neighbouring values of each row of an output. It may be absent, with a count of 0.
struct Columns {
  size_t output = 0;
  int first = 0;
  int count = 0;
};

struct ObjectLayout {
  // Throws Error, with the shapes that the head needs, unless the outputs have them.
  ObjectLayout(const Task& task, const Signature& signature);

  enum class Boxes : uint8_t { kCorners, kRelativeCorners, kCentred, kFromCell };

  Boxes form = Boxes::kCorners;
  Columns box;
  Columns angle;
  Columns objectness;
  Columns scores;  // One for each class, or else the one of the class in `label`.
  Columns label;
  Columns extras;           // Key points, or the weights of the masks' prototypes.
  bool transposed = false;  // Whether the rows lie along the last axis.
  bool y_first = false;     // Whether each corner has its vertical coordinate first.
  int classes = 0;          // 0 if the outputs do not show it.
  int first_class = 0;      // 1 if class 0 is the background.
  size_t prototypes = 0;    // The output that has them.
  std::optional<Grid> grid;
  std::vector<std::array<float, 3>> cells;  // For kFromCell: the column, row and stride of each.
  std::optional<float> usual_iou;           // None if the model has suppressed its boxes itself.
  bool gaussian = false;  // Whether rotated boxes are suppressed by Ultralytics' rule.
};

}  // namespace dpuforge::vision
