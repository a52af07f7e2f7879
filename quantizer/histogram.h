// The distribution of a tensor's values, and the fix position that suits it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace dpuforge::quantizer {

// Counts values by the leading bits of their float representation. Its size is fixed, and as it
// holds only integers and extremes, the order in which values arrive cannot matter.
class Histogram {
 public:
  Histogram();

  // False if a value is NaN or infinite; the histogram is then of no further use.
  [[nodiscard]] bool Add(std::span<const float> values);
  void Merge(const Histogram& other);

  // The finest position at which nothing saturates.
  [[nodiscard]] int WidestPosition() const;

  // That or a finer one, whichever has the least squared error from rounding and saturation.
  [[nodiscard]] int BestPosition() const;

 private:
  [[nodiscard]] double SquaredError(int position) const;

  std::vector<uint64_t> counts_;
  float min_ = 0;
  float max_ = 0;
};

}  // namespace dpuforge::quantizer
