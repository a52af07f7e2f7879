// The softmax of attention in whole steps.
//
// Over 197 tokens most probabilities are below one step of int8, and rounding each on its own would
// lose a good part of the row. So the running sum is rounded, and each element gets the steps by
// which that rises: a row then adds up to 1, and what one token loses goes to its neighbour.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "xir/graph.h"

namespace dpuforge {

inline constexpr int kPowerBits = 15;
inline constexpr int kMaxShares = (1 << (31 - kPowerBits)) - 1;  // In a row; its sum fits 32 bits.
inline constexpr int kMaxSharePosition = 20;

// The rows of a softmax along the last axis.
struct Shares {
  int64_t rows;
  int length;
  int head_rows;              // So many successive rows belong to one head.
  std::vector<float> scales;  // What each head's scores are multiplied by first.
  xir::Ints hidden;           // Not 0 where a score gets no share. It repeats, and may be empty.

  // Throws Error if the attributes do not fit the input.
  [[nodiscard]] static Shares Of(const xir::Op& op);

  [[nodiscard]] size_t HeadOf(int64_t row) const { return row / head_rows % scales.size(); }
  // Null if nothing is hidden.
  [[nodiscard]] const int32_t* HiddenIn(int64_t row) const {
    return hidden.empty() ? nullptr : &hidden[row * length % hidden.size()];
  }
};

// 2^kPowerBits * exp(-distance), to the nearest whole number.
[[nodiscard]] int32_t WholePower(double distance);

// The same for each distance from its largest element that a row of int8 can have.
using PowerTable = std::array<uint16_t, 256>;
[[nodiscard]] PowerTable PowersAt(int input_position, float scale = 1);

// From the running sums of a row's powers, which `sums` loses, to its shares at `position`.
void ShareOut(int32_t* sums, int count, int position, int8_t* out);

}  // namespace dpuforge
