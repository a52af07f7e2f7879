// What the files that lower operators share.
#pragma once

#include <span>
#include <vector>

#include "compiler/lower/layer.h"
#include "compiler/lower/storage.h"

namespace dpuforge::compiler {

// Cuts places of one shape into pieces that views can express. Each entry has a view of each place.
[[nodiscard]] std::vector<std::vector<View>> Slabs(const std::vector<Place>& places);

// One op on its way to layers. Shifts are to the right.
struct Lowering {
  const xir::Op& op;
  Storage& storage;
  const dpu::Target& target;
  std::span<xir::Op* const> earlier_ops = {};
  std::vector<Layer> layers = {};

  [[nodiscard]] View input() const { return storage.ViewOf(op.input()); }
  [[nodiscard]] View output() const { return storage.ViewOf(op); }
  View Temporary(int height, int width, int channels) {
    return ViewOf(storage.AddTemporary({height, width, channels}));
  }
  View TemporaryLike(const View& view) { return Temporary(view.height, view.width, view.channels); }
  View Zeros(int channels) { return storage.AddConstant(std::vector<int8_t>(channels), 1, 1); }

  // For work that takes each pixel by itself. The engines make several rows in the time of one, so
  // a single long row, as of tokens, is cut into some. Returns the pairs of views that make up the
  // two.
  [[nodiscard]] std::vector<std::array<View, 2>> InSeveralRows(const View& from,
                                                               const View& to) const;

  // These two add nothing if the bytes are in place.
  void Copy(const View& from, const View& to, int shift = 0);
  void Copy(const Place& from, const Place& to, int shift = 0);

  // Gives every pixel the same values.
  void Fill(const View& to, std::span<const int8_t> pixel);

  // Channel i of `to` is channel `sources[i]` of `from`. Only a convolution can move lanes.
  void Select(const View& from, const View& to, std::span<const int> sources, int shift = 0);

  void HardSigmoid(const View& from, const View& to, int input_position, int shift);
};

// Adds a layer with a window, or others that do its work in the forms that the target allows.
void AddInAllowedForms(Lowering& lowering, Layer layer);

// One layer like `whole` for each image and each part of the window.
void AddWindowed(Lowering& lowering, const Layer& whole, const Window& window);

// Each family's table, with one row for each int8 type.
using Rows = xir::Map<void (*)(Lowering&)>;
Rows WindowRows();
Rows PoolRows();
Rows ElementwiseRows();
Rows CompositeRows();
Rows MoveRows();
Rows ProductRows();

}  // namespace dpuforge::compiler
