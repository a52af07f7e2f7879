#include "runtime/kernels/short_sums.h"

#include <algorithm>
#include <cstring>

#include "base/vectorised.h"
#include "runtime/kernels/vectors.h"

namespace dpuforge::kernels {
namespace {

// One step's weights for one vector of sums. Each word is a pair, whose products one sum takes.
using Words = Vector<int16_t, 32>;
using Bits = Vector<uint16_t, 32>;

constexpr int16_t kMaxOneSign = INT16_MAX / INT8_MAX;  // Of a run's weights, for inputs up to 127.
constexpr int16_t kMaxMagnitudes = INT16_MAX / 128;    // The same for signed inputs.
constexpr int16_t kMaxRaisedPair = INT16_MAX / UINT8_MAX;  // Of one sign; more would saturate.

// For each pair, the sum of its positive weights, and the magnitude of that of its negative ones.
struct Masses {
  Words positive = {};
  Words negative = {};

  DPUFORGE_INLINE void Add(const std::byte* weights) {
    Words pairs;
    std::memcpy(&pairs, weights, sizeof(Words));
    const Words low = Words(Bits(pairs) << 8) >> 8;
    const Words high = pairs >> 8;
    const Words above = (low & ~(low >> 15)) + (high & ~(high >> 15));
    positive += above;
    negative += above - low - high;
  }
};

DPUFORGE_INLINE bool AnyNegative(const Words& words) {
  const auto signs = Vector<uint64_t, 32>(words >> 15);
  return (signs[0] | signs[1] | signs[2] | signs[3]) != 0;
}

// How many of `most` steps keep every 16-bit sum in range. One always does.
DPUFORGE_VECTORISED int SafeSteps(const std::byte* weights, int vectors, int most, bool centred) {
  for (int v = 0; v < vectors; ++v) {
    Masses sum;
    for (int step = 0; step < most; ++step) {
      sum.Add(weights + (step * vectors + v) * sizeof(Words));
      if (AnyNegative(centred ? kMaxMagnitudes - sum.positive - sum.negative
                              : (kMaxOneSign - sum.positive) | (kMaxOneSign - sum.negative)))
        most = step;
    }
  }
  return most;
}

// Moves the second weight of each pair that could saturate from `step` to `rest`, if there is any.
DPUFORGE_VECTORISED bool SetAside(std::byte* step, int vectors, std::byte* rest) {
  bool any = false;
  for (size_t at = 0; at < vectors * sizeof(Words); at += sizeof(Words)) {
    Masses pair;
    pair.Add(step + at);
    const Words room = (kMaxRaisedPair - pair.positive) | (kMaxRaisedPair - pair.negative);
    Words kept;
    std::memcpy(&kept, step + at, sizeof(Words));
    const Words moved = kept & (room >> 15) & int16_t{-256};
    kept ^= moved;
    std::memcpy(step + at, &kept, sizeof(Words));
    std::memcpy(rest + at, &moved, sizeof(Words));
    any = any || AnyNegative(room);
  }
  return any;
}

DPUFORGE_VECTORISED void WriteStart(const std::byte* weights, int vectors, int steps,
                                    std::byte* to) {
  for (int v = 0; v < vectors; ++v) {
    Masses sum;
    for (int step = 0; step < steps; ++step)
      sum.Add(weights + (step * vectors + v) * sizeof(Words));
    const Words start = (sum.negative - sum.positive) * 128;
    std::memcpy(to + v * sizeof(Words), &start, sizeof(Words));
  }
}

std::vector<Run> Split(const Block& block, std::span<const Run> runs, const std::byte* weights,
                       bool centred) {
  const auto split = [&](int longest, size_t enough) {
    std::vector<Run> pieces;
    const std::byte* next = weights;
    for (Run run : runs) {
      while (run.steps > 0 && pieces.size() < enough) {
        const int steps = SafeSteps(next, block.vectors(), std::min(run.steps, longest), centred);
        pieces.push_back({run.offset, steps});
        run = {run.offset + steps * block.step_values(), run.steps - steps};
        next += block.WeightBytes(steps * block.step_values());
      }
    }
    return pieces;
  };
  // The end of a loop is mispredicted unless most have one length. So a sample is cut as seldom as
  // it can be, and then no piece is longer than most of those.
  constexpr size_t kSample = 192;
  std::vector<Run> sample = split(INT32_MAX, kSample);
  if (sample.size() < kSample) return sample;  // A short pattern is learnt.
  const auto usual = sample.begin() + kSample / 8;
  std::ranges::nth_element(sample, usual, {}, &Run::steps);
  return split(usual->steps, SIZE_MAX);
}

}  // namespace

std::vector<Run> SplitRuns(const Block& block, std::span<const Run> runs,
                           const std::byte* weights) {
  return Split(block, runs, weights, false);
}

CentredRuns CentreRuns(const Block& block, std::span<const Run> runs, const std::byte* weights) {
  const int64_t step_bytes = block.WeightBytes(block.step_values());
  int64_t steps = 0;
  for (const Run& run : runs) steps += run.steps;
  std::vector<std::byte> safe(weights, weights + steps * step_bytes);
  // What is set aside follows the other weights, as runs of one step.
  std::vector<Run> all(runs.begin(), runs.end());
  std::vector<std::byte> rest(step_bytes);
  for (int64_t at = 0; const Run& run : runs) {
    for (int step = 0; step < run.steps; ++step, at += step_bytes) {
      if (!SetAside(&safe[at], block.vectors(), rest.data())) continue;
      safe.insert(safe.end(), rest.begin(), rest.end());
      all.push_back({run.offset + step * block.step_values(), 1});
    }
  }

  CentredRuns centred = {Split(block, all, safe.data(), true), {}};
  centred.weights.resize(safe.size() + centred.runs.size() * step_bytes);
  const std::byte* from = safe.data();
  std::byte* to = centred.weights.data();
  for (const Run& run : centred.runs) {
    WriteStart(from, block.vectors(), run.steps, to);
    to = std::copy_n(from, run.steps * step_bytes, to + step_bytes);
    from += run.steps * step_bytes;
  }
  return centred;
}

bool CentringPays(const Format& format, const int8_t* rows, int channels, int64_t depth) {
  // In cycles of a Zen 3, for a tile.
  constexpr int kStepCost = 7;
  constexpr int kRunCost = 14;
  constexpr int kWidenedStepCost = 15;
  constexpr int kSampledBlocks = 3;
  constexpr int64_t kSampledSteps = 256;
  const int steps = static_cast<int>(std::min(depth / format.step_values, kSampledSteps));
  if (steps == 0) return false;
  const Run whole = {0, steps};
  const Block block = Block::Next(format, channels, format.vectors);
  std::vector<std::byte> packed(block.WeightBytes(steps * format.step_values));
  int64_t gain = 0;
  for (int i = 0; i < kSampledBlocks; ++i) {
    const int64_t first = (channels - block.channels()) * i / (kSampledBlocks - 1);
    block.PackWeights(rows + first * depth, depth, steps * format.step_values, packed.data());
    gain += steps * kWidenedStepCost;
    for (const Run& run : CentreRuns(block, {&whole, 1}, packed.data()).runs)
      gain -= kRunCost + run.steps * kStepCost;
  }
  return gain > 0;
}

}  // namespace dpuforge::kernels
