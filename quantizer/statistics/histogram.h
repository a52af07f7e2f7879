// The distribution of a tensor's values, and the ranges and fix positions that suit it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace dpuforge::quantizer {

// The finest position at which neither value saturates.
[[nodiscard]] int WidestPosition(double low, double high);

// Counts values by the leading bits of their float representation, over the 16 powers of two below
// the largest. As it holds only integers and extremes, the order of the values cannot matter.
class Histogram {
 public:
  struct Bin {
    double centre;
    double width;
    double count;
  };

  Histogram() = default;
  // The values must be finite.
  explicit Histogram(std::span<const float> values);

  // `Add` may only be given values that `Cover` has been told of.
  void Cover(float low, float high);
  void Add(std::span<const float> values, int weight);
  void Merge(const Histogram& other);

  [[nodiscard]] float min() const { return min_; }  // At most 0.
  [[nodiscard]] float max() const { return max_; }  // At least 0.
  [[nodiscard]] std::vector<Bin> bins() const;      // Those that are not empty, in rising order.

  // The position with the least squared error from rounding and saturation, for values of `bits`.
  [[nodiscard]] int BestPosition(int bits = 8) const;

  template <class Archive>
  void Transfer(Archive& archive) {
    archive(min_, max_, top_, counts_);
  }

 private:
  float min_ = 0;
  float max_ = 0;
  int top_ = 0;                   // One past the key of the highest bin.
  std::vector<uint64_t> counts_;  // Positive and negative in turn. The lowest take all below them.
};

// Of rounding the values to `step`, and limiting them to [low, high].
[[nodiscard]] double SquaredError(std::span<const Histogram::Bin> bins, double step, double low,
                                  double high);

}  // namespace dpuforge::quantizer
