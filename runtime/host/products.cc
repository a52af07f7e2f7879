#include "runtime/host/products.h"

#include <algorithm>

#include "base/math.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/head_product.h"
#include "runtime/host/banded_convolution.h"
#include "runtime/kernels/packing.h"
#include "runtime/kernels/short_sums.h"

namespace dpuforge::runtime {
namespace {

using kernels::Block;

constexpr int64_t kMaxRowBytes = 1 << 20;  // Of the result. Offsets in a band then stay small.
constexpr int kMaxBandRows = 1024;

// A pointwise convolution whose weights are packed when it runs: the rows of the first factor are
// its pixels, and each column of the second is the kernel of a channel.
class TunedProduct {
 public:
  TunedProduct(const HeadProduct& product, const kernels::DenseKernel& kernel,
               const dpu::OutputStage& stage, const kernels::Rounding& rounding)
      : product_(product),
        kernel_(kernel),
        stage_(stage),
        rounding_(rounding),
        depth_(RoundUp(product.depth, kernel.format.step_values)),
        staged_pitch_(depth_ * kernels::StagedBytes(kernel.format)),
        widest_(Block::Next(kernel.format, product.columns, kernel.format.vectors)) {
    const int64_t rows =
        std::clamp<int64_t>(kLargeBandBytes / staged_pitch_, 8 * kTilePixels, kMaxBandRows);
    for (int row = 0; row < std::min<int64_t>(rows, product.rows); ++row) {
      windows_.push_back(row * staged_pitch_);
      outputs_.push_back(static_cast<int>(row * product.result.row));
    }
  }

  void operator()(const Call& call) const {
    const int bands = std::max(static_cast<int>(CeilDiv(product_.rows, std::ssize(windows_))),
                               CeilDiv(call.pool.threads(), product_.matrices()));
    const int height = CeilDiv(product_.rows, bands);
    const int64_t scratch_bytes =
        packed_bytes() + column_bytes() + int64_t{height} * staged_pitch_ + kernels::kSlackBytes;
    call.pool.ParallelFor(product_.matrices() * bands, scratch_bytes,
                          [&](int index, std::byte* scratch) {
                            const int first = index % bands * height;
                            const int rows = std::min(height, product_.rows - first);
                            if (rows > 0) Compute(call, index / bands, first, rows, scratch);
                          });
  }

 private:
  [[nodiscard]] int64_t packed_bytes() const {
    return RoundUp(widest_.bias_bytes() + widest_.WeightBytes(depth_), kernels::kCacheLine);
  }
  [[nodiscard]] int64_t column_bytes() const {
    return RoundUp(int64_t{widest_.width()} * depth_, kernels::kCacheLine);
  }

  // Each column becomes a row of `depth_` values. Zeros fill up its last step.
  void GatherColumns(const int8_t* b, int first, int count, int8_t* to) const {
    const HeadProduct& p = product_;
    if (depth_ > p.depth) std::fill_n(to, int64_t{count} * depth_, 0);
    if (!p.transposes_b)
      return kernels::TransposeBytes(b + first, p.b.row, p.depth, count, to, depth_);
    for (int64_t j = 0; j < count; ++j)
      std::copy_n(b + (first + j) * p.b.row, p.depth, to + j * depth_);
  }

  void Compute(const Call& call, int matrix, int first_row, int rows, std::byte* scratch) const {
    const HeadProduct& p = product_;
    const kernels::Format& format = kernel_.format;
    auto* columns = reinterpret_cast<int8_t*>(scratch + packed_bytes());
    std::byte* staged = scratch + packed_bytes() + column_bytes();
    format.stage({call.In<int8_t>(0) + p.First(p.a, matrix) + first_row * p.a.row, p.a.row, staged,
                  staged_pitch_, p.depth, rows});
    std::byte* out = call.Out<std::byte>() + p.First(p.result, matrix) + first_row * p.result.row;
    constexpr std::array<int8_t, std::tuple_size_v<kernels::Places>> kNoBiases = {};
    const kernels::Run whole = {0, depth_ / format.step_values};
    std::vector<kernels::Run> cut;
    for (int first = 0; first < p.columns;) {
      const Block block = Block::Next(format, p.columns - first, format.vectors);
      std::byte* weights = scratch + block.bias_bytes();
      GatherColumns(call.In<int8_t>(1) + p.First(p.b, matrix), first, block.channels(), columns);
      block.PackWeights(columns, depth_, depth_, weights);
      block.PackBiases(kNoBiases.data(), stage_, columns, depth_, depth_, scratch);
      std::span runs(&whole, 1);
      if (format.short_sums) runs = cut = kernels::SplitRuns(block, runs, weights);
      kernel_.run({staged, windows_.data(), outputs_.data(), rows, runs.data(),
                   static_cast<int>(runs.size()), weights, scratch, block.vectors(),
                   block.channels(), rounding_, out + first});
      first += block.channels();
    }
  }

  HeadProduct product_;
  kernels::DenseKernel kernel_;
  dpu::OutputStage stage_;
  kernels::Rounding rounding_;
  int depth_;  // In whole steps.
  int staged_pitch_;
  Block widest_;
  std::vector<int> windows_;  // These two are for each row of a full band.
  std::vector<int> outputs_;
};

}  // namespace

Kernel FastHeadProduct(const xir::Op& op, const kernels::KernelSet& set, bool non_negative) {
  const HeadProduct product = HeadProduct::Of(op);
  const dpu::OutputStage stage = {.shift_cut = ProductShift(op)};
  const std::optional<kernels::Rounding> rounding = kernels::RoundingOf(stage);
  if (stage.shift_cut < 0 || !rounding || product.depth > kernels::kMaxProducts ||
      product.result.row > kMaxRowBytes)
    return {};
  return TunedProduct(product, non_negative ? set.dense_non_negative : set.dense, stage, *rounding);
}

}  // namespace dpuforge::runtime
