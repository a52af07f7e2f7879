// The end of a quantized detector, cut down to a few cells.
//
// A YOLO model decodes all of its thousands of cells in float, although few hold an object. Every
// step of that works on each cell by itself, so the same ops can run on just the cells whose int8
// scores pass. The ops are the model's own, so nothing here knows one YOLO from another.
#pragma once

#include <array>
#include <vector>

#include "op_registry/model/signature.h"
#include "vision/object_layout.h"

namespace dpuforge::runtime {

// Where one input of such a graph finds its values: in an int8 tensor, or in a constant.
struct CellSource {
  const xir::Op* tensor;
  float step;               // Of an int8 tensor. It is 0 for a constant.
  std::vector<int> cells;   // The place of each cell's first value,
  std::vector<int> values;  // and of each of its values from there.
  int64_t inner;            // The input is [values / inner][kCells][inner].
};

// The cells of one level, which all come from the same tensors.
struct CellGraph {
  static constexpr int kCells = 16;  // That one run computes.

  size_t output;  // Of the model.
  int first_cell;
  xir::Graph graph;
  std::vector<const xir::Op*> inputs;  // One for each source.
  std::vector<CellSource> sources;
  const xir::Op* result;  // Like an input, with this `inner`.
  int64_t inner;

  // The gates of a cell are functions of that many neighbouring bytes of one source.
  size_t gate_source;
  int gate_offset;
  int gates;
  std::array<float, 256> largest_gate;  // When those bytes are -128, -127 and so on.
};

// The levels in the order of their cells. Empty if the output is not computed in that way.
[[nodiscard]] std::vector<CellGraph> TraceCells(const Port& port, const vision::Grid& grid);

// Each once.
[[nodiscard]] std::vector<const xir::Op*> Int8Sources(const std::vector<CellGraph>& levels);

}  // namespace dpuforge::runtime
