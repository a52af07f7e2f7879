#include "vision/rows.h"

#include "base/vectorised.h"

namespace dpuforge::vision {
namespace {

// Sets `out[i]` to `value(i)`. A Cortex-A53 issues in order, so a loop waits for each result unless
// its body has other work. A block that is stored only at its end becomes several vectors that are
// computed side by side.
template <int kBlock, class T, class Value>
[[gnu::always_inline]] inline void FillInBlocks(T* out, int64_t count, const Value& value) {
  int64_t first = 0;
  for (; first + kBlock <= count; first += kBlock) {
    std::array<T, kBlock> block;
    for (int i = 0; i < kBlock; ++i) block[i] = static_cast<T>(value(first + i));
    for (int i = 0; i < kBlock; ++i) out[first + i] = block[i];
  }
  for (; first < count; ++first) out[first] = static_cast<T>(value(first));
}

using Places = std::span<const std::array<int, 2>>;

// Each move of `kBytes` may spill into the next pixel's place. Those of `kBatch` columns overlap.
template <int kChannels, int kBytes, int kBatch = 4>
void Gather(const uint8_t* row, Places places, uint8_t* left, uint8_t* right) {
  for (; places.size() >= kBatch; places = places.subspan(kBatch)) {
    std::array<std::array<uint32_t, 2>, kBatch> pixels = {};
    for (int x = 0; x < kBatch; ++x) {
      for (int side = 0; side < 2; ++side)
        std::memcpy(&pixels[x][side], row + places[x][side], kBytes);
    }
    for (int x = 0; x < kBatch; ++x, left += kChannels, right += kChannels) {
      std::memcpy(left, pixels[x].data(), kBytes);
      std::memcpy(right, &pixels[x][1], kBytes);
    }
  }
  if constexpr (kBatch > 1) Gather<kChannels, kBytes, 1>(row, places, left, right);
}

DPUFORGE_VECTORISED void Blend(const uint8_t* left, const uint8_t* right, const int16_t* weights,
                               int64_t count, int16_t* __restrict out) {
  FillInBlocks<32>(out, count, [=](int64_t i) {
    const auto rise = static_cast<int16_t>(right[i] - left[i]);
    return left[i] * (Pair::kWhole >> 4) + static_cast<int16_t>(rise * weights[i] >> 4);
  });
}

DPUFORGE_VECTORISED void BlendRows(const int16_t* upper, const int16_t* lower, int16_t upper_weight,
                                   int16_t lower_weight, int64_t count, uint8_t* __restrict out) {
  FillInBlocks<48>(out, count, [=](int64_t i) {
    const auto sum =
        static_cast<int16_t>((upper_weight * upper[i] >> 16) + (lower_weight * lower[i] >> 16));
    return (sum + 2) >> 2;
  });
}

DPUFORGE_VECTORISED void Mean(const uint8_t* upper, const uint8_t* lower, int64_t apart,
                              int64_t count, uint8_t* __restrict out) {
  FillInBlocks<48>(out, count, [=](int64_t i) {
    return (upper[i] + upper[i + apart] + lower[i] + lower[i + apart] + 2) >> 2;
  });
}

}  // namespace

AcrossBlender::AcrossBlender(std::span<const Pair> columns, int channels) : channels_(channels) {
  places_.reserve(columns.size());
  weights_.reserve(columns.size() * channels);
  for (const Pair& pair : columns) {
    if (pair.second < columns.back().second && inner_ == places_.size()) ++inner_;
    places_.push_back({pair.first * channels, pair.second * channels});
    weights_.insert(weights_.end(), channels, pair.second_weight);
  }
  for (std::vector<uint8_t>& side : sides_) side.resize(weights_.size());
}

void AcrossBlender::operator()(const uint8_t* row, int16_t* out) {
  uint8_t* const left = sides_[0].data();
  uint8_t* const right = sides_[1].data();
  if (channels_ == 1) {
    Gather<1, 1>(row, places_, left, right);
  } else {
    Gather<3, 4>(row, Places(places_).first(inner_), left, right);
    Gather<3, 3>(row, Places(places_).subspan(inner_), left + 3 * inner_, right + 3 * inner_);
  }
  Blend(left, right, weights_.data(), std::ssize(weights_), out);
}

void BlendDown(const int16_t* upper, const int16_t* lower, int16_t lower_weight, int64_t count,
               uint8_t* out) {
  BlendRows(upper, lower, static_cast<int16_t>(Pair::kWhole - lower_weight), lower_weight, count,
            out);
}

void MeanOfFour(const uint8_t* upper, const uint8_t* lower, int apart, int64_t count,
                uint8_t* out) {
  Mean(upper, lower, apart, count, out);
}

}  // namespace dpuforge::vision
