#include "vision/scaling.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "vision/rows.h"

namespace dpuforge::vision {
namespace {

double CentreOf(const AxisFit& axis, int i) { return axis.ToPicture(axis.first() + i + 0.5) - 0.5; }

// A triangle, which antialiasing widens to the step when the picture shrinks.
std::vector<Taps> TapsOf(const AxisFit& axis, bool antialias) {
  const double reach = antialias ? std::max(axis.step(), 1.0) : 1;
  std::vector<Taps> all(axis.count());
  for (int i = 0; i < axis.count(); ++i) {
    const double centre = CentreOf(axis, i);
    Taps& taps = all[i];
    taps.first = static_cast<int>(std::max(std::floor(centre - reach) + 1, 0.0));
    taps.weights.reserve(static_cast<size_t>(2 * reach) + 1);
    float sum = 0;
    for (int at = taps.first; at < axis.source && at < centre + reach; ++at)
      sum += taps.weights.emplace_back(static_cast<float>(1 - std::abs(at - centre) / reach));
    for (float& weight : taps.weights) weight /= sum;
  }
  return all;
}

// The source pixels from the first tap to the last.
int64_t Reach(const std::vector<Taps>& taps) {
  return taps.back().first + std::ssize(taps.back().weights) - taps.front().first;
}

template <class T, int kChannels>
void ScaleInFloat(const Pixels& pixels, const Placement& placement, bool antialias, bool to_grey,
                  RowSink sink) {
  const std::vector<Taps> columns = TapsOf(placement.x, antialias);
  const int64_t left = int64_t{columns.front().first} * kChannels;
  const int64_t values = Reach(columns) * kChannels;
  const std::vector<Taps> rows = TapsOf(placement.y, antialias);
  const int64_t size = std::ssize(columns) * kChannels;
  std::vector<float> blends(kRowsAcross * (values + 1));
  std::vector<T> results(kRowsAcross * size);
  for (int first = 0; first < std::ssize(rows); first += kRowsAcross) {
    const int count = std::min(kRowsAcross, static_cast<int>(rows.size()) - first);
    for (int y = 0; y < count; ++y) {
      const Taps& taps = rows[first + y];
      FilterDown<T>(pixels.data + taps.first * pixels.row_bytes + left * sizeof(T),
                    pixels.row_bytes, taps.weights, values, &blends[y * (values + 1)]);
    }
    FilterAcross<T, kChannels>(blends.data(), values + 1, columns, to_grey, results.data());
    for (int y = 0; y < count; ++y) sink(first + y, &results[y * size], kChannels);
  }
}

std::vector<Pair> PairsOf(const AxisFit& axis) {
  std::vector<Pair> pairs;
  pairs.reserve(axis.count());
  for (int i = 0; i < axis.count(); ++i) {
    const auto centre = static_cast<float>(CentreOf(axis, i));
    const auto below = static_cast<int>(std::floor(centre));
    const auto weight =
        static_cast<int16_t>(std::lrint((centre - std::floor(centre)) * Pair::kWhole));
    const int first = std::clamp(below, 0, axis.source - 1);
    const int second = weight == 0 ? first : std::clamp(below + 1, 0, axis.source - 1);
    pairs.push_back({first, second, weight});
  }
  return pairs;
}

// Cameras' pictures mostly shrink by a whole factor. If it is odd, as from 1080p to 640, each pixel
// of the result lies on one of the picture, and if it is even, in the middle of four.
struct ByteScaling {
  explicit ByteScaling(const Placement& placement)
      : columns(PairsOf(placement.x)),
        rows(PairsOf(placement.y)),
        step(columns.size() > 1 ? columns[1].first - columns[0].first : 1) {
    const auto apart = [&](const Pair& a, const Pair& b) { return b.first - a.first != step; };
    if (std::ranges::adjacent_find(columns, apart) != columns.end()) return;
    const auto all = [&](const auto& test) {
      return std::ranges::all_of(columns, test) && std::ranges::all_of(rows, test);
    };
    picks = all([](const Pair& pair) { return pair.second_weight == 0; });
    halves = all([](const Pair& pair) {
      return pair.second_weight == Pair::kWhole / 2 && pair.second == pair.first + 1;
    });
  }

  // Source pixels, from the first column's first to the last column's.
  [[nodiscard]] int64_t reach() const { return columns.back().first - columns.front().first + 1; }

  std::vector<Pair> columns;
  std::vector<Pair> rows;
  int step;
  bool picks = false;
  bool halves = false;
};

void ScaleByWholeFactor(const Pixels& pixels, const ByteScaling& scaling, RowSink sink) {
  const auto source = [&](int y) {
    return pixels.data + y * pixels.row_bytes + int64_t{scaling.columns[0].first} * pixels.channels;
  };
  std::vector<uint8_t> means(scaling.halves ? scaling.reach() * pixels.channels : 0);
  for (int y = 0; const Pair& pair : scaling.rows) {
    MeanOfFour(source(pair.first), source(pair.second), pixels.channels, std::ssize(means),
               means.data());
    sink(y++, scaling.halves ? means.data() : source(pair.first),
         int64_t{scaling.step} * pixels.channels);
  }
}

void ScaleBytes(const Pixels& pixels, const Placement& placement, RowSink sink) {
  const ByteScaling scaling(placement);
  if (scaling.picks || scaling.halves) return ScaleByWholeFactor(pixels, scaling, sink);
  const int64_t size = std::ssize(scaling.columns) * pixels.channels;
  std::array<std::vector<int16_t>, 2> lines = {std::vector<int16_t>(size),
                                               std::vector<int16_t>(size)};
  AcrossBlender across(scaling.columns, pixels.channels);
  std::array<int, 2> held = {-1, -1};
  const auto line = [&](int y) {
    int16_t* const values = lines[y % 2].data();
    if (std::exchange(held[y % 2], y) != y) across(pixels.data + y * pixels.row_bytes, values);
    return values;
  };
  std::vector<uint8_t> row(size);
  for (int y = 0; const Pair pair : scaling.rows) {
    const int16_t* upper = line(pair.first);
    BlendDown(upper, line(pair.second), pair.second_weight, size, row.data());
    sink(y++, row.data(), pixels.channels);
  }
}

bool StaysInBytes(const Pixels& pixels, bool antialias, bool to_grey) {
  return pixels.bits == 8 && !antialias && (pixels.channels == 1 || !to_grey);
}

template <int kChannels>
void ScaleChannels(const Pixels& pixels, const Placement& placement, bool antialias, bool to_grey,
                   RowSink sink) {
  if (StaysInBytes(pixels, antialias, to_grey)) return ScaleBytes(pixels, placement, sink);
  const auto scale = pixels.bits == 8    ? ScaleInFloat<uint8_t, kChannels>
                     : pixels.bits == 16 ? ScaleInFloat<uint16_t, kChannels>
                                         : ScaleInFloat<float, kChannels>;
  scale(pixels, placement, antialias, to_grey, sink);
}

Work ByteWork(const ByteScaling& scaling, int channels) {
  const auto columns = static_cast<double>(scaling.columns.size());
  const auto rows = static_cast<double>(scaling.rows.size());
  const auto row_values = static_cast<double>(scaling.reach() * channels);
  double lines = 0;  // Of the picture, that are read.
  for (int last = -1; const Pair& pair : scaling.rows) {
    for (const int y : {pair.first, pair.second}) {
      if (y > last) ++lines;
      last = std::max(last, y);
    }
  }
  Work work(Effort::kLibraryCall, columns + rows);
  work.bytes = lines * row_values;
  if (scaling.halves) work.Add(Effort::kMeanOfFour, rows * row_values);
  if (scaling.halves || scaling.picks) return work;
  work.Add(Effort::kBlendAcross, lines * columns * channels);
  work.Add(Effort::kBlendDown, rows * columns * channels);
  return work;
}

Work FloatWork(const Pixels& pixels, const std::vector<Taps>& columns,
               const std::vector<Taps>& rows) {
  const auto count = [](const std::vector<Taps>& all) {
    double taps = 0;
    for (const Taps& own : all) taps += static_cast<double>(own.weights.size());
    return taps;
  };
  const auto row_values = static_cast<double>(Reach(columns) * pixels.channels);
  const auto height = static_cast<double>(rows.size());
  Work work({{Effort::kLibraryCall, count(columns) + count(rows)},
             {Effort::kFilterDown, count(rows) * row_values},
             {Effort::kFilterAcross, height * count(columns) * pixels.channels}});
  work.bytes = static_cast<double>(Reach(rows)) * row_values * pixels.bits / 8;
  return work;
}

}  // namespace

void Scale(const Pixels& pixels, const Placement& placement, bool antialias, bool to_grey,
           RowSink sink) {
  (pixels.channels == 1 ? ScaleChannels<1> : ScaleChannels<3>)(pixels, placement, antialias,
                                                               to_grey, sink);
}

Work ScalingWork(const Pixels& pixels, const Placement& placement, bool antialias, bool to_grey) {
  if (StaysInBytes(pixels, antialias, to_grey))
    return ByteWork(ByteScaling(placement), pixels.channels);
  return FloatWork(pixels, TapsOf(placement.x, antialias), TapsOf(placement.y, antialias));
}

}  // namespace dpuforge::vision
