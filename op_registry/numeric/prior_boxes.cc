#include "op_registry/numeric/prior_boxes.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace dpuforge {
namespace {

using Floats = std::vector<float>;
using Pair = std::array<double, 2>;  // Across, then down.

constexpr size_t kMaxChoices = 64;  // Of sizes, and of aspect ratios.

// The widths and heights of one cell's boxes. Caffe cuts the given sizes to whole pixels, and AMD's
// runtime follows it.
std::vector<Pair> BoxSizes(const xir::Op& op) {
  const auto& least = op.attr<Floats>("min_sizes");
  const auto most = op.attr("max_sizes", Floats());
  const auto given = op.attr("aspect_ratio", Floats());
  if (least.empty() || least.size() > kMaxChoices || given.size() > kMaxChoices ||
      (!most.empty() && most.size() != least.size()))
    throw Error("it needs 1 to {} min_sizes, and as many max_sizes or none", kMaxChoices);
  std::vector<double> ratios = {1};
  for (const double ratio : given) {
    if (std::ranges::any_of(ratios, [&](double r) { return std::abs(r - ratio) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (op.attr("flip", true)) ratios.push_back(1 / ratio);
  }
  std::vector<Pair> sizes;
  for (size_t i = 0; i < least.size(); ++i) {
    const double side = std::trunc(least[i]);
    for (const double ratio : ratios) {
      sizes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
      if (ratio != 1 || most.empty()) continue;
      const double between = std::sqrt(side * std::trunc(most[i]));
      sizes.push_back({between, between});
    }
  }
  return sizes;
}

}  // namespace

Array PriorBoxes(const xir::Op& op) {
  const xir::Shape& map = op.input(0).shape();
  const xir::Shape& picture = op.input(1).shape();
  const auto variances = op.attr("variance", Floats());
  if (map.size() != 4 || picture.size() != 4 || (variances.size() != 1 && variances.size() != 4))
    throw Error("it needs an NHWC map and picture, and one variance or four");
  const Pair extents = {static_cast<double>(picture[2]), static_cast<double>(picture[1])};
  const auto given = op.attr("step", Floats());
  const Pair steps = given.empty() || given[0] == 0 ? Pair{extents[0] / map[2], extents[1] / map[1]}
                                                    : Pair{given.back(), given.front()};
  const std::vector<Pair> sizes = BoxSizes(op);
  const int64_t count = int64_t{4} * map[1] * map[2] * std::ssize(sizes);
  const xir::Shape shape = {1, 2, static_cast<int>(std::min<int64_t>(count, INT32_MAX))};
  xir::CheckShape(shape, xir::kFloat32);

  Array result(shape, xir::kFloat32);
  const std::span<float> values = result.values<float>();
  const double offset = op.attr("offset", 0.5F);
  const bool clips = op.attr("clip", false);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t cell = i / 4 / std::ssize(sizes);
    const size_t axis = i % 2;
    const auto place = static_cast<double>(axis == 0 ? cell % map[2] : cell / map[2]);
    const double half = sizes[i / 4 % sizes.size()][axis] / (i % 4 < 2 ? -2 : 2);
    const double corner = ((place + offset) * steps[axis] + half) / extents[axis];
    values[i] = static_cast<float>(clips ? std::clamp(corner, 0.0, 1.0) : corner);
    values[count + i] = variances[i % variances.size()];
  }
  return result;
}

}  // namespace dpuforge
