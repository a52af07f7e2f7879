// Shares a convolution's bands among threads, and applies its tail to each.
#pragma once

#include <algorithm>

#include "base/math.h"
#include "runtime/host/bands.h"
#include "runtime/host/fast_kernels.h"
#include "runtime/kernels/packing.h"

namespace dpuforge::runtime {

// What fits the first and the second cache, with room to spare, on the processors of today.
inline constexpr int64_t kSmallBandBytes = 24 << 10;
inline constexpr int64_t kLargeBandBytes = 256 << 10;
inline constexpr int kTilePixels = 24;  // Every kernel's tile divides this, or nearly.

template <class T>
struct Parameters {
  const T* weights;
  std::vector<T> biases;
  dpu::OutputStage stage = {};
  kernels::Rounding rounding = {};

  void Pack(const kernels::Block& block, const T* rows, int64_t depth, const T* own_biases,
            std::byte* weights_to, std::byte* biases_to) const {
    block.PackWeights(rows, depth, depth, weights_to);
    if constexpr (std::is_integral_v<T>) {
      block.PackBiases(own_biases, stage, rows, depth, depth, biases_to);
    } else {
      block.PackBiases(own_biases, biases_to);
    }
  }
};

// What all tuned convolutions have in common.
class BandedConvolution : public FastConvolution {
 public:
  [[nodiscard]] bool Fits() const {
    return bands_.Fits() && output_pitch() * conv_.window.h.stride <= kMaxOffset;
  }

  void Run(const Call& call, const Tail& tail) const final {
    const int threads = call.pool.threads();
    const int rows = bands_.rows();
    const int splits = std::min(channel_splits_, threads);
    int count = CeilDiv(rows, band_rows_);
    if (splits == 1) count = RoundUp(count, threads);
    const int granule = conv_.window.w.output == 1 && count > threads ? kTilePixels : 1;
    const int height = std::min(RoundUp(CeilDiv(rows, count), granule), band_rows_);
    count = CeilDiv(rows, height);
    call.pool.ParallelFor(
        splits * conv_.batch * count, work_bytes_ + bands_.ScratchBytes(band_rows_),
        [&](int index, std::byte* scratch) {
          const int image = index / count % conv_.batch;
          const int first = index % count * height;
          const int end = std::min(first + height, rows);
          const int64_t top = int64_t{image} * conv_.window.h.output + first * output_step_;
          const Task task = {bands_.Stage(call.inputs[0], image, first, end, scratch + work_bytes_),
                             scratch,
                             call.Out<std::byte>() + top * output_pitch(),
                             first,
                             end,
                             index / count / conv_.batch,
                             splits};
          const Channels channels = Compute(task);
          if (tail.empty()) return;
          const int64_t own_rows =
              std::min(end * output_step_, int64_t{conv_.window.h.output}) - first * output_step_;
          FinishTail(call, tail, top * conv_.window.w.output, own_rows * conv_.window.w.output,
                     channels);
        });
  }

 protected:
  static constexpr int64_t kMaxOffset = int64_t{1} << 27;

  // Rows `first` to `end` of every phase, for one of `splits` shares of the channels.
  struct Task {
    const std::byte* input;
    std::byte* work;
    std::byte* output;
    int first;
    int end;
    int split;
    int splits;
  };
  struct Channels {
    int first;
    int end;
  };

  // `output_step` rows of the output belong to each row of the bands.
  BandedConvolution(const ConvShape& conv, const kernels::KernelSet& set, const Bands& bands,
                    int value_bytes, int output_step)
      : conv_(conv),
        set_(set),
        bands_(bands),
        value_bytes_(value_bytes),
        output_step_(output_step) {}

  BandedConvolution(const ConvShape& conv, const kernels::KernelSet& set,
                    const kernels::Format& format, int value_bytes, bool deal_columns)
      : BandedConvolution(conv, set, Bands(conv, format, value_bytes, deal_columns), value_bytes,
                          conv.window.transposed ? conv.window.h.stride : 1) {}

  [[nodiscard]] virtual Channels Compute(const Task& task) const = 0;

  [[nodiscard]] int64_t output_pixel_bytes() const {
    return int64_t{conv_.out_channels} * value_bytes_;
  }
  [[nodiscard]] int64_t output_pitch() const {
    return conv_.window.w.output * output_pixel_bytes();
  }

  // About `bytes` of input and output, but at least `least` rows while offsets stay small.
  void ChooseBandRows(int64_t bytes, int least) {
    const int64_t row_bytes = bands_.row_step() + output_step_ * output_pitch();
    const int64_t wanted = std::max<int64_t>({bytes / row_bytes, least, bands_.halo_rows()});
    band_rows_ = static_cast<int>(
        std::clamp<int64_t>(std::min(wanted, kMaxOffset / row_bytes), 1, bands_.rows()));
  }

  // Threads share out the weights rather than the pixels where those are the larger.
  void ChooseChannelSplits(int64_t weight_bytes, size_t blocks) {
    if (weight_bytes > 2 * bands_.row_step() * bands_.rows() * conv_.batch + kSmallBandBytes)
      channel_splits_ = static_cast<int>(blocks);
  }

  ConvShape conv_;
  const kernels::KernelSet& set_;
  Bands bands_;
  int value_bytes_;
  int64_t output_step_;
  int64_t work_bytes_ = 0;  // That a task needs besides its staged input.
  int band_rows_ = 1;
  int channel_splits_ = 1;  // At most.
  kernels::Rounding rounding_ = {};

 private:
  void FinishTail(const Call& call, const Tail& tail, int64_t first_pixel, int64_t pixels,
                  Channels channels) const {
    const bool whole = channels.end - channels.first == conv_.out_channels;
    const int64_t count = (whole ? pixels : 1) * (channels.end - channels.first);
    for (int64_t piece = 0; piece < (whole ? 1 : pixels); ++piece) {
      const int64_t at = (first_pixel + piece) * conv_.out_channels + channels.first;
      int8_t* values = call.Out<int8_t>() + at;
      for (const auto& stage : tail) {
        if (const auto* partner = std::get_if<Partner>(&stage)) {
          set_.combine(partner->combination, values, call.In<int8_t>(partner->input) + at, values,
                       count);
        } else if (const auto* map = std::get_if<ChannelMap>(&stage)) {
          (*map)(channels.first, values, values, count);
        } else {
          set_.look_up(std::get<Table>(stage).data(), values, values, count);
        }
      }
    }
  }
};

}  // namespace dpuforge::runtime
