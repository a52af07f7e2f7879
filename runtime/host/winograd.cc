#include "runtime/host/winograd.h"

#include <array>
#include <cstring>

#include "base/vectorised.h"

namespace dpuforge::runtime {
namespace {

using kernels::Block;
using kernels::kAxisPoints;
using kernels::kCacheLine;
using kernels::kTilePoints;
using kernels::kTileSide;
using kernels::Tile;

constexpr int kMaxBatchTiles = 3 * kTilePixels / 2;

// The tiles are the windows of a convolution with this shape.
ConvShape TilesOf(ConvShape conv) {
  for (WindowAxis* axis : {&conv.window.h, &conv.window.w}) {
    axis->kernel = kAxisPoints;
    axis->stride = kTileSide;
    axis->output = CeilDiv(axis->output, kTileSide);
  }
  return conv;
}

// Whether the point adds to the first `outputs` of a tile, along one axis.
bool Needs(int outputs, int point) {
  if (point == kAxisPoints - 1) return outputs % 2 == 0;
  return point < 3 || outputs > kernels::kShortTile;
}

// An odd number of lines, so that the planes do not compete for the same sets of a cache.
int64_t PlaneBytes(int64_t bytes) { return (CeilDiv(bytes, kCacheLine) | 1) * kCacheLine; }

// 24 times Winograd's, but for the last, whose factor of 4 the kernel makes up for. Weights grow at
// most twelvefold, so those of a tile fit 16 bits.
[[gnu::always_inline]] inline std::array<int, kAxisPoints> TransformTaps(int a, int b, int c) {
  return {6 * a, -4 * (a + b + c), -4 * (a - b + c), a + 2 * b + 4 * c, a - 2 * b + 4 * c, 6 * c};
}

// From [3][3][inputs] to one row for each point, `pitch` apart.
DPUFORGE_VECTORISED void TransformKernel(const int8_t* kernel, int64_t inputs, int16_t* rows,
                                         int64_t pitch) {
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < inputs; ++i) {
    std::array<std::array<int, kAxisPoints>, 3> lines;
    for (int y = 0; y < 3; ++y) {
      const int8_t* taps = kernel + 3 * y * inputs + i;
      lines[y] = TransformTaps(taps[0], taps[inputs], taps[2 * inputs]);
    }
#pragma GCC unroll 6
    for (int x = 0; x < kAxisPoints; ++x) {
      const auto column = TransformTaps(lines[0][x], lines[1][x], lines[2][x]);
      for (int y = 0; y < kAxisPoints; ++y)
        rows[(kAxisPoints * x + y) * pitch + i] = static_cast<int16_t>(column[y]);
    }
  }
}

// No input makes a larger sum of these weights' products.
DPUFORGE_VECTORISED int64_t LargestSum(const int8_t* weights, int64_t count) {
  int32_t sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += std::abs(weights[i]);
  return int64_t{128} * sum;
}

class WinogradConvolution final : public BandedConvolution {
 public:
  WinogradConvolution(const ConvShape& conv, const kernels::KernelSet& set)
      : BandedConvolution(conv, set, Bands(TilesOf(conv), set.winograd.format, 1, false), 1,
                          kTileSide),
        format_(set.winograd.format),
        depth_(RoundUp(conv.in_channels, format_.step_values)),
        run_{0, depth_ / format_.step_values} {}

  void Pack(const Parameters<int8_t>& parameters) {
    rounding_ = parameters.rounding;
    int64_t bytes = 0;
    for (int first = 0; first < conv_.out_channels; first += blocks_.back().block.channels()) {
      const Block block = Block::Next(format_, conv_.out_channels - first, format_.vectors);
      blocks_.push_back({block, first, bytes});
      bytes += block.bias_bytes() + kTilePoints * block.WeightBytes(depth_);
    }
    packed_.Reserve(bytes);
    std::vector<int16_t> rows(size_t{kTilePoints} * depth_ * blocks_[0].block.width());
    for (const auto& [block, first, offset] : blocks_) {
      for (int64_t c = 0; c < block.channels(); ++c) {
        TransformKernel(parameters.weights + (first + c) * 9 * conv_.in_channels, conv_.in_channels,
                        &rows[c * kTilePoints * depth_], depth_);
      }
      std::byte* to = packed_.data() + offset;
      block.PackBiases(&parameters.biases[first], parameters.stage, nullptr, 0, 0, to);
      for (int point = 0; point < kTilePoints; ++point) {
        block.PackWeights(&rows[point * depth_], kTilePoints * depth_, depth_,
                          to + block.bias_bytes() + point * block.WeightBytes(depth_));
      }
    }
    ChooseBandRows(2 * kSmallBandBytes, CeilDiv(kTilePixels, bands_.columns()));
    ChooseChannelSplits(bytes, blocks_.size());
    LayOutPlanes();
  }

 private:
  struct PackedBlock {
    Block block;
    int first_channel;
    int64_t offset;  // Of its biases, which each point's weights follow.
  };
  // Tiles that are transformed at once.
  struct Batch {
    std::array<Tile, kMaxBatchTiles> tiles;
    int count = 0;
    std::array<kernels::TileRange, kTilePoints> ranges;
  };

  void LayOutPlanes() {
    const int tile_bytes = RoundUp(2 * depth_, format_.lanes * static_cast<int>(sizeof(int32_t)));
    sum_bytes_ = blocks_[0].block.width() * static_cast<int>(sizeof(int32_t));
    const int most = std::min(kMaxBatchTiles, band_rows_ * bands_.columns());
    for (int tile = 0; tile < most; ++tile) {
      places_.push_back(tile * tile_bytes);
      sum_places_.push_back(tile * sum_bytes_);
    }
    plane_bytes_ = PlaneBytes(most * tile_bytes);
    sum_plane_bytes_ = PlaneBytes(most * sum_bytes_);
    work_bytes_ = kTilePoints * (plane_bytes_ + sum_plane_bytes_);
  }

  // Tiles at the right and lower edges need fewer points. In the order right, inner, lower, corner,
  // those that need a point lie together.
  [[nodiscard]] Batch BatchOf(const Task& task, int first, int count) const {
    const Window& window = conv_.window;
    Batch batch;
    std::array<int, 4> ends = {};
    for (int kind = 0; kind < 4; ++kind) {
      for (int t = first; t < first + count; ++t) {
        const int y = t / bands_.columns();
        const int x = t % bands_.columns();
        const int rows = std::min(window.h.output - (task.first + y) * kTileSide, kTileSide);
        const int columns = std::min(window.w.output - x * kTileSide, kTileSide);
        if ((rows < kTileSide) != (kind >= 2) || (columns < kTileSide) != (kind % 3 == 0)) continue;
        batch.tiles[batch.count++] = {
            static_cast<int>(y * bands_.row_step() + x * bands_.column_step()),
            static_cast<int>(kTileSide * (y * output_pitch() + x * output_pixel_bytes())), rows,
            columns};
      }
      ends[kind] = batch.count;
    }
    for (int point = 0; point < kTilePoints; ++point) {
      const bool right = Needs((window.w.output - 1) % kTileSide + 1, point / kAxisPoints);
      const bool lower = Needs((window.h.output - 1) % kTileSide + 1, point % kAxisPoints);
      batch.ranges[point] = {right ? 0 : ends[0], ends[!lower ? 1 : right ? 3 : 2]};
    }
    return batch;
  }

  void ClearSkippedSums(const Batch& batch, std::byte* sums) const {
    for (const auto [first, end] : batch.ranges) {
      if (first > 0) std::memset(sums, 0, int64_t{first} * sum_bytes_);
      if (end < batch.count)
        std::memset(sums + end * sum_bytes_, 0, int64_t{batch.count - end} * sum_bytes_);
      sums += sum_plane_bytes_;
    }
  }

  [[nodiscard]] Channels Compute(const Task& task) const override {
    const size_t first = blocks_.size() * task.split / task.splits;
    const size_t end = blocks_.size() * (task.split + 1) / task.splits;
    const int tiles = (task.end - task.first) * bands_.columns();
    std::byte* sums = task.work + kTilePoints * plane_bytes_;
    for (int tile = 0, count = 0; tile < tiles; tile += count) {
      count = tiles - tile <= kMaxBatchTiles ? tiles - tile : kTilePixels;
      const Batch batch = BatchOf(task, tile, count);
      set_.winograd.transform({task.input, batch.tiles.data(), places_.data(), count,
                               2 * conv_.in_channels, bands_.row_step() / kTileSide, task.work,
                               plane_bytes_});
      ClearSkippedSums(batch, sums);
      for (const auto& [block, channel, offset] : std::span(blocks_).subspan(first, end - first)) {
        const std::byte* biases = packed_.data() + offset;
        set_.winograd.run({{task.work, places_.data(), sum_places_.data(), count, &run_, 1,
                            biases + block.bias_bytes(), biases, block.vectors(), block.channels(),
                            rounding_, sums},
                           batch.tiles.data(),
                           batch.ranges.data(),
                           plane_bytes_,
                           block.WeightBytes(depth_),
                           sum_plane_bytes_,
                           task.output + channel,
                           output_pitch(),
                           output_pixel_bytes()});
      }
    }
    return {blocks_[first].first_channel,
            end < blocks_.size() ? blocks_[end].first_channel : conv_.out_channels};
  }

  kernels::Format format_;
  int depth_;
  kernels::Run run_;
  std::vector<PackedBlock> blocks_;
  kernels::AlignedBytes packed_;
  std::vector<int> places_;  // These two are for each tile of a batch.
  std::vector<int> sum_places_;
  int sum_bytes_ = 0;  // Of a tile, in a plane.
  int64_t plane_bytes_ = 0;
  int64_t sum_plane_bytes_ = 0;
};

// With few channels, the transforms outweigh the products that they save. The weights grow
// eightfold, and with few tiles it takes longer to fetch than to use them. A `dense` kernel that
// multiplies bytes is twice as hard to beat.
bool Pays(const ConvShape& conv, const kernels::Format& dense) {
  constexpr int kLeastChannels = 16;
  constexpr int kLeastTiles = 6;
  const int handicap = dense.staging == kernels::Staging::kWiden ? 1 : 2;
  const Window tiles = TilesOf(conv).window;
  return std::min(conv.in_channels, conv.out_channels) >= kLeastChannels * handicap &&
         int64_t{tiles.h.output} * tiles.w.output >= kLeastTiles * handicap;
}

}  // namespace

std::shared_ptr<const FastConvolution> MakeWinograd(const ConvShape& conv,
                                                    const Parameters<int8_t>& parameters,
                                                    const kernels::KernelSet& set,
                                                    const kernels::Format& dense) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output > 2;
  };
  if (conv.window.transposed || conv.groups != 1 || !suits(conv.window.h) ||
      !suits(conv.window.w) || !Pays(conv, dense)) {
    return nullptr;
  }
  const int64_t depth = int64_t{9} * conv.in_channels;
  for (int c = 0; c < conv.out_channels; ++c) {
    if (LargestSum(parameters.weights + c * depth, depth) > kernels::kMaxTileSum) return nullptr;
  }
  auto convolution = std::make_shared<WinogradConvolution>(conv, set);
  if (!convolution->Fits()) return nullptr;
  convolution->Pack(parameters);
  return convolution;
}

}  // namespace dpuforge::runtime
