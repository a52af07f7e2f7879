// Which layers write the bytes that a layer reads.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/lower/layer.h"
#include "compiler/lower/storage.h"

namespace dpuforge::compiler {

// Some channels of a view that one layer writes, pixel for pixel.
struct Piece {
  int writer;
  Range channels;     // Of the view.
  int first_channel;  // Of the writer's output.
};

struct Read {
  std::vector<int> writers;
  // In the order of their channels. None unless they make up the view; only then can it be handed
  // over on chip.
  std::vector<Piece> pieces;
};

struct Node {
  Layer layer;
  std::vector<Read> inputs;
  std::vector<int> weight_writers;
  int last_reader = -1;
  bool is_result = false;
  std::optional<Layer> on_conv = std::nullopt;  // The same layer, if it is a ramp.
};

// In the order of `layers`, in which writers come first.
[[nodiscard]] std::vector<Node> TraceDataflow(std::vector<Layer> layers, const Storage& storage);

}  // namespace dpuforge::compiler
