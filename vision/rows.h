// The loops over one row of a picture, in which its preparation spends its time.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

namespace dpuforge::vision {

// Two neighbours, with weights that add up to `kWhole`.
struct Pair {
  static constexpr int16_t kWhole = 2048;

  int first;
  int second;
  int16_t second_weight;
};

// Detectors are trained on pictures that OpenCV has scaled, so this and `BlendDown` round as that
// does: with weights of 11 bits, rows that keep 7 bits of fraction, and products that keep 2.
class AcrossBlender {
 public:
  AcrossBlender(std::span<const Pair> columns, int channels);

  // The neighbours are first gathered into two rows, which vectors can blend.
  void operator()(const uint8_t* row, int16_t* out);

 private:
  int channels_;
  std::vector<std::array<int, 2>> places_;  // In bytes.
  size_t inner_ = 0;                        // The columns after whose pixels a byte may be read.
  std::vector<int16_t> weights_;            // For each value.
  std::array<std::vector<uint8_t>, 2> sides_;
};

void BlendDown(const int16_t* upper, const int16_t* lower, int16_t lower_weight, int64_t count,
               uint8_t* out);

// What both give where all weights are a half. A value's right neighbour lies `apart` from it.
void MeanOfFour(const uint8_t* upper, const uint8_t* lower, int apart, int64_t count, uint8_t* out);

// The source pixels that make one pixel of the result.
struct Taps {
  int first;
  std::vector<float> weights;
};

// Adds up the rows, which lie `pitch` bytes apart. A block's sums stay in registers meanwhile.
template <class T, int kBlock = 32>
void FilterDown(const uint8_t* rows, int64_t pitch, std::span<const float> weights, int64_t count,
                float* __restrict blend) {
  for (; count >= kBlock; count -= kBlock, rows += kBlock * sizeof(T), blend += kBlock) {
    std::array<float, kBlock> sums = {};
    for (size_t tap = 0; tap < weights.size(); ++tap) {
      const auto* row = reinterpret_cast<const T*>(rows + static_cast<int64_t>(tap) * pitch);
      for (int i = 0; i < kBlock; ++i) sums[i] += weights[tap] * static_cast<float>(row[i]);
    }
    for (int i = 0; i < kBlock; ++i) blend[i] = sums[i];
  }
  if constexpr (kBlock > 1) FilterDown<T, 1>(rows, pitch, weights, count, blend);
}

inline constexpr int kRowsAcross = 4;  // That are filtered side by side.

// Each row of `blends` starts at the first column's first tap, and has a spare value at its end.
// The results have a row's room each, and those of integer pictures stay whole.
template <class T, int kChannels>
void FilterAcross(const float* blends, int64_t pitch, std::span<const Taps> columns, bool to_grey,
                  T* __restrict results) {
  using Colour [[gnu::vector_size(4 * sizeof(float))]] = float;
  const auto rounded = [](float x) {
    return static_cast<T>(x + (std::is_integral_v<T> ? 0.5F : 0.0F));
  };
  const int64_t left = columns.front().first;
  for (const Taps& taps : columns) {
    const float* from = blends + (taps.first - left) * kChannels;
    Colour colours[kRowsAcross] = {};
    for (const float weight : taps.weights) {
      for (int y = 0; y < kRowsAcross; ++y) {
        Colour pixel = {};
        std::memcpy(&pixel, from + y * pitch, kChannels == 1 ? sizeof(float) : sizeof(pixel));
        colours[y] += weight * pixel;
      }
      from += kChannels;
    }
    for (int y = 0; y < kRowsAcross; ++y) {
      T* const out = results + y * std::ssize(columns) * kChannels;
      const Colour colour = colours[y];
      if (kChannels == 3 && to_grey) {
        *out = rounded(0.114F * colour[0] + 0.587F * colour[1] + 0.299F * colour[2]);
      } else {
        for (int c = 0; c < kChannels; ++c) out[c] = rounded(colour[c]);
      }
    }
    results += kChannels;
  }
}

// Pixels that lie `step` values apart. Their colour `first` goes to channel 0, and the one at the
// other end to channel 2.
template <bool kPlanar, class T, class Out, class Convert>
[[gnu::noinline]] void StoreColours(const T* from, int64_t step, int64_t count, int first,
                                    int64_t plane, Out* to, Convert convert) {
  const std::array colours = {from + first, from + 1, from + 2 - first};
  const auto value = [&](int64_t x, int channel) {
    return convert(channel, colours[channel][x * step]);
  };
  int64_t x = 0;
  // Four pixels are three words, whose loads can overlap.
  if constexpr (!kPlanar && sizeof(Out) == 1 && std::endian::native == std::endian::little) {
    for (; x + 4 <= count; x += 4) {
      std::array<uint32_t, 3> words = {};
#pragma GCC unroll 12
      for (int i = 0; i < 12; ++i)
        words[i / 4] |= uint32_t{static_cast<uint8_t>(value(x + i / 3, i % 3))} << i % 4 * 8;
      for (int64_t k = 0; k < 3; ++k) std::memcpy(to + 3 * x + 4 * k, &words[k], 4);
    }
  }
  for (; x < count; ++x) {
    const std::array<Out, 3> colour = {value(x, 0), value(x, 1), value(x, 2)};
    for (int c = 0; c < 3; ++c) to[kPlanar ? x + c * plane : 3 * x + c] = colour[c];
  }
}

// A `convert` for that, from a table with 256 entries for each channel.
template <class Out>
class ByLevel {
 public:
  explicit ByLevel(const Out* table) : levels_{table, table + 256, table + 512} {}

  Out operator()(int channel, uint8_t level) const { return levels_[channel][level]; }

 private:
  std::array<const Out*, 3> levels_;
};

}  // namespace dpuforge::vision
