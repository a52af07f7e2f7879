#include "frontend/algebra/resizing.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "frontend/algebra/indexing.h"
#include "frontend/algebra/products.h"

namespace dpuforge::frontend {
namespace {

using Kind = Filter::Kind;

// The variants of XIR's op, with those that the DPU has first.
struct XirResize {
  Kind kind;
  bool corners;
  bool centres;

  [[nodiscard]] Taps TapsFor(int inputs, int outputs) const {
    return FilterTaps(inputs, outputs, {kind}, [&](int j) {
      const double half = kind == Kind::kNearest ? 0 : 0.5;
      if (corners)
        return static_cast<double>(j) * (inputs - 1) / std::max(outputs - 1, 1) + 0.5 - half;
      return centres ? (j + 0.5) * inputs / outputs - half
                     : static_cast<double>(j) * inputs / outputs;
    });
  }
};

// PyTorch computes positions in float32, so the weights agree only roughly.
bool AreAlike(const Taps& a, const Taps& b) {
  std::map<std::pair<size_t, int>, double> differences;
  for (const auto& [taps, sign] : {std::pair(&a, 1.0), std::pair(&b, -1.0)}) {
    for (size_t output = 0, tap = 0; output < taps->counts.size(); ++output) {
      for (const size_t end = tap + taps->counts[output]; tap < end; ++tap)
        differences[{output, taps->sources[tap]}] += sign * taps->weights[tap];
    }
  }
  return std::ranges::all_of(differences,
                             [](const auto& entry) { return std::abs(entry.second) < 2e-5; });
}

bool IsIdentity(const Taps& taps, int extent) {
  return std::ssize(taps.counts) == extent && AreAlike(taps, XirResize{}.TapsFor(extent, extent));
}

// XIR truncates the product of size and scale, which must not fall just short.
float ScaleBetween(int inputs, size_t outputs) {
  const auto input = static_cast<float>(inputs);
  const auto output = static_cast<float>(outputs);
  return input * (output / input) < output ? std::nextafter(output / input, INFINITY)
                                           : output / input;
}

OptionalValue AsXirResize(const Value& x, const Taps& rows, const Taps& columns) {
  for (const XirResize& form : {XirResize{Kind::kNearest, false, false},
                                {Kind::kLinear, false, true},
                                {Kind::kLinear, false, false},
                                {Kind::kLinear, true, false},
                                {Kind::kNearest, false, true}}) {
    const auto fits = [&](const Taps& taps, int axis) {
      return AreAlike(taps, form.TapsFor(x.size(axis), static_cast<int>(taps.counts.size())));
    };
    if (!fits(rows, 2) || !fits(columns, 3)) continue;
    const std::vector scale = {ScaleBetween(x.size(3), columns.counts.size()),
                               ScaleBetween(x.size(2), rows.counts.size())};
    return MoveAxis(
        Apply("resize", {MoveAxis(x, 1, -1)},
              {{"mode", std::string(form.kind == Kind::kLinear ? "BILINEAR" : "NEAREST")},
               {"scale", scale},
               {"align_corners", form.corners},
               {"half_pixel_centers", form.centres}}),
        -1, 1);
  }
  return std::nullopt;
}

}  // namespace

Value Resample(const Value& x, int64_t axis, const Taps& taps, bool maximum) {
  if (IsIdentity(taps, x.size(axis))) return x;
  const bool selects = std::ranges::count(taps.counts, 1) == std::ssize(taps.counts);
  if (selects && !x.is_float())
    return Take(x, axis, Wholes(taps.sources.begin(), taps.sources.end()));
  if (!x.is_float()) throw Unsupported("it interpolates integers");
  xir::Attrs attrs = {{"axis", x.Axis(axis)}, {"counts", taps.counts}, {"sources", taps.sources}};
  if (!maximum) attrs.Set("weights", taps.weights);
  return Apply("resample", {x}, attrs);
}

Taps FilterTaps(int inputs, int outputs, const Filter& filter,
                const std::function<double(int)>& position) {
  if (inputs < 1 || outputs < 1) throw Error("it cannot resize {} elements to {}", inputs, outputs);
  const double stretch = std::clamp<double>(filter.stretch, 1, 2.0 * inputs);
  const double radius = (filter.kind == Kind::kCubic ? 2 : 1) * stretch;
  (void)CheckedCount(static_cast<int64_t>(outputs * radius * 4));
  const auto inside = [&](double index) {
    return static_cast<int>(std::clamp<double>(index, 0, inputs - 1));
  };
  Taps taps;
  for (int j = 0; j < outputs; ++j, taps.EndOutput()) {
    const double centre = position(j);
    if (!(std::abs(centre) < 1e12)) throw Error("its scale is not a usable number");
    if (filter.kind == Kind::kNearest) {
      taps.Add(inside(std::floor(centre)), 1);
      continue;
    }
    std::map<int, double> weights;
    double total = 0;
    for (auto k = std::llround(std::ceil(centre - radius));
         static_cast<double>(k) <= centre + radius; ++k) {
      const double distance = std::abs(static_cast<double>(k) - centre) / stretch;
      const double weight =
          filter.kind == Kind::kCubic ? CubicWeight(distance, filter.cubic_slope) : 1 - distance;
      if (weight == 0 || (filter.inside_only && (k < 0 || k >= inputs))) continue;
      weights[inside(static_cast<double>(k))] += weight;
      total += weight;
    }
    for (const auto& [source, weight] : weights) taps.Add(source, weight / total);
  }
  return taps;
}

Taps NearestTaps(int inputs, int outputs, float step, bool centres) {
  return FilterTaps(inputs, outputs, {},
                    [&](int j) { return step * (static_cast<float>(j) + (centres ? 0.5F : 0)); });
}

Value Resize(const Value& x, const std::vector<Taps>& taps) {
  const int first = x.rank() - static_cast<int>(taps.size());
  if (first < 0) throw Error("it resizes more axes than its input has");
  int changed = x.rank();  // The first axis that changes.
  for (int axis = x.rank() - 1; axis >= first; --axis) {
    if (!IsIdentity(taps[axis - first], x.size(axis))) changed = axis;
  }
  if (changed == x.rank()) return x;
  if (x.is_float() && changed >= 2 && first <= 2 && x.rank() <= 4) {
    const bool line = x.rank() == 3;
    const OptionalValue resized =
        AsXirResize(line ? Unsqueeze(x, 2) : x, line ? XirResize{}.TapsFor(1, 1) : taps[2 - first],
                    taps.back());
    if (resized) return line ? Squeeze(*resized, {2}) : *resized;
  }
  Value result = x;
  for (int axis = x.rank() - 1; axis >= changed; --axis)
    result = Resample(result, axis, taps[axis - first]);
  return result;
}

Value GridSample(const Value& x, const Value& grid, int mode, int border, bool align_corners) {
  const xir::Attrs attrs = {{"mode", mode}, {"border", border}, {"align_corners", align_corners}};
  return MoveAxis(Apply("grid-sample", {MoveAxis(ToFloat(x), 1, -1), grid}, attrs), -1, 1);
}

Value AffineGrid(const Value& transforms, const Shape& shape, bool align_corners) {
  if (shape.size() < 3) throw Error("its size has no spatial axes");
  const Ints sizes(shape.begin() + 2, shape.end());
  Builder& builder = transforms.builder();
  const Value ones = Expand(Scalar(builder, 1), sizes);
  Values coordinates = {ones};
  for (int axis = 0; const int size : sizes) {
    const Value steps =
        (Arange(builder, size) * 2 + (1 - size)) / (align_corners ? std::max(size - 1, 1) : size);
    coordinates.insert(coordinates.begin(), Expand(Along(steps, ones, axis++), sizes));
  }
  const Value points = Flatten(Stack(coordinates, -1), 0, -2);
  return Unflatten(Matmul(points, SwapAxes(transforms, 1, 2)), 1, sizes);
}

}  // namespace dpuforge::frontend
