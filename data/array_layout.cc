#include "data/array_layout.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

namespace dpuforge::data {
namespace {

using Extents = std::span<const int32_t>;

xir::Shape Squeezed(Extents extents) {
  xir::Shape shape(extents.begin(), extents.end());
  std::erase(shape, 1);
  return shape;
}

int64_t Product(Extents extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies<>());
}

// One sample, or as many as the first axis says, with any axes of length 1.
std::optional<ArrayLayout> Match(Extents array, const xir::Shape& piece, xir::Ints order = {}) {
  if (Squeezed(array) == Squeezed(piece)) return ArrayLayout{1, false, piece, std::move(order)};
  if (!array.empty() && Squeezed(array.subspan(1)) == Squeezed(piece))
    return ArrayLayout{array[0], true, piece, std::move(order)};
  return std::nullopt;
}

// For an input whose colours are at one end, an array that has them at the other.
std::optional<ArrayLayout> MatchOtherEnd(Extents array, const xir::Shape& input) {
  if (input.size() != 4 || input[0] != 1) return std::nullopt;
  const auto is_colours = [&](int axis) { return input[axis] == 3 || input[axis] == 4; };
  if (is_colours(1) == is_colours(3)) return std::nullopt;
  if (is_colours(1)) return Match(array, {1, input[2], input[3], input[1]}, {0, 3, 1, 2});
  return Match(array, {1, input[3], input[1], input[2]}, {0, 2, 3, 1});
}

}  // namespace

std::optional<ArrayLayout> FindLayout(const xir::Shape& array, const xir::Shape& input) {
  if (auto layout = Match(array, input)) return layout;
  const Extents sample = Extents(input).subspan(!input.empty() && input[0] == 1 ? 1 : 0);
  // With fewer axes to go by, a stack of batches could as well be longer samples.
  if (sample.size() >= 3 && array.size() > sample.size() &&
      std::ranges::equal(Extents(array).last(sample.size()), sample))
    return ArrayLayout{Product(Extents(array).first(array.size() - sample.size())), true, input};
  if (auto layout = MatchOtherEnd(array, input)) return layout;
  // A row of colours could have them in either order, but a grey picture has one.
  if (input.size() == 4 && input[0] == 1 && (input[1] == 1 || input[3] == 1) && array.size() <= 2)
    return Match(array, {static_cast<int32_t>(Product(input))});
  return std::nullopt;
}

}  // namespace dpuforge::data
