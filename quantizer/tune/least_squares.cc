#include "quantizer/tune/least_squares.h"

#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/interrupt.h"
#include "base/math.h"
#include "op_registry/numeric/gemm.h"

namespace dpuforge::quantizer {
namespace {

// Work is split at fixed places, so that the result does not depend on the number of threads.
constexpr int kBlock = 128;
constexpr int kSweeps = 2;
constexpr double kLeastRidge = 1e-3;
constexpr double kLeastVariance = 0.01;  // In steps; it pins the weights under a dead input.

template <class Body>
void ForBlocks(ThreadPool& pool, int from, int to, const Body& body) {
  pool.ParallelFor(CeilDiv(to - from, kBlock), [&](int index) {
    CheckInterrupt();
    const int first = from + index * kBlock;
    body(first, std::min(kBlock, to - first));
  });
}

struct Square {
  int size;
  std::vector<double> values = std::vector<double>(static_cast<size_t>(size) * size);
  double* operator[](int64_t row) { return &values[row * size]; }
};

// Replaces the lower triangle by L, where L times its transpose is the matrix. The rest is kept.
bool Factor(Square& a, ThreadPool& pool) {
  const int n = a.size;
  for (int first = 0; first < n; first += kBlock) {
    const int end = std::min(first + kBlock, n);
    for (int i = first; i < end; ++i) {
      for (int j = first; j <= i; ++j) {
        const double rest = a[i][j] - std::inner_product(a[i] + first, a[i] + j, a[j] + first, 0.0);
        if (i == j && (rest <= 0 || !std::isfinite(rest))) return false;
        a[i][j] = i == j ? std::sqrt(rest) : rest / a[j][j];
      }
    }
    ForBlocks(pool, end, n, [&](int row, int rows) {
      const BlasCall call;
      cblas_dtrsm(CblasRowMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, rows,
                  end - first, 1, a[first] + first, n, a[row] + first, n);
    });
    ForBlocks(pool, end, n, [&](int row, int rows) {
      const BlasCall call;
      cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, row - end, end - first, -1,
                  a[row] + first, n, a[end] + first, n, 1, a[row] + end, n);
      cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, rows, end - first, -1, a[row] + first, n,
                  1, a[row] + row, n);
    });
  }
  return true;
}

// Rounds some outputs' numbers, given the matrix with L in its lower triangle.
class Rounder {
 public:
  Rounder(Square& matrix, std::span<const double> diagonal,
          std::span<const std::pair<double, double>> levels)
      : matrix_(matrix), diagonal_(diagonal), levels_(levels), n_(matrix.size) {}

  // `real` is [count][size], and becomes whole numbers.
  void Round(std::vector<double>& real, int count) {
    std::vector<double> errors(real.size());
    std::vector<double> pulls(real.size());  // The errors so far, times L.
    const BlasCall call;
    for (int end = n_; end > 0; end -= kBlock) {
      CheckInterrupt();
      const int first = std::max(end - kBlock, 0);
      for (size_t at = 0; at < real.size(); at += n_) {
        for (int j = end - 1; j >= first; --j) {
          const double error = errors[at + j] =
              Nearest(real[at + j] - pulls[at + j] / matrix_[j][j], j) - real[at + j];
          for (int k = first; k <= j; ++k) pulls[at + k] += error * matrix_[j][k];
        }
      }
      if (first > 0)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, count, first, end - first, 1,
                    &errors[first], n_, matrix_[first], n_, 1, pulls.data(), n_);
    }
    // That makes them the gradient of the error.
    cblas_dtrmm(CblasRowMajor, CblasRight, CblasLower, CblasTrans, CblasNonUnit, count, n_, 1,
                matrix_[0], n_, pulls.data(), n_);
    for (size_t i = 0; i < real.size(); ++i) real[i] = std::nearbyint(real[i] + errors[i]);
    for (size_t at = 0; at < real.size(); at += n_) Polish(&real[at], &pulls[at]);
  }

 private:
  [[nodiscard]] double Nearest(double x, int j) const {
    return std::nearbyint(std::clamp(x, levels_[j].first, levels_[j].second));
  }

  // Moves single numbers while that lowers the error.
  void Polish(double* whole, double* gradient) {
    CheckInterrupt();
    for (int step = 0; step < kSweeps * n_; ++step) {
      const int j = step % n_;
      const double move = Nearest(whole[j] - gradient[j] / diagonal_[j], j) - whole[j];
      if (move == 0) continue;
      whole[j] += move;
      gradient[j] += move * diagonal_[j];
      for (int k = 0; k < j; ++k) gradient[k] += move * matrix_[k][j];
      for (int k = j + 1; k < n_; ++k) gradient[k] += move * matrix_[j][k];
    }
  }

  Square& matrix_;
  std::span<const double> diagonal_;
  std::span<const std::pair<double, double>> levels_;
  int n_;
};

}  // namespace

IntegerLeastSquares::IntegerLeastSquares(int size, std::vector<float> prior, ThreadPool& pool)
    : size_(size),
      outputs_(static_cast<int>(prior.size() / size)),
      prior_(std::move(prior)),
      pool_(pool),
      products_(static_cast<size_t>(size) * size),
      residuals_(prior_.size()) {}

void IntegerLeastSquares::Add(std::span<const float> x, std::span<float> y) {
  const int64_t rows = std::ssize(x) / size_;
  rows_ += static_cast<double>(rows);
  const auto add_product = [&](MatrixView left, int count, int width, double* sums) {
    std::vector<float> product(static_cast<size_t>(count) * width);
    Gemm(count, width, rows, left, {x.data(), size_}, product.data(), width);
    for (int64_t i = 0; i < count; ++i) {
      for (int j = 0; j < width; ++j) sums[i * size_ + j] += product[i * width + j];
    }
  };
  ForBlocks(pool_, 0, size_, [&](int first, int count) {
    add_product({&x[first], size_, true}, count, first + count,
                &products_[static_cast<size_t>(first) * size_]);
  });
  ForBlocks(pool_, 0, outputs_, [&](int first, int count) {
    std::vector<float> expected(rows * count);
    Gemm(rows, count, size_, {x.data(), size_},
         {&prior_[static_cast<size_t>(first) * size_], size_, true}, expected.data(), count);
    for (int64_t r = 0; r < rows; ++r) {
      for (int o = 0; o < count; ++o) y[r * outputs_ + first + o] -= expected[r * count + o];
    }
    add_product({&y[first], outputs_, true}, count, size_,
                &residuals_[static_cast<size_t>(first) * size_]);
  });
}

std::vector<float> IntegerLeastSquares::Solve(std::span<const std::pair<double, double>> levels,
                                              bool has_bias) {
  const int n = size_;
  const auto product = [&](int64_t i, int64_t j) -> double& {
    return products_[std::max(i, j) * n + std::min(i, j)];
  };
  // The fewer the rows, the less their correlations are to be trusted.
  const double ridge = kLeastRidge + 2.0 * n / rows_;
  for (int j = 0; j < n; ++j) {
    const double of_mean =
        has_bias ? product(n - 1, j) * product(n - 1, j) / product(n - 1, n - 1) : 0;
    product(j, j) += ridge * std::max(product(j, j) - of_mean, 0.0) + kLeastVariance * rows_;
  }
  std::vector<int> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int j) { return product(j, j); });
  Square matrix = {n};
  std::vector<double> diagonal(n);
  std::vector<std::pair<double, double>> ordered_levels(n);
  for (int i = 0; i < n; ++i) {
    CheckInterrupt();
    for (int j = 0; j < n; ++j) matrix[i][j] = product(order[i], order[j]);
    diagonal[i] = matrix[i][i];
    ordered_levels[i] = levels[order[i]];
  }
  products_ = {};
  if (!std::ranges::all_of(residuals_, [](double x) { return std::isfinite(x); }) ||
      !Factor(matrix, pool_))
    return {};

  std::vector<float> result(prior_.size());
  ForBlocks(pool_, 0, outputs_, [&](int first, int count) {
    std::vector<double> real(static_cast<size_t>(count) * n);
    const auto source = [&](size_t i) { return (first + i / n) * n + order[i % n]; };
    for (size_t i = 0; i < real.size(); ++i) real[i] = residuals_[source(i)];
    for (const CBLAS_TRANSPOSE form : {CblasTrans, CblasNoTrans}) {
      const BlasCall call;
      cblas_dtrsm(CblasRowMajor, CblasRight, CblasLower, form, CblasNonUnit, count, n, 1, matrix[0],
                  n, real.data(), n);
    }
    for (size_t i = 0; i < real.size(); ++i) real[i] += prior_[source(i)];
    Rounder(matrix, diagonal, ordered_levels).Round(real, count);
    for (size_t i = 0; i < real.size(); ++i) result[source(i)] = static_cast<float>(real[i]);
  });
  return result;
}

}  // namespace dpuforge::quantizer
