#include "quantizer/histogram.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>

#include "dpu/arithmetic.h"

namespace dpuforge::quantizer {
namespace {

// 128 bins to each power of two, so that a bin at the end of the int8 range is half a step wide.
constexpr int kDroppedBits = 16;
constexpr int kOctaves = 80;  // Smaller and larger magnitudes share the outermost bins.
constexpr int kBins = kOctaves << 7;
constexpr int kFirstBin = (127 - kOctaves / 2) << 7;

constexpr int kFinestPosition = 40;
constexpr int kCoarsestPosition = -100;
constexpr int kAllZeroPosition = 18;  // As AMD's quantizer has it.
constexpr int kFinerCandidates = 4;

double BinEdge(int bin) {
  return std::bit_cast<float>(static_cast<uint32_t>(bin + kFirstBin) << kDroppedBits);
}

}  // namespace

Histogram::Histogram() : counts_(size_t{2} * kBins) {}

bool Histogram::Add(std::span<const float> values) {
  // As integers, magnitudes compare like floats, with infinity and NaN on top.
  std::array<uint32_t, 2> largest = {};
  for (const float value : values) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t negative = bits >> 31;
    const uint32_t magnitude = bits & 0x7FFFFFFF;
    largest[0] = std::max(largest[0], negative == 0 ? magnitude : 0);
    largest[1] = std::max(largest[1], negative != 0 ? magnitude : 0);
    ++counts_[negative * kBins +
              std::clamp(static_cast<int>(magnitude >> kDroppedBits) - kFirstBin, 0, kBins - 1)];
  }
  max_ = std::max(max_, std::bit_cast<float>(largest[0]));
  min_ = std::min(min_, -std::bit_cast<float>(largest[1]));
  return std::isfinite(std::bit_cast<float>(std::max(largest[0], largest[1])));
}

void Histogram::Merge(const Histogram& other) {
  std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus<>());
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
}

int Histogram::WidestPosition() const {
  const double step = std::max(min_ / -128.5, max_ / 127.5);
  if (step == 0) return kAllZeroPosition;
  return std::clamp(std::ilogb(1 / step), kCoarsestPosition, kFinestPosition);
}

double Histogram::SquaredError(int position) const {
  const double scale = std::ldexp(1.0, position);
  double total = 0;
  for (int index = 0; index < 2 * kBins; ++index) {
    if (counts_[index] == 0) continue;
    const int bin = index % kBins;
    const double low = BinEdge(bin) * scale;
    const double high = BinEdge(bin + 1) * scale;
    const double centre = (index < kBins ? 0.5 : -0.5) * (low + high);
    const double miss = centre - dpu::Quantize(centre, 1);
    // A bin's values are taken as evenly spread, so a wide one has the mean rounding error.
    const bool wide = high - low > 0.2 && std::abs(miss) <= 0.5;
    total += static_cast<double>(counts_[index]) * (wide ? 1.0 / 12 : miss * miss);
  }
  return total / (scale * scale);
}

int Histogram::BestPosition() const {
  const int widest = WidestPosition();
  if (min_ == max_) return widest;
  int best = widest;
  double least = SquaredError(widest);
  for (int position = widest + 1; position <= widest + kFinerCandidates; ++position) {
    const double error = SquaredError(position);
    if (error >= least) continue;
    least = error;
    best = position;
  }
  return best;
}

}  // namespace dpuforge::quantizer
