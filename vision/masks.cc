#include "vision/masks.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/math.h"
#include "base/text.h"

namespace dpuforge::vision {
namespace {

// The two cells of a map between which the centre of a pixel lies.
struct Between {
  int low;
  int high;
  float share;  // Of the high one.
  bool seen;    // Whether the pixel reaches the input.
};

std::vector<Between> CellsUnder(const AxisFit& axis, int first, int count, int cells) {
  std::vector<Between> all;
  for (int pixel = first; pixel < first + count; ++pixel) {
    const double place = axis.ToInput(pixel + 0.5);
    const double cell = std::clamp(place * cells / axis.input - 0.5, 0.0, cells - 1.0);
    const auto low = static_cast<int>(cell);
    all.push_back({low, std::min(low + 1, cells - 1), static_cast<float>(cell - low),
                   place >= 0 && place <= axis.input});
  }
  return all;
}

template <class Floats>
Floats Mix(Floats low, Floats high, float share) {
  return low + (high - low) * share;
}

struct MapShape {
  MapShape(xir::Shape shape, xir::DataType type, bool planar) {
    const xir::Shape given = shape;
    if (shape.size() == 3 && shape[0] == 1) shape.insert(planar ? shape.begin() : shape.end(), 1);
    if (shape.size() != 4 || shape[0] != 1 ||
        shape[planar ? 1 : 3] > (type == xir::kFloat32 ? INT16_MAX : 1)) {
      throw Error(
          "it has shape {}, but a map is scores [1, classes, height, width] or class numbers [1, "
          "height, width]",
          ListText(given));
    }
    channels = shape[planar ? 1 : 3];
    height = shape[planar ? 2 : 1];
    width = shape[planar ? 3 : 2];
    pixel_step = planar ? 1 : channels;
    channel_step = planar ? int64_t{width} * height : 1;
  }

  int channels, height, width;
  int64_t pixel_step, channel_step;
};

constexpr int kLanes = 4;

// One value for each of some rows, so that vectors run down them.
template <class T>
struct Band {
  using Vector [[gnu::vector_size(kLanes * sizeof(T))]] = T;

  explicit Band(T value = 0) {
    for (Vector& vector : vectors) vector = Vector{} + value;
  }

  Vector vectors[4];
};
constexpr size_t kBandRows = sizeof(Band<float>) / sizeof(float);

void KeepBetter(const Band<float>* line, std::span<const Between> columns, int class_id,
                Band<float>* best, Band<int>* classes) {
  for (const Between column : columns) {
    Band<float> scores = *best;
    Band<int> winners = *classes;
    for (size_t k = 0; k < kBandRows / kLanes; ++k) {
      const auto score =
          Mix(line[column.low].vectors[k], line[column.high].vectors[k], column.share);
      const auto better = score > scores.vectors[k];
      winners.vectors[k] = better ? class_id : winners.vectors[k];
      scores.vectors[k] = better ? score : scores.vectors[k];
    }
    *best++ = scores;
    *classes++ = winners;
  }
}

// The class of each pixel in some rows of the picture, from scores that are scaled up first.
void BestInBand(const float* scores, const MapShape& map, std::span<const Between> rows,
                std::span<const Between> columns, int16_t* out) {
  const Band<float> least(map.channels == 1 ? 0 : -INFINITY);
  std::vector<Band<float>> line(map.width);
  std::vector<Band<float>> best(columns.size(), least);
  std::vector<Band<int>> classes(columns.size());
  for (int c = 0; c < map.channels; ++c) {
    const auto at = [&](int64_t y, int x) {
      return scores[(y * map.width + x) * map.pixel_step + c * map.channel_step];
    };
    for (size_t y = 0; y < rows.size(); ++y) {
      const Between row = rows[y];
      for (int x = 0; x < map.width; ++x)
        line[x].vectors[y / kLanes][y % kLanes] = Mix(at(row.low, x), at(row.high, x), row.share);
    }
    KeepBetter(line.data(), columns, map.channels == 1 ? 1 : c, best.data(), classes.data());
  }
  for (size_t y = 0; y < rows.size(); ++y) {
    for (const Band<int>& column : classes)
      *out++ = static_cast<int16_t>(column.vectors[y / kLanes][y % kLanes]);
  }
}

Mask Shrunk(const Mask& whole) {
  int left = whole.width;
  int top = whole.height;
  int right = 0;
  int bottom = 0;
  for (int y = 0; y < whole.height; ++y) {
    for (int x = 0; x < whole.width; ++x) {
      if (whole.pixels[int64_t{y} * whole.width + x] == 0) continue;
      std::tie(left, right) = std::pair(std::min(left, x), std::max(right, x + 1));
      std::tie(top, bottom) = std::pair(std::min(top, y), y + 1);
    }
  }
  if (right == 0) return {};
  Mask mask = {left, top, right - left, bottom - top};
  for (int64_t y = top; y < bottom; ++y)
    std::copy_n(&whole.pixels[y * whole.width + left], mask.width, std::back_inserter(mask.pixels));
  return mask;
}

Mask Blank(int width, int height) {
  return {0, 0, width, height, std::vector<uint8_t>(int64_t{width} * height)};
}

// COCO draws an edge as a line of dots on a grid that is five times as fine as the picture. Where
// that passes the middle of a column, the pixels below it change sides.
void AddCrossings(std::array<int, 2> from, std::array<int, 2> to,
                  std::vector<std::vector<int>>& columns) {
  const int major = std::abs(to[0] - from[0]) >= std::abs(to[1] - from[1]) ? 0 : 1;
  if (from[major] > to[major]) std::swap(from, to);
  const int length = to[major] - from[major];
  const double slope = 1.0 * (to[1 - major] - from[1 - major]) / std::max(length, 1);
  std::array<int, 2> last = {};
  for (int t = 0; t <= length; ++t) {
    std::array<int, 2> dot = {};
    dot[major] = from[major] + t;
    dot[1 - major] = static_cast<int>(std::trunc(from[1 - major] + slope * t + 0.5));
    const int left = std::min(last[0], dot[0]);
    if (t > 0 && last[0] != dot[0] && left % 5 == 2 && left / 5 < std::ssize(columns))
      columns[left / 5].push_back(CeilDiv(std::max(std::min(last[1], dot[1]) - 2, 0), 5));
    last = dot;
  }
}

}  // namespace

Mask InstanceMask(const Array& prototypes, std::span<const float> weights,
                  const std::array<float, 4>& box, const Placement& placement) {
  const auto pixel = [&](int side) { return static_cast<int>(std::ceil(box[side])); };
  Mask mask = {pixel(0), pixel(1), pixel(2) - pixel(0), pixel(3) - pixel(1)};
  if (mask.width < 1 || mask.height < 1) return {};
  const int64_t height = prototypes.shape[2];
  const int64_t width = prototypes.shape[3];
  const std::vector<Between> columns =
      CellsUnder(placement.x, mask.x, mask.width, prototypes.shape[3]);
  const std::vector<Between> rows =
      CellsUnder(placement.y, mask.y, mask.height, prototypes.shape[2]);
  const int left = columns.front().low;
  const int top = rows.front().low;
  const int64_t span = columns.back().high + 1 - left;
  std::vector<float> sums((rows.back().high + 1 - top) * span);
  for (int64_t y = top; y <= rows.back().high; ++y) {
    float* const sum = &sums[(y - top) * span];
    for (int64_t k = 0; const float weight : weights) {
      const float* values = &prototypes.values<float>()[(k++ * height + y) * width + left];
      for (int64_t x = 0; x < span; ++x) sum[x] += weight * values[x];
    }
  }
  mask.pixels.resize(int64_t{mask.width} * mask.height);
  std::vector<float> line(span);
  for (uint8_t* out = mask.pixels.data(); const Between& row : rows) {
    for (int64_t x = 0; x < span; ++x)
      line[x] = Mix(sums[(row.low - top) * span + x], sums[(row.high - top) * span + x], row.share);
    for (const Between& x : columns)
      *out++ = Mix(line[x.low - left], line[x.high - left], x.share) > 0 ? 1 : 0;
  }
  return mask;
}

int ClassesInMap(const xir::Shape& shape, xir::DataType type, bool planar) {
  const MapShape map(shape, type, planar);
  return type == xir::kFloat32 ? std::max(map.channels, 2) : 0;
}

std::vector<int16_t> ClassMap(const Array& map, bool planar, const Placement& placement) {
  const MapShape shape(map.shape, map.type, planar);
  const std::vector<Between> columns = CellsUnder(placement.x, 0, placement.x.source, shape.width);
  const auto nearest = [](const Between& x) -> int64_t { return x.share < 0.5F ? x.low : x.high; };
  std::vector<int16_t> classes(columns.size() * placement.y.source);
  const std::vector<Between> rows = CellsUnder(placement.y, 0, placement.y.source, shape.height);
  for (size_t y = 0; map.type == xir::kFloat32 && y < rows.size(); y += kBandRows) {
    BestInBand(map.values<float>().data(), shape,
               std::span(rows).subspan(y, std::min<size_t>(kBandRows, rows.size() - y)), columns,
               &classes[y * columns.size()]);
  }
  int16_t* out = classes.data();
  for (const Between& row : rows) {
    DispatchType(map.type, [&]<class T>(T) {
      if constexpr (!std::is_same_v<T, float>) {
        const T* line = &map.values<T>()[nearest(row) * shape.width];
        std::ranges::transform(columns, out, [&](const Between& x) {
          return static_cast<int16_t>(std::clamp<int64_t>(line[nearest(x)], -1, INT16_MAX));
        });
      }
    });
    for (const Between& column : columns) {
      if (!row.seen || !column.seen) *out = -1;
      ++out;
    }
  }
  return classes;
}

Work MaskWork(const xir::Shape& prototypes, const Placement& placement) {
  constexpr double kShare = 0.1;
  const double values = kShare * static_cast<double>(xir::ElementCount(prototypes));
  Work work({{Effort::kVectorStep, values},
             {Effort::kScalarStep, 2 * kShare * placement.x.source * placement.y.source}});
  work.bytes = values * sizeof(float);
  return work;
}

Work ClassMapWork(const xir::Shape& shape, xir::DataType type, bool planar,
                  const Placement& placement) {
  const MapShape map(shape, type, planar);
  const double pixels = 1.0 * placement.x.source * placement.y.source;
  Work work(Effort::kScalarStep, 2 * pixels);
  work.bytes = 4 * pixels + static_cast<double>(xir::ElementCount(shape) * type.bytes());
  if (type != xir::kFloat32) return work;
  work.Add(Effort::kScalarStep, 1.5 * map.channels * map.width * placement.y.source);
  work.Add(Effort::kVectorStep, 1.5 * pixels * map.channels);
  return work;
}

std::vector<int64_t> RunsOf(const Mask& mask, int width, int height) {
  std::vector<int64_t> runs;
  int64_t end = 0;  // Of the last run of 1.
  for (int x = 0; x < mask.width; ++x) {
    for (int64_t y = 0; y < mask.height; ++y) {
      if (mask.pixels[y * mask.width + x] == 0) continue;
      const int64_t place = int64_t{mask.x + x} * height + mask.y + y;
      if (place > end || runs.empty()) runs.insert(runs.end(), {place - end, 0});
      ++runs.back();
      end = place + 1;
    }
  }
  if (end < int64_t{width} * height) runs.push_back(int64_t{width} * height - end);
  return runs;
}

Mask FromRuns(std::span<const int64_t> runs, int width, int height) {
  Mask whole = Blank(width, height);
  int64_t place = 0;
  for (size_t i = 0; i < runs.size() && place >= 0; ++i) {
    const bool fits = runs[i] >= 0 && runs[i] <= std::ssize(whole.pixels) - place;
    for (int64_t at = place; fits && i % 2 == 1 && at < place + runs[i]; ++at)
      whole.pixels[at % height * width + at / height] = 1;
    place = fits ? place + runs[i] : -1;
  }
  if (place != std::ssize(whole.pixels))
    throw Error("the runs of a mask do not fill its picture of {}x{} pixels", width, height);
  return Shrunk(whole);
}

Mask FromPolygons(const std::vector<std::vector<double>>& polygons, int width, int height) {
  Mask whole = Blank(width, height);
  for (const std::vector<double>& polygon : polygons) {
    const size_t corners = polygon.size() / 2;
    const auto corner = [&](size_t i) {
      const auto fine = [&](size_t axis, double size) {
        return static_cast<int>(
            std::trunc(5 * std::clamp(polygon[i % corners * 2 + axis], -size, 2 * size) + 0.5));
      };
      return std::array{fine(0, width), fine(1, height)};
    };
    std::vector<std::vector<int>> columns(width);
    for (size_t i = 0; i < corners; ++i) AddCrossings(corner(i), corner(i + 1), columns);
    for (int x = 0; x < width; ++x) {
      std::ranges::sort(columns[x]);
      for (size_t i = 0; i + 1 < columns[x].size(); i += 2) {
        for (int64_t y = columns[x][i]; y < std::min(columns[x][i + 1], height); ++y)
          whole.pixels[y * width + x] = 1;
      }
    }
  }
  return Shrunk(whole);
}

}  // namespace dpuforge::vision
