// What the files that lower operators share.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "compiler/lower/layer.h"
#include "compiler/lower/storage.h"

namespace dpuforge::compiler {

// Cuts places of one shape into pieces that views can express. Each entry has a view of each place.
[[nodiscard]] std::vector<std::vector<View>> Slabs(const std::vector<Place>& places);

// Ways of adding the same work, of which the planner will choose one. The first is the plainest.
using Ways = std::vector<std::function<void()>>;

// Way i takes way i of each part, or its last.
[[nodiscard]] Ways Together(std::vector<Ways> parts);

// One op on its way to layers. Shifts are to the right.
struct Lowering {
  const xir::Op& op;
  Storage& storage;
  const dpu::Target& target;
  std::span<xir::Op* const> earlier_ops = {};
  int way = 0;   // The one to take.
  int ways = 1;  // That the op turns out to have.
  std::vector<Layer> layers = {};
  int last_copy = -1;  // Among them.
  std::map<std::tuple<int64_t, int, int, std::vector<int>>, View> selected_taps = {};

  // An op calls this once at most.
  void Choose(const Ways& all) {
    ways = static_cast<int>(all.size());
    all[way]();
  }

  [[nodiscard]] View input() const { return storage.ViewOf(op.input()); }
  [[nodiscard]] View output() const { return storage.ViewOf(op); }
  View Temporary(int height, int width, int channels) {
    return ViewOf(storage.AddTemporary({height, width, channels}));
  }
  View TemporaryLike(const View& view) { return Temporary(view.height, view.width, view.channels); }
  View Zeros(int channels) { return storage.AddConstant(std::vector<int8_t>(channels), 1, 1); }

  // For work that takes each pixel by itself. The engines make several rows in the time of one, so
  // a single long row, as of tokens, is cut into some. So is a column. Each part has a view of each
  // of `views`.
  [[nodiscard]] std::vector<std::vector<View>> InSeveralRows(const std::vector<View>& views);

  // These two add nothing if the bytes are in place.
  void Copy(const View& from, const View& to, int shift = 0);
  void Copy(const Place& from, const Place& to, int shift = 0);

  // Gives every pixel the same values.
  void Fill(const View& to, std::span<const int8_t> pixel);

  // Channel i of `to` is channel `sources[i]` of `from`. Only a convolution can move lanes.
  void Select(const View& from, const View& to, std::span<const int> sources, int shift = 0);

  // A copy of some taps of weights, which are a CONV's if they are `kernels`.
  View SelectTaps(const View& weights, const std::vector<int>& taps, bool kernels);

  // Turns the layers from `first` on into parcels. Copies that they read stay before them.
  void Parcel(size_t first);

  void HardSigmoid(const View& from, const View& to, int input_position, int shift);
};

// Adds a layer with a window, or others that do its work in the forms that the target allows.
void AddInAllowedForms(Lowering& lowering, Layer layer);

// Each family's table, with one row for each int8 type.
using Rows = xir::Map<void (*)(Lowering&)>;
Rows ConvolutionRows();
Rows ResizeRows();
Rows PoolRows();
Rows ElementwiseRows();
Rows CompositeRows();
Rows MoveRows();
Rows ProductRows();

}  // namespace dpuforge::compiler
