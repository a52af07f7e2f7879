#include "runtime/kernels/packing.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "base/math.h"
#include "base/vectorised.h"
#include "dpu/limits.h"
#include "runtime/kernels/vectors.h"

// GCC 11 has only the second.
#ifdef __clang__
#define DPUFORGE_SHUFFLE(Type, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define DPUFORGE_SHUFFLE(Type, a, b, ...) __builtin_shuffle(a, b, Type{__VA_ARGS__})
#endif

namespace dpuforge::kernels {
namespace {

// Where each channel's weights come from and go to, in units that a kernel keeps together.
struct Scatter {
  const std::byte* rows;
  int64_t pitch_bytes;
  int channels;
  Places places;  // In a step. Four channels in a row have places in a row.
  int lanes;
  int width;
  int step_units;
  int64_t units;
};

template <class Unit>
void ScatterUnits(const Scatter& scatter, int first_channel, int64_t first_unit, std::byte* to) {
  for (int c = first_channel; c < scatter.channels; ++c) {
    const std::byte* row = scatter.rows + c * scatter.pitch_bytes;
    for (int64_t unit = first_unit; unit < scatter.units; unit += scatter.step_units) {
      for (int i = 0; i < scatter.step_units; ++i) {
        Store(to + (unit * scatter.width + scatter.places[c] + i * scatter.lanes) * sizeof(Unit),
              Load<Unit>(row + (unit + i) * sizeof(Unit)));
      }
    }
  }
}

// For steps of one unit: four channels at a time, by transposes of 16 bytes from each.
template <class Unit>
void ScatterQuickly(Scatter scatter, std::byte* to) {
  using Units = Vector<Unit, 16>;
  constexpr int kUnits = 16 / sizeof(Unit);
  const auto zip = [](Units& a, Units& b) {
    const Units x = a;
    if constexpr (kUnits == 4) {
      a = DPUFORGE_SHUFFLE(Units, x, b, 0, 4, 1, 5);
      b = DPUFORGE_SHUFFLE(Units, x, b, 2, 6, 3, 7);
    } else {
      a = DPUFORGE_SHUFFLE(Units, x, b, 0, 8, 1, 9, 2, 10, 3, 11);
      b = DPUFORGE_SHUFFLE(Units, x, b, 4, 12, 5, 13, 6, 14, 7, 15);
    }
  };
  const int channels = scatter.channels / 4 * 4;
  const int64_t units = scatter.units / kUnits * kUnits;
  const int64_t step_bytes = scatter.width * sizeof(Unit);
  // Rows may be a power of two apart, so a cache line is finished before many others are read.
  constexpr int64_t kStretch = 2 * kCacheLine / sizeof(Unit);
  for (int64_t first = 0; first < units; first += kStretch) {
    for (int c = 0; c < channels; c += 4) {
      for (int64_t unit = first; unit < std::min(first + kStretch, units); unit += kUnits) {
        Units x[4];
        for (int i = 0; i < 4; ++i)
          x[i] = Load<Units>(scatter.rows + (c + i) * scatter.pitch_bytes + unit * sizeof(Unit));
        zip(x[0], x[2]);
        zip(x[1], x[3]);
        zip(x[0], x[1]);
        zip(x[2], x[3]);
        std::byte* out = to + unit * step_bytes + scatter.places[c] * sizeof(Unit);
        for (int i = 0; i < kUnits; ++i) {
          std::memcpy(out + i * step_bytes,
                      reinterpret_cast<const std::byte*>(x) + i * 4 * sizeof(Unit),
                      4 * sizeof(Unit));
        }
      }
    }
  }
  ScatterUnits<Unit>(scatter, channels, 0, to);
  scatter.channels = channels;
  ScatterUnits<Unit>(scatter, 0, units, to);
}

template <class Weight>
void ScatterWeights(const Block& block, const Format& format, const Places& places,
                    const Weight* rows, int64_t pitch, int64_t depth, std::byte* to) {
  const int interleave = format.interleave;
  const Scatter scatter = {reinterpret_cast<const std::byte*>(rows),
                           pitch * int64_t{sizeof(Weight)},
                           block.channels(),
                           places,
                           format.lanes,
                           block.width(),
                           format.step_values / interleave,
                           depth / interleave};
  if (block.channels() < block.width()) std::memset(to, 0, block.WeightBytes(depth));
  if (interleave * sizeof(Weight) == 4) return ScatterQuickly<uint32_t>(scatter, to);
  if (interleave == 2) return ScatterQuickly<uint16_t>(scatter, to);
  ScatterUnits<Weight>(scatter, 0, 0, to);
}

DPUFORGE_VECTORISED int32_t SumOf(const int8_t* values, int64_t count) {
  int32_t sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<uint8_t>(values[i] ^ INT8_MIN);
  return static_cast<int32_t>(sum - 128 * count);  // Unsigned bytes have an instruction for this.
}

constexpr int kSquare = 16;

void TransposeSquare(const int8_t* from, int64_t from_pitch, int8_t* to, int64_t to_pitch) {
  using Bytes = Vector<int8_t, kSquare>;
  std::array<Bytes, kSquare> x;
  for (int i = 0; i < kSquare; ++i) x[i] = Load<Bytes>(from + i * from_pitch);
  DPUFORGE_UNROLL
  for (int size = 1; size < kSquare; size *= 2) {
    const std::array<Bytes, kSquare> y = x;
    DPUFORGE_UNROLL
    for (int i = 0; i < kSquare / 2; ++i) {
      x[2 * i] = DPUFORGE_SHUFFLE(Bytes, y[i], y[i + kSquare / 2], 0, 16, 1, 17, 2, 18, 3, 19, 4,
                                  20, 5, 21, 6, 22, 7, 23);
      x[2 * i + 1] = DPUFORGE_SHUFFLE(Bytes, y[i], y[i + kSquare / 2], 8, 24, 9, 25, 10, 26, 11, 27,
                                      12, 28, 13, 29, 14, 30, 15, 31);
    }
  }
  for (int i = 0; i < kSquare; ++i) Store(to + i * to_pitch, x[i]);
}

}  // namespace

void AlignedBytes::Reserve(int64_t bytes) {
  if (bytes <= bytes_) return;
  size_t space = bytes + kCacheLine;
  storage_ = std::make_unique_for_overwrite<std::byte[]>(space);
  void* start = storage_.get();
  data_ = static_cast<std::byte*>(std::align(kCacheLine, bytes, start, space));
  bytes_ = bytes;
}

// The last squares end with the matrix, and so may overlap those before.
void TransposeBytes(const int8_t* from, int64_t from_pitch, int rows, int columns, int8_t* to,
                    int64_t to_pitch) {
  if (std::min(rows, columns) < kSquare) {
    for (int j = 0; j < columns; ++j) {
      for (int i = 0; i < rows; ++i) to[j * to_pitch + i] = from[i * from_pitch + j];
    }
    return;
  }
  for (int row = 0; row < rows; row += kSquare) {
    for (int column = 0; column < columns; column += kSquare) {
      const int i = std::min(row, rows - kSquare);
      const int j = std::min(column, columns - kSquare);
      TransposeSquare(from + i * from_pitch + j, from_pitch, to + j * to_pitch + i, to_pitch);
    }
  }
}

std::optional<Rounding> RoundingOf(const dpu::OutputStage& stage) {
  using enum dpu::Activation;
  static_assert(dpu::kLeakyNumerator == 26 && dpu::kLeakyShift == 8, "as in RoundLeaky");
  if (stage.shift_cut > dpu::kMaxConvShift || stage.shift_bias > dpu::kMaxShiftBias)
    return std::nullopt;
  const bool rectifies = stage.activation == kRelu || stage.activation == kRelu6;
  return Rounding{stage.shift_cut, stage.activation == kLeakyRelu,
                  static_cast<int8_t>(rectifies ? 0 : INT8_MIN),
                  static_cast<int8_t>(stage.activation == kRelu6 ? dpu::kRelu6Ceiling : INT8_MAX)};
}

std::optional<Combination> CombinationOf(bool multiply, int first_read_shift, int second_read_shift,
                                         int shift, dpu::Activation activation) {
  static_assert(dpu::kGuardBits == 2, "as in Combine");
  const bool relu = activation == dpu::Activation::kRelu;
  if (!multiply) shift += dpu::kGuardBits;  // A product is taken without them.
  if (shift < -7 || shift > 15 || (!relu && activation != dpu::Activation::kNone) ||
      (multiply && (first_read_shift != 0 || second_read_shift != 0))) {
    return std::nullopt;
  }
  return Combination{multiply,
                     {first_read_shift, second_read_shift},
                     shift,
                     static_cast<int8_t>(relu ? 0 : INT8_MIN)};
}

Block Block::Next(const Format& format, int left, int widest) {
  int vectors = widest;
  while (vectors > CeilDiv(left, format.lanes)) vectors /= 2;
  return {format, vectors, std::min(left, vectors * format.lanes)};
}

// Narrowing instructions work within 128 bits. This place among the sums makes up for that.
int Block::Slot(int channel) const {
  if (format_.weight_bytes == sizeof(float)) return channel;
  const int quad = channel / 4;
  return quad % vectors_ * format_.lanes + quad / vectors_ * 4 + channel % 4;
}

// The order is: step, vector, unit of the step, lane, weight of the unit.
Places Block::PlacesInStep() const {
  const int step_units = format_.step_values / format_.interleave;
  Places places = {};
  for (int c = 0; c < channels_; c += 4) {
    const int slot = Slot(c);
    std::iota(&places[c], &places[c] + 4, slot + (slot - slot % format_.lanes) * (step_units - 1));
  }
  return places;
}

void Block::PackWeights(const int8_t* rows, int64_t pitch, int64_t depth, std::byte* to) const {
  if (format_.weight_bytes == sizeof(int16_t)) {
    const std::vector<int16_t> wide(rows, rows + (channels_ - 1) * pitch + depth);
    return PackWeights(wide.data(), pitch, depth, to);
  }
  ScatterWeights(*this, format_, PlacesInStep(), rows, pitch, depth, to);
}

void Block::PackWeights(const int16_t* rows, int64_t pitch, int64_t depth, std::byte* to) const {
  ScatterWeights(*this, format_, PlacesInStep(), rows, pitch, depth, to);
}

void Block::PackWeights(const float* rows, int64_t pitch, int64_t depth, std::byte* to) const {
  ScatterWeights(*this, format_, PlacesInStep(), rows, pitch, depth, to);
}

// The DPU rounds 2 * sum + bias. Only a leaky ReLU needs the last bit of that, so the sums start at
// half the bias, and the last bits follow as a second set of vectors.
void Block::PackBiases(const int8_t* biases, const dpu::OutputStage& stage, const int8_t* rows,
                       int64_t pitch, int64_t depth, std::byte* to) const {
  std::memset(to, 0, bias_bytes());
  const int64_t tie = stage.activation == dpu::Activation::kLeakyRelu ? 0 : 1 << stage.shift_cut;
  for (int c = 0, slot = 0; c < channels_; ++c) {
    slot = c % 4 == 0 ? Slot(c) : slot + 1;
    const int64_t bias = stage.Accumulate(0, biases[c]) + tie;
    const int32_t excess = format_.staging == Staging::kOffset && !format_.short_sums
                               ? 128 * SumOf(rows + c * pitch, depth)
                               : 0;
    Store(to + slot * sizeof(int32_t), static_cast<int32_t>((bias >> 1) - excess));
    Store(to + (width() + slot) * sizeof(int32_t), static_cast<int32_t>(bias & 1));
  }
}

void Block::PackBiases(const float* biases, std::byte* to) const {
  std::memset(to, 0, bias_bytes());
  std::memcpy(to, biases, channels_ * sizeof(float));
}

}  // namespace dpuforge::kernels
