#include "vision/scaling.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>
#include <type_traits>

namespace dpuforge::vision {
namespace {

// The source pixels that make one pixel of the result.
struct Taps {
  int first;
  std::vector<float> weights;
};

double CentreOf(const AxisFit& axis, int i) { return axis.ToPicture(axis.first() + i + 0.5) - 0.5; }

// A triangle, which antialiasing widens to the step when the picture shrinks.
std::vector<Taps> TapsOf(const AxisFit& axis, bool antialias) {
  const double reach = antialias ? std::max(axis.step(), 1.0) : 1;
  std::vector<Taps> all(axis.count());
  for (int i = 0; i < axis.count(); ++i) {
    const double centre = CentreOf(axis, i);
    Taps& taps = all[i];
    taps.first = static_cast<int>(std::max(std::floor(centre - reach) + 1, 0.0));
    float sum = 0;
    for (int at = taps.first; at < axis.source && at < centre + reach; ++at)
      sum += taps.weights.emplace_back(static_cast<float>(1 - std::abs(at - centre) / reach));
    for (float& weight : taps.weights) weight /= sum;
  }
  return all;
}

// Adds up the rows that make one row of the result, from value `first` of each on.
template <class T>
void BlendRows(const Pixels& pixels, const Taps& taps, int64_t first, std::span<float> blend) {
  std::ranges::fill(blend, 0.0F);
  for (int64_t y = taps.first; const float weight : taps.weights) {
    const T* row = reinterpret_cast<const T*>(pixels.data + y++ * pixels.row_bytes) + first;
    for (size_t i = 0; i < blend.size(); ++i) blend[i] += weight * static_cast<float>(row[i]);
  }
}

// The values of integer pictures stay whole.
template <class T, int kChannels>
void ScaleInFloat(const Pixels& pixels, const Placement& placement, bool antialias, bool to_grey,
                  RowSink sink) {
  const std::vector<Taps> columns = TapsOf(placement.x, antialias);
  const int64_t left = columns.front().first;
  const int64_t right = columns.back().first + std::ssize(columns.back().weights);
  std::vector<float> blend((right - left) * kChannels);
  std::vector<T> row(columns.size() * kChannels);
  const auto rounded = [](float x) {
    return static_cast<T>(x + (std::is_integral_v<T> ? 0.5F : 0.0F));
  };
  for (int y = 0; const Taps& rows : TapsOf(placement.y, antialias)) {
    BlendRows<T>(pixels, rows, left * kChannels, blend);
    T* out = row.data();
    for (const Taps& taps : columns) {
      const float* from = &blend[(taps.first - left) * kChannels];
      std::array<float, 3> colour = {};
      for (const float weight : taps.weights) {
        for (int c = 0; c < kChannels; ++c) colour[c] += weight * *from++;
      }
      if (kChannels == 3 && to_grey) {
        *out++ = rounded(0.114F * colour[0] + 0.587F * colour[1] + 0.299F * colour[2]);
      } else {
        out = std::transform(colour.begin(), colour.begin() + kChannels, out, rounded);
      }
    }
    sink(y++, row.data());
  }
}

// Two neighbours, with weights that add up to 2048.
struct Pair {
  int first;
  int second;
  int16_t first_weight;
  int16_t second_weight;
};

std::vector<Pair> PairsOf(const AxisFit& axis) {
  std::vector<Pair> pairs;
  for (int i = 0; i < axis.count(); ++i) {
    const auto centre = static_cast<float>(CentreOf(axis, i));
    const auto below = static_cast<int>(std::floor(centre));
    const auto weight = static_cast<int16_t>(std::lrint((centre - std::floor(centre)) * 2048));
    const int first = std::clamp(below, 0, axis.source - 1);
    const int second = weight == 0 ? first : std::clamp(below + 1, 0, axis.source - 1);
    pairs.push_back({first, second, static_cast<int16_t>(2048 - weight), weight});
  }
  return pairs;
}

bool AreSingle(const std::vector<Pair>& pairs) {
  return std::ranges::all_of(pairs, [](const Pair& pair) { return pair.second_weight == 0; });
}

// At a scale of 1 or 1/3, as from 1080p to 640, each pixel of the result lies on one of the
// picture.
template <int kChannels>
void PickBytes(const Pixels& pixels, const std::vector<Pair>& columns,
               const std::vector<Pair>& rows, RowSink sink) {
  std::vector<uint8_t> row(columns.size() * kChannels);
  for (int y = 0; const Pair& pair : rows) {
    const uint8_t* source = pixels.data + pair.first * pixels.row_bytes;
    for (uint8_t* out = row.data(); const Pair& x : columns) {
      std::memcpy(out, source + int64_t{x.first} * kChannels, kChannels);
      out += kChannels;
    }
    sink(y++, row.data());
  }
}

// Detectors are trained on pictures that OpenCV has scaled, so this rounds as that does: with
// weights of 11 bits, rows that keep 7 bits of fraction, and products that keep 2.
template <int kChannels>
void ScaleBytes(const Pixels& pixels, const Placement& placement, RowSink sink) {
  const std::vector<Pair> columns = PairsOf(placement.x);
  const size_t size = columns.size() * kChannels;
  const std::vector<Pair> rows = PairsOf(placement.y);
  if (AreSingle(columns) && AreSingle(rows))
    return PickBytes<kChannels>(pixels, columns, rows, sink);
  std::array<std::vector<int16_t>, 2> lines = {std::vector<int16_t>(size),
                                               std::vector<int16_t>(size)};
  std::array<int, 2> held = {-1, -1};
  const auto line = [&](int y) {
    int16_t* const values = lines[y % 2].data();
    if (std::exchange(held[y % 2], y) == y) return values;
    const uint8_t* source = pixels.data + y * pixels.row_bytes;
    for (int16_t* out = values; const Pair x : columns) {
      const uint8_t* a = source + int64_t{x.first} * kChannels;
      const uint8_t* b = source + int64_t{x.second} * kChannels;
      for (int c = 0; c < kChannels; ++c)
        *out++ = static_cast<int16_t>((a[c] * x.first_weight + b[c] * x.second_weight) >> 4);
    }
    return values;
  };
  std::vector<uint8_t> row(size);
  for (int y = 0; const Pair pair : rows) {
    const int16_t* upper = line(pair.first);
    const int16_t* lower = line(pair.second);
    uint8_t* const out = row.data();
    for (size_t i = 0; i < size; ++i) {
      const auto sum = static_cast<int16_t>((pair.first_weight * upper[i] >> 16) +
                                            (pair.second_weight * lower[i] >> 16));
      out[i] = static_cast<uint8_t>((sum + 2) >> 2);
    }
    sink(y++, out);
  }
}

template <int kChannels>
void ScaleChannels(const Pixels& pixels, const Placement& placement, bool antialias, bool to_grey,
                   RowSink sink) {
  if (pixels.bits == 8 && !antialias && (kChannels == 1 || !to_grey))
    return ScaleBytes<kChannels>(pixels, placement, sink);
  const auto scale = pixels.bits == 8    ? ScaleInFloat<uint8_t, kChannels>
                     : pixels.bits == 16 ? ScaleInFloat<uint16_t, kChannels>
                                         : ScaleInFloat<float, kChannels>;
  scale(pixels, placement, antialias, to_grey, sink);
}

}  // namespace

void Scale(const Pixels& pixels, const Placement& placement, bool antialias, bool to_grey,
           RowSink sink) {
  (pixels.channels == 1 ? ScaleChannels<1> : ScaleChannels<3>)(pixels, placement, antialias,
                                                               to_grey, sink);
}

}  // namespace dpuforge::vision
