// Puts weights and biases in the order in which a kernel reads them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "dpu/arithmetic.h"
#include "runtime/kernels/kernel_set.h"

namespace dpuforge::kernels {

// Of a window. Twice their sum, a bias and the rounding then fit 32 bits.
inline constexpr int kMaxProducts = 1 << 15;

// Uninitialised memory that starts on a cache line.
class AlignedBytes {
 public:
  // Keeps the memory if it is large enough, and otherwise loses its contents.
  void Reserve(int64_t bytes);
  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::unique_ptr<std::byte[]> storage_;
  std::byte* data_ = nullptr;
  int64_t bytes_ = 0;
};

// Of one staged int8 value.
constexpr int StagedBytes(const Format& format) {
  return format.staging == Staging::kWiden ? 2 : 1;
}

// Every byte of a staged 0.
constexpr int StagedZero(const Format& format) {
  return format.staging == Staging::kOffset ? 0x80 : 0;
}

// `from` has `rows` of `columns` values.
void TransposeBytes(const int8_t* from, int64_t from_pitch, int rows, int columns, int8_t* to,
                    int64_t to_pitch);

// Nothing if the stage's numbers could overflow the kernels' 32 bits.
[[nodiscard]] std::optional<Rounding> RoundingOf(const dpu::OutputStage& stage);

// Nothing if that would overflow their 16 bits. `shift` does not count the guard bits.
[[nodiscard]] std::optional<Combination> CombinationOf(bool multiply, int first_read_shift,
                                                       int second_read_shift, int shift,
                                                       dpu::Activation activation);

using Places = std::array<int, 64>;  // One for each channel of the widest block.

// Output channels that a kernel computes together.
class Block {
 public:
  Block(const Format& format, int vectors, int channels)
      : format_(format), vectors_(vectors), channels_(channels) {}

  // The widest one, up to `widest` vectors, that the channels `left` fill but for its last vector.
  static Block Next(const Format& format, int left, int widest);

  [[nodiscard]] int vectors() const { return vectors_; }
  [[nodiscard]] int channels() const { return channels_; }
  [[nodiscard]] int step_values() const { return format_.step_values; }
  [[nodiscard]] int width() const { return vectors_ * format_.lanes; }
  [[nodiscard]] int64_t WeightBytes(int64_t depth) const {
    return depth * width() * format_.weight_bytes;
  }
  [[nodiscard]] int bias_bytes() const { return 2 * width() * static_cast<int>(sizeof(int32_t)); }

  // `rows` has `depth` weights for each channel, `pitch` weights apart. The depth is a whole number
  // of steps.
  void PackWeights(const int8_t* rows, int64_t pitch, int64_t depth, std::byte* to) const;
  void PackWeights(const int16_t* rows, int64_t pitch, int64_t depth, std::byte* to) const;
  void PackWeights(const float* rows, int64_t pitch, int64_t depth, std::byte* to) const;

  // The int8 ones take in the rounding, and what staging adds to the sums of those `rows`.
  void PackBiases(const int8_t* biases, const dpu::OutputStage& stage, const int8_t* rows,
                  int64_t pitch, int64_t depth, std::byte* to) const;
  void PackBiases(const float* biases, std::byte* to) const;

 private:
  [[nodiscard]] int Slot(int channel) const;
  // Where each channel's first unit lies in a step.
  [[nodiscard]] Places PlacesInStep() const;

  Format format_;
  int vectors_;
  int channels_;
};

}  // namespace dpuforge::kernels
