#include "quantizer/statistics/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace dpuforge::quantizer {
namespace {

// 128 bins to each power of two, so that a bin at the end of the int8 range is half a step wide.
constexpr int kDroppedBits = 16;
constexpr int kBins = 16 << 7;

constexpr int kFinestPosition = 40;
constexpr int kCoarsestPosition = -100;
constexpr int kAllZeroPosition = 18;  // As AMD's quantizer has it.
constexpr int kFinerCandidates = 4;

int KeyOf(float value) {
  return static_cast<int>((std::bit_cast<uint32_t>(value) & 0x7FFFFFFF) >> kDroppedBits);
}

double EdgeOf(int key) {
  return std::min<double>(std::bit_cast<float>(static_cast<uint32_t>(key) << kDroppedBits),
                          0x1p128);
}

}  // namespace

int WidestPosition(double low, double high) {
  const double step = std::max(low / -128.5, high / 127.5);
  if (step <= 0) return kAllZeroPosition;
  return std::clamp(std::ilogb(1 / step), kCoarsestPosition, kFinestPosition);
}

Histogram::Histogram(std::span<const float> values) {
  const auto [low, high] = std::ranges::minmax(values);
  Cover(low, high);
  Add(values, 1);
}

void Histogram::Cover(float low, float high) {
  min_ = std::min(min_, low);
  max_ = std::max(max_, high);
  const int top = std::max(KeyOf(std::max(-min_, max_)) + 1, kBins);
  if (top == top_) return;
  std::vector<uint64_t> moved(size_t{2} * kBins);
  for (size_t i = 0; i < counts_.size(); ++i)
    moved[2 * std::max<int64_t>(static_cast<int64_t>(i / 2) - (top - top_), 0) + i % 2] +=
        counts_[i];
  counts_ = std::move(moved);
  top_ = top;
}

void Histogram::Add(std::span<const float> values, int weight) {
  const int first = top_ - kBins;
  uint64_t zeros = 0;  // Counted apart, as one bin that is hit again and again is slow.
  for (const float value : values) {
    const int bin = std::max(KeyOf(value) - first, 0);
    zeros += bin == 0 ? weight : 0;
    if (bin > 0) counts_[2 * bin + (value < 0 ? 1 : 0)] += weight;
  }
  counts_[0] += zeros;
}

void Histogram::Merge(const Histogram& other) {
  if (other.counts_.empty()) return;
  Cover(other.min_, other.max_);
  for (size_t i = 0; i < other.counts_.size(); ++i)
    counts_[2 * std::max<int64_t>(static_cast<int64_t>(i / 2) - (top_ - other.top_), 0) + i % 2] +=
        other.counts_[i];
}

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> bins;
  for (int index = 1 - kBins; index < kBins && !counts_.empty(); ++index) {
    const size_t at = size_t{2} * std::abs(index);
    const uint64_t count = index == 0 ? counts_[0] + counts_[1] : counts_[at + (index < 0 ? 1 : 0)];
    if (count == 0) continue;
    const int key = top_ - kBins + std::abs(index);
    const double low = index == 0 ? 0 : EdgeOf(key);
    const double high = index == 0 ? 0 : EdgeOf(key + 1);
    bins.push_back(
        {std::copysign((low + high) / 2, index), high - low, static_cast<double>(count)});
  }
  return bins;
}

int Histogram::BestPosition(int bits) const {
  const int widest = WidestPosition(min_, max_) - (8 - bits);
  const std::vector<Bin> filled = bins();
  const double half = std::ldexp(1.0, bits - 1);
  int best = widest;
  double least = INFINITY;
  for (int position = widest; position <= widest + kFinerCandidates; ++position) {
    const double step = std::ldexp(1.0, -position);
    const double error = SquaredError(filled, step, -half * step, (half - 1) * step);
    if (error >= least) continue;
    least = error;
    best = position;
  }
  return best;
}

double SquaredError(std::span<const Histogram::Bin> bins, double step, double low, double high) {
  double total = 0;
  for (const Histogram::Bin& bin : bins) {
    const double miss = bin.centre - std::clamp(std::round(bin.centre / step) * step, low, high);
    // A bin's values are taken as evenly spread, so a wide one has the mean rounding error.
    const bool wide = bin.width > 0.2 * step && std::abs(miss) <= step / 2;
    total += bin.count * (wide ? step * step / 12 : miss * miss);
  }
  return total;
}

}  // namespace dpuforge::quantizer
