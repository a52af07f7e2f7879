// Whole numbers q that bring x q close to y, for many rows x and several columns of y.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/thread_pool.h"

namespace dpuforge::quantizer {

class IntegerLeastSquares {
 public:
  // `prior` is [outputs][size]: real numbers that are known to do well, and that decide where the
  // rows say little.
  IntegerLeastSquares(int size, std::vector<float> prior, ThreadPool& pool);

  // `x` is [rows][size] and `y` is [rows][outputs]; `y` is overwritten.
  void Add(std::span<const float> x, std::span<float> y);

  // [outputs][size], each number within its levels. The numbers are rounded one at a time, those
  // with the largest effect first, and the others make up for each error. With `has_bias`, the last
  // element of every row is the same. Empty if the sums have overflowed.
  [[nodiscard]] std::vector<float> Solve(std::span<const std::pair<double, double>> levels,
                                         bool has_bias);

 private:
  int size_;
  int outputs_;
  std::vector<float> prior_;
  ThreadPool& pool_;
  double rows_ = 0;
  std::vector<double> products_;   // [size][size], up to the diagonal.
  std::vector<double> residuals_;  // [outputs][size]: x times what the prior misses.
};

}  // namespace dpuforge::quantizer
