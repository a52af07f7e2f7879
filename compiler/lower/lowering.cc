#include "compiler/lower/lowering.h"

#include <algorithm>

#include "compiler/lower/parcels.h"

namespace dpuforge::compiler {
namespace {

constexpr int kMaxJoinedWords = 16;

}  // namespace

std::vector<std::vector<View>> Slabs(const std::vector<Place>& places) {
  std::vector<View> views;
  for (const Place& place : places) {
    if (const std::optional<View> view = place.AsView()) views.push_back(*view);
  }
  if (views.size() == places.size()) return {views};

  // An axis that runs backwards is taken line by line; otherwise the outermost one is.
  const xir::Shape& shape = places[0].shape;
  int axis =
      static_cast<int>(std::ranges::find_if(shape, [](int n) { return n > 1; }) - shape.begin());
  for (const Place& place : places) {
    const auto backwards = std::ranges::find_if(place.strides, [](int64_t s) { return s < 0; });
    if (backwards != place.strides.end())
      axis = static_cast<int>(backwards - place.strides.begin());
  }
  std::vector<std::vector<View>> slabs;
  for (int index = 0; index < shape[axis]; ++index) {
    std::vector<Place> lines;
    for (const Place& place : places) {
      lines.push_back(place.Along(axis, index, 1));
      lines.back().strides[axis] = 0;
    }
    std::ranges::move(Slabs(lines), std::back_inserter(slabs));
  }
  return slabs;
}

Ways Together(std::vector<Ways> parts) {
  size_t count = 0;
  for (const Ways& part : parts) count = std::max(count, part.size());
  const auto shared = std::make_shared<const std::vector<Ways>>(std::move(parts));
  Ways ways;
  for (size_t way = 0; way < count; ++way) {
    ways.emplace_back([shared, way] {
      for (const Ways& part : *shared) part[std::min(way, part.size() - 1)]();
    });
  }
  return ways;
}

// If the buffers can grow, the last row ends in a few pixels that nothing reads. Otherwise what is
// left over is a part of its own, which has to load any weights again.
std::vector<std::vector<View>> Lowering::InSeveralRows(const std::vector<View>& views) {
  const int banks = target.group_banks;
  if (views[0].width == 1 && views[0].height >= 2 * banks) {
    std::vector<View> rows = views;
    for (View& view : rows) view = view.Transposed();
    return InSeveralRows(rows);
  }
  const int pixels = views[0].width;
  if (views[0].height > 1 || pixels < 2 * banks) return {views};
  const auto can_grow = [&](const View& view) {
    return view.pixel_step == 0 || storage.CanGrow(view);
  };
  const bool grows = std::ranges::all_of(views, can_grow);
  const int width = grows ? CeilDiv(pixels, banks) : pixels / banks;
  std::vector<std::vector<View>> parts = {views};
  for (View& view : parts[0]) {
    view = view.Columns(0, width);
    view.height = banks;
    view.row_step = width * view.pixel_step;
    if (grows && view.pixel_step > 0) storage.Grow(view);
  }
  if (width * banks >= pixels) return parts;
  for (View& view : parts.emplace_back(views)) view = view.Columns(width * banks, pixels % banks);
  return parts;
}

void Lowering::Copy(const View& from, const View& to, int shift) {
  if (from == to) return;
  // The cells of a pixel shuffle lie side by side in both maps, and wide pixels move faster.
  const auto follows = [](const View& a, const View& b) {
    return b.HasGridOf(a) && b.offset == a.offset + a.channels &&
           (a.width == 1 || a.channels + b.channels <= a.pixel_step);
  };
  if (last_copy + 1 == std::ssize(layers) && last_copy >= 0) {
    Layer& last = layers.back();
    if (last.write_shift == shift && follows(last.inputs[0], from) && follows(last.output, to) &&
        target.Words(last.output.channels + to.channels) <= kMaxJoinedWords) {
      last.inputs[0].channels = last.output.channels += to.channels;
      return;
    }
  }
  last_copy = static_cast<int>(layers.size());
  layers.push_back({.inputs = {from}, .output = to, .write_shift = shift});
}

void Lowering::Copy(const Place& from, const Place& to, int shift) {
  for (const std::vector<View>& slab : Slabs({from, to})) Copy(slab[0], slab[1], shift);
}

void Lowering::Fill(const View& to, std::span<const int8_t> pixel) {
  std::vector<int8_t> row;
  for (int x = 0; x < to.width; ++x) row.insert(row.end(), pixel.begin(), pixel.end());
  Copy(storage.AddConstant(row, 1, to.width).Rows(0, to.height, 0), to);
}

void Lowering::Select(const View& from, const View& to, std::span<const int> sources, int shift) {
  // Most weights are 0, so each convolution takes only a few words of the input.
  constexpr int kMostWords = 8;
  for (int first = 0; first < to.channels;) {
    Range read;
    int count = 0;
    for (; first + count < to.channels; ++count) {
      Range wider = read;
      wider.Cover({sources[first + count], sources[first + count] + 1});
      if (wider.size() > kMostWords * target.lanes) break;
      read = wider;
    }
    std::vector<int8_t> weights(static_cast<size_t>(count) * read.size());
    for (int i = 0; i < count; ++i)
      weights[i * read.size() + sources[first + i] - read.begin] =
          static_cast<int8_t>(1 << std::max(-shift, 0));
    layers.push_back({.unit = Layer::Unit::kConv,
                      .inputs = {from.Channels(read.begin, read.size())},
                      .output = to.Channels(first, count),
                      .weights = storage.AddKernels(weights, count, 1),
                      .biases = Zeros(count),
                      .stage = {.shift_cut = std::max(shift, 0)}});
    first += count;
  }
}

View Lowering::SelectTaps(const View& weights, const std::vector<int>& taps, bool kernels) {
  const auto [entry, is_new] =
      selected_taps.try_emplace({weights.offset, weights.height, weights.channels, taps});
  if (!is_new) return entry->second;
  std::vector<int8_t> values;
  for (int o = 0; o < weights.height; ++o) {
    for (const int tap : taps) storage.CopyValues(weights.Rows(o, 1).Columns(tap, 1), values);
  }
  const int count = static_cast<int>(taps.size());
  return entry->second = kernels ? storage.AddKernels(values, weights.height, count)
                                 : storage.AddConstant(values, weights.height, count);
}

void Lowering::Parcel(size_t first) {
  const std::vector<Layer> joined = InParcels(std::span(layers).subspan(first), target);
  layers.resize(first);
  last_copy = -1;
  layers.insert(layers.end(), joined.begin(), joined.end());
}

void Lowering::HardSigmoid(const View& from, const View& to, int input_position, int shift) {
  layers.push_back({.unit = Layer::Unit::kAlu,
                    .inputs = {from},
                    .output = to,
                    .stage = {input_position, shift},
                    .mode = dpu::AluMode::kHardSigmoid});
}

}  // namespace dpuforge::compiler
