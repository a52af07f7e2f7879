#include "op_registry/numeric/norms.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"
#include "base/vectorised.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/quantize_values.h"

namespace dpuforge {
namespace {

constexpr int kScaleBits = 14;  // The largest whole scale lies between 2^14 and 2^15.

int ScalePosition(const std::vector<float>& scales) {
  return kScaleBits - std::ilogb(std::ranges::max(scales));
}

float WholeScale(float scale, int position) {
  return std::clamp<float>(std::round(std::ldexp(scale, position)), 1, INT16_MAX);
}

// Sums of int8 are integers, and those of floats are taken in lanes, whatever the vector width.
DPUFORGE_VECTORISED Norm::Moments PixelMoments(const Norm& norm, const int8_t* in) {
  int64_t sum = 0;
  int64_t squares = 0;
  for (int c = 0; c < norm.channels; ++c) {
    const int32_t value = in[c] * static_cast<int32_t>(norm.scales[c]);
    sum += value;
    squares += int64_t{value} * value;
  }
  return norm.MomentsOf(static_cast<double>(sum), static_cast<double>(squares));
}

DPUFORGE_VECTORISED Norm::Moments PixelMoments(const Norm& norm, const float* in) {
  constexpr int kLanes = 16;
  std::array<double, kLanes> sums = {};
  std::array<double, kLanes> squares = {};
  const auto add = [&](int first, int count) {
    for (int k = 0; k < count; ++k) {
      const double value = in[first + k] * norm.scales[first + k];
      sums[k] += value;
      squares[k] += value * value;
    }
  };
  const int rest = norm.channels % kLanes;
  for (int first = 0; first < norm.channels - rest; first += kLanes) add(first, kLanes);
  add(norm.channels - rest, rest);
  return norm.MomentsOf(std::accumulate(sums.begin(), sums.end(), 0.0),
                        std::accumulate(squares.begin(), squares.end(), 0.0));
}

template <class T>
DPUFORGE_VECTORISED void NormalizePixel(const Norm& norm, const T* __restrict in,
                                        float* __restrict out) {
  const Norm::Moments moments = PixelMoments(norm, in);
  const auto mean = static_cast<float>(moments.mean);
  const auto factor = static_cast<float>(moments.factor);
  for (int c = 0; c < norm.channels; ++c) {
    out[c] = (static_cast<float>(in[c]) * norm.scales[c] - mean) * factor * norm.gains[c] +
             norm.offsets[c];
  }
}

// A double holds every sum of int8 and of its squares exactly.
template <class T>
DPUFORGE_VECTORISED void SumChannels(const Norm& norm, const T* __restrict in,
                                     double* __restrict sums, double* __restrict squares) {
  for (const T* end = in + norm.pixels * norm.channels; in != end; in += norm.channels) {
    for (int c = 0; c < norm.channels; ++c) {
      const auto value = static_cast<double>(in[c]);
      sums[c] += value;
      squares[c] += value * value;
    }
  }
}

template <class T>
DPUFORGE_VECTORISED void ApplyLines(const Norm::Lines& lines, const T* __restrict in,
                                    float* __restrict out) {
  for (size_t c = 0; c < lines.slopes.size(); ++c)
    out[c] = static_cast<float>(in[c]) * lines.slopes[c] + lines.offsets[c];
}

// `take` gets the place and the results of each pixel.
template <class T>
void ForEachPixel(const Norm& norm, const T* in, ThreadPool& pool,
                  FunctionRef<void(int64_t, std::span<const float>)> take) {
  const int64_t channels = norm.channels;
  const auto each = [&](int64_t first_pixel, int64_t pixels, const auto& compute) {
    const auto chunk = [&](int64_t first, int64_t count) {
      std::vector<float> results(channels);
      for (int64_t at = (first_pixel + first) * channels; count-- > 0; at += channels) {
        compute(in + at, results.data());
        take(at, results);
      }
    };
    ForEachChunk(pool, pixels, chunk, channels);
  };
  if (norm.is_layer_norm)
    return each(0, norm.blocks, [&](const T* x, float* y) { NormalizePixel(norm, x, y); });
  for (int64_t block = 0; block < norm.blocks; ++block) {
    std::vector<double> sums(channels);
    std::vector<double> squares(channels);
    SumChannels(norm, in + block * norm.pixels * channels, sums.data(), squares.data());
    const Norm::Lines lines = norm.LinesOf(sums, squares);
    each(block * norm.pixels, norm.pixels, [&](const T* x, float* y) { ApplyLines(lines, x, y); });
  }
}

}  // namespace

Norm Norm::Of(const xir::Op& op) {
  const xir::Op& input = op.input();
  const int channels = input.shape().back();
  const int groups = op.attr("num_groups", 1);
  if (input.rank() < 2 || channels > kMaxNormChannels || groups < 1 || channels % groups != 0)
    throw Error("it needs a batch axis, and channels that form {} equal groups", groups);
  const auto list = [&](std::string_view name) {
    const auto& values = op.attr<std::vector<float>>(name);
    if (std::ssize(values) != channels ||
        !std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
      throw Error("it needs finite {} for each of {} channels", name, channels);
    return values;
  };
  const bool is_layer_norm = !op.attrs().Has("num_groups");
  const int64_t pixels = input.output().elements() / channels;
  const int64_t blocks = is_layer_norm ? pixels : input.shape()[0];
  Norm norm = {blocks,         pixels / blocks, channels,
               groups,         is_layer_norm,   op.attr<float>("epsilon"),
               list("scales"), list("gains"),   list("offsets")};
  if (std::ranges::min(norm.scales) <= 0) throw Error("its scales must be positive");
  return norm;
}

Norm Norm::InSteps(int input_position, int output_position) const {
  Norm whole = *this;
  const int position = ScalePosition(scales);
  for (float& scale : whole.scales) scale = WholeScale(scale, position);
  whole.epsilon = std::ldexp(epsilon, 2 * (position + input_position));
  for (float& gain : whole.gains) gain = std::ldexp(gain, output_position);
  for (float& offset : whole.offsets) offset = std::ldexp(offset, output_position);
  return whole;
}

Norm::Lines Norm::LinesOf(std::span<const double> sums, std::span<const double> squares) const {
  Lines lines;
  const int width = channels / groups;
  for (int first = 0; first < channels; first += width) {
    double sum = 0;
    double square = 0;
    for (int c = first; c < first + width; ++c) {
      sum += sums[c] * scales[c];
      square += squares[c] * scales[c] * scales[c];
    }
    const auto [mean, factor] = MomentsOf(sum, square);
    for (int c = first; c < first + width; ++c) {
      const double gain = factor * gains[c];
      lines.slopes.push_back(static_cast<float>(gain * scales[c]));
      lines.offsets.push_back(static_cast<float>(offsets[c] - gain * mean));
    }
  }
  return lines;
}

std::vector<float> RoundedScales(std::vector<float> scales) {
  const int position = ScalePosition(scales);
  for (float& scale : scales) scale = std::ldexp(WholeScale(scale, position), -position);
  return scales;
}

void Normalize(const Norm& norm, const float* in, float* out, ThreadPool& pool) {
  ForEachPixel(norm, in, pool, [&](int64_t at, std::span<const float> results) {
    std::ranges::copy(results, out + at);
  });
}

void Normalize(const Norm& norm, const int8_t* in, int8_t lowest, int8_t* out, ThreadPool& pool) {
  ForEachPixel(norm, in, pool, [&](int64_t at, std::span<const float> results) {
    QuantizeValues(results, 0, out + at, "a normalisation's result");
    if (lowest == INT8_MIN) return;
    for (int8_t& value : std::span(out + at, results.size())) value = std::max(value, lowest);
  });
}

}  // namespace dpuforge
