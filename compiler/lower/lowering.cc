#include "compiler/lower/lowering.h"

#include <algorithm>

namespace dpuforge::compiler {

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

std::vector<std::array<View, 2>> Lowering::InSeveralRows(const View& from, const View& to) const {
  if (to.height > 1 || to.width < 2 * target.group_banks) return {{from, to}};
  const int width = CeilDiv(to.width, target.group_banks);
  const int whole = to.width / width * width;
  std::vector<std::array<View, 2>> parts;
  for (const Range part : {Range{0, whole}, Range{whole, to.width}}) {
    if (part.empty()) continue;
    for (View& view : parts.emplace_back(std::array{from, to})) {
      view = view.Columns(part.begin, std::min(width, part.size()));
      view.height = part.size() / view.width;
      view.row_step = view.width * view.pixel_step;
    }
  }
  return parts;
}

void Lowering::Copy(const View& from, const View& to, int shift) {
  if (from != to) layers.push_back({.inputs = {from}, .output = to, .write_shift = shift});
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

void Lowering::HardSigmoid(const View& from, const View& to, int input_position, int shift) {
  layers.push_back({.unit = Layer::Unit::kAlu,
                    .inputs = {from},
                    .output = to,
                    .stage = {input_position, shift},
                    .mode = dpu::AluMode::kHardSigmoid});
}

}  // namespace dpuforge::compiler
