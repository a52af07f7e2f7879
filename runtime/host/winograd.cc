#include "runtime/host/winograd.h"

#include <array>

namespace dpuforge::runtime {
namespace {

using kernels::Block;
using kernels::kTilePoints;

constexpr int kLeastChannels = 16;
// The weights grow 3.6-fold, and with fewer tiles it takes longer to fetch than to use them.
constexpr int kLeastTiles = kTilePixels;
constexpr int kLineBytes = 64;

// The tiles are the windows of a convolution with this shape.
ConvShape TilesOf(ConvShape conv) {
  for (WindowAxis* axis : {&conv.window.h, &conv.window.w}) {
    axis->kernel = 4;
    axis->stride = 2;
    axis->output = CeilDiv(axis->output, 2);
  }
  return conv;
}

// An odd number of lines, so that the planes do not compete for the same sets of a cache.
int64_t PlaneBytes(int64_t bytes) { return (CeilDiv(bytes, kLineBytes) | 1) * kLineBytes; }

std::array<int, 4> TransformTaps(int a, int b, int c) {
  return {2 * a, a + b + c, a - b + c, 2 * c};
}

// From [3][3][inputs] to one row for each point, `pitch` apart.
void TransformKernel(const int8_t* kernel, int inputs, int16_t* rows, int64_t pitch) {
  for (int i = 0; i < inputs; ++i) {
    std::array<std::array<int, 4>, 3> lines;
    for (int y = 0; y < 3; ++y) {
      const int8_t* taps = kernel + 3 * y * inputs + i;
      lines[y] = TransformTaps(taps[0], taps[inputs], taps[2 * inputs]);
    }
    for (int x = 0; x < 4; ++x) {
      for (int y = 0; const int value : TransformTaps(lines[0][x], lines[1][x], lines[2][x]))
        rows[(4 * y++ + x) * pitch + i] = static_cast<int16_t>(value);
    }
  }
}

class WinogradConvolution final : public BandedConvolution {
 public:
  WinogradConvolution(const ConvShape& conv, const kernels::KernelSet& set)
      : BandedConvolution(conv, set, Bands(TilesOf(conv), set.winograd.format, 1, false), 1, 2),
        format_(set.winograd.format),
        depth_(RoundUp(conv.in_channels, format_.step_values)),
        run_{0, depth_ / format_.step_values} {}

  void Pack(const Parameters<int8_t>& parameters) {
    rounding_ = parameters.rounding;
    const int width = format_.vectors * format_.lanes;
    for (int left = conv_.out_channels; left > 0; left -= width)
      blocks_.emplace_back(format_, format_.vectors, std::min(left, width));
    point_bytes_ = blocks_[0].WeightBytes(depth_);
    packed_.Reserve(std::ssize(blocks_) * block_bytes());
    std::vector<int16_t> rows(size_t{kTilePoints} * depth_ * width);
    for (int64_t b = 0; const Block& block : blocks_) {
      for (int64_t c = 0; c < block.channels(); ++c) {
        TransformKernel(parameters.weights + (b * width + c) * 9 * conv_.in_channels,
                        conv_.in_channels, &rows[c * kTilePoints * depth_], depth_);
      }
      std::byte* to = packed_.data() + b * block_bytes();
      block.PackBiases(&parameters.biases[b++ * width], parameters.stage, nullptr, 0, 0, to);
      for (int point = 0; point < kTilePoints; ++point) {
        block.PackWeights(&rows[point * depth_], kTilePoints * depth_, depth_,
                          to + block.bias_bytes() + point * point_bytes_);
      }
    }
    ChooseBandRows(2 * kSmallBandBytes, CeilDiv(2 * kTilePixels, bands_.columns()));
    ChooseChannelSplits(std::ssize(blocks_) * block_bytes(), blocks_.size());
    LayOutTiles();
  }

 private:
  [[nodiscard]] int64_t block_bytes() const {
    return blocks_[0].bias_bytes() + kTilePoints * point_bytes_;
  }

  void LayOutTiles() {
    for (int y = 0; y < band_rows_; ++y) {
      for (int x = 0; x < bands_.columns(); ++x) {
        windows_.push_back(static_cast<int>(y * bands_.row_step() + x * bands_.column_step()));
        for (int i = 0; i < 4; ++i) {
          const int column = 2 * x + i % 2;
          const int64_t at = (2 * y + i / 2) * output_pitch() + column * output_pixel_bytes();
          outputs_.push_back(column < conv_.window.w.output ? static_cast<int>(at) : INT32_MAX);
        }
      }
    }
    const int tile_bytes = RoundUp(2 * depth_, format_.lanes * static_cast<int>(sizeof(int32_t)));
    const int sum_bytes = blocks_[0].width() * static_cast<int>(sizeof(int32_t));
    const bool deep = int64_t{tile_bytes} * kTilePoints * 2 * kTilePixels > kLargeBandBytes;
    batch_tiles_ = deep ? kTilePixels : 2 * kTilePixels;
    const int most = batch_tiles_ * 3 / 2;  // The last batch takes in a small rest.
    for (int tile = 0; tile < most; ++tile) {
      places_.push_back(tile * tile_bytes);
      sum_places_.push_back(tile * sum_bytes);
    }
    plane_bytes_ = PlaneBytes(most * tile_bytes);
    sum_plane_bytes_ = PlaneBytes(most * sum_bytes);
    work_bytes_ = kTilePoints * (plane_bytes_ + sum_plane_bytes_);
  }

  [[nodiscard]] Channels Compute(const Task& task) const override {
    const int first = static_cast<int>(blocks_.size() * task.split / task.splits);
    const int end = static_cast<int>(blocks_.size() * (task.split + 1) / task.splits);
    const int width = blocks_[0].width();
    const int tiles = (task.end - task.first) * bands_.columns();
    for (int tile = 0, count = 0; tile < tiles; tile += count) {
      count = tiles - tile <= std::ssize(places_) ? tiles - tile : batch_tiles_;
      set_.winograd.transform({task.input, &windows_[tile], places_.data(), count,
                               2 * conv_.in_channels, bands_.row_step() / 2, task.work,
                               plane_bytes_});
      for (int b = first; b < end; ++b) {
        const std::byte* biases = packed_.data() + b * block_bytes();
        set_.winograd.run(
            {{task.work, places_.data(), sum_places_.data(), count, &run_, 1,
              biases + blocks_[b].bias_bytes(), biases, format_.vectors, blocks_[b].channels(),
              rounding_, task.work + kTilePoints * plane_bytes_, nullptr},
             plane_bytes_,
             point_bytes_,
             sum_plane_bytes_,
             &outputs_[4 * tile],
             std::min<int64_t>((conv_.window.h.output - 2 * task.first) * output_pitch(),
                               INT32_MAX),
             task.output + b * width});
      }
    }
    return {first * width, std::min(end * width, conv_.out_channels)};
  }

  kernels::Format format_;
  int depth_;
  kernels::Run run_;
  std::vector<Block> blocks_;
  kernels::AlignedBytes packed_;  // For each block: its biases, then each point's weights.
  int64_t point_bytes_ = 0;
  std::vector<int> windows_;  // These two are for each tile of a full band,
  std::vector<int> outputs_;
  std::vector<int> places_;  // and these two for each of those that are transformed at once.
  std::vector<int> sum_places_;
  int batch_tiles_ = 0;
  int64_t plane_bytes_ = 0;
  int64_t sum_plane_bytes_ = 0;
};

}  // namespace

std::shared_ptr<const FastConvolution> MakeWinograd(const ConvShape& conv,
                                                    const Parameters<int8_t>& parameters,
                                                    const kernels::KernelSet& set) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output > 2;
  };
  const Window tiles = TilesOf(conv).window;
  if (conv.window.transposed || conv.groups != 1 || !suits(conv.window.h) ||
      !suits(conv.window.w) || std::min(conv.in_channels, conv.out_channels) < kLeastChannels ||
      int64_t{tiles.h.output} * tiles.w.output < kLeastTiles) {
    return nullptr;
  }
  auto convolution = std::make_shared<WinogradConvolution>(conv, set);
  if (!convolution->Fits()) return nullptr;
  convolution->Pack(parameters);
  return convolution;
}

}  // namespace dpuforge::runtime
