#include "runtime/host/normalizations.h"

#include <algorithm>
#include <array>

#include "base/math.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/norms.h"
#include "op_registry/numeric/shares.h"

namespace dpuforge::runtime {
namespace {

constexpr int64_t kChunkBytes = 16 << 10;  // It stays in the first cache between two passes.

// A list for the channels, as the kernels read it.
template <class T>
std::vector<T> WithSlack(std::span<const float> values, float gain = 1) {
  std::vector<T> list(values.size() + kernels::kSlackBytes);
  std::ranges::transform(values, list.begin(), [=](float x) { return static_cast<T>(x * gain); });
  return list;
}

// The kernels round half of their result, and doubling a float is exact.
std::vector<float> Doubled(std::span<const float> values) { return WithSlack<float>(values, 2); }

Kernel LayerNorm(const Norm& norm, int8_t lowest, const kernels::KernelSet& set) {
  if (norm.channels > kernels::kMaxSummedChannels) return {};
  return [&set, norm, lowest, whole_scales = WithSlack<int32_t>(norm.scales),
          scales = WithSlack<float>(norm.scales), gains = Doubled(norm.gains),
          offsets = Doubled(norm.offsets)](const Call& call) {
    const auto normalize = [&](int64_t first, int64_t count) {
      constexpr int64_t kPixels = 64;
      std::array<kernels::Sums, kPixels> sums;
      std::array<kernels::Standard, kPixels> standards;
      for (int64_t pixel = first; pixel < first + count; pixel += kPixels) {
        const int64_t at = pixel * norm.channels;
        const kernels::Rows rows = {call.In<int8_t>() + at,
                                    std::min(kPixels, first + count - pixel), norm.channels};
        set.sum_pixels(rows, whole_scales.data(), sums.data());
        for (int64_t i = 0; i < rows.count; ++i) {
          const auto [mean, factor] = norm.MomentsOf(static_cast<double>(sums[i].values),
                                                     static_cast<double>(sums[i].squares));
          standards[i] = {static_cast<float>(mean), static_cast<float>(factor)};
        }
        set.normalize({rows, standards.data(), scales.data(), gains.data(), offsets.data(), lowest,
                       call.Out<int8_t>() + at});
      }
    };
    ForEachChunk(call.pool, norm.blocks, normalize, norm.channels);
  };
}

// Whole numbers add up to the same in any order, so each thread sums a share of the pixels.
Norm::Lines LinesOf(const Norm& norm, const int8_t* in, const kernels::KernelSet& set,
                    ThreadPool& pool) {
  const int64_t channels = norm.channels;
  const int64_t chunk = std::max<int64_t>(kChunkBytes / channels, 64);
  static_assert(kChunkBytes <= kernels::kMaxSummedPixels);
  const int shares =
      static_cast<int>(std::min<int64_t>(pool.threads(), CeilDiv(norm.pixels, chunk)));
  std::vector<kernels::Sums> sums(shares * channels);
  pool.ParallelFor(shares, [&](int share) {
    const int64_t end = norm.pixels * (share + 1) / shares;
    for (int64_t pixel = norm.pixels * share / shares; pixel < end; pixel += chunk) {
      set.sum_channels({in + pixel * channels, std::min(chunk, end - pixel), norm.channels},
                       &sums[share * channels]);
    }
  });
  std::vector<double> values(channels);
  std::vector<double> squares(channels);
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    values[i % channels] += static_cast<double>(sums[i].values);
    squares[i % channels] += static_cast<double>(sums[i].squares);
  }
  return norm.LinesOf(values, squares);
}

Kernel GroupNorm(const Norm& norm, int8_t lowest, const kernels::KernelSet& set) {
  return [&set, norm, lowest](const Call& call) {
    for (int64_t block = 0; block < norm.blocks; ++block) {
      const int64_t start = block * norm.pixels * norm.channels;
      const Norm::Lines lines = LinesOf(norm, call.In<int8_t>() + start, set, call.pool);
      const std::vector<float> gains = Doubled(lines.slopes);
      const std::vector<float> offsets = Doubled(lines.offsets);
      const auto normalize = [&](int64_t first, int64_t count) {
        const int64_t at = start + first * norm.channels;
        set.normalize({{call.In<int8_t>() + at, count, norm.channels},
                       nullptr,
                       nullptr,
                       gains.data(),
                       offsets.data(),
                       lowest,
                       call.Out<int8_t>() + at});
      };
      ForEachChunk(call.pool, norm.pixels, normalize, norm.channels);
    }
  };
}

// Otherwise a result could be NaN, which only the plain kernel reports.
bool StaysFinite(const Norm& norm) {
  const auto is_moderate = [](float x) { return std::abs(x) < 0x1p30F; };
  return norm.epsilon > 0x1p-60 && std::ranges::all_of(norm.gains, is_moderate) &&
         std::ranges::all_of(norm.offsets, is_moderate);
}

}  // namespace

Kernel FastSoftmax(const xir::Op& op, const kernels::KernelSet& set) {
  const Shares shares = Shares::Of(op);
  if (!shares.hidden.empty()) return {};
  std::vector<std::vector<int32_t>> powers;  // For each head, with that of distance 0 last.
  for (const float scale : shares.scales) {
    const PowerTable table = PowersAt(PositionOf(op.input()), scale);
    powers.emplace_back(table.rbegin(), table.rend());
  }
  // Rows of one head, unless all heads are alike.
  const int64_t alike = powers.size() > 1 ? shares.head_rows : shares.rows;
  return [&set, shares, powers, alike,
          halves = std::ldexp(2.0F, op.attr<int>("position"))](const Call& call) {
    const int64_t chunk = CeilDiv(kChunkBytes, shares.length);
    const int64_t chunks = CeilDiv(alike, chunk);
    const auto share = [&](int index, std::byte* scratch) {
      const int64_t within = index % chunks * chunk;
      const int64_t row = index / chunks * alike + within;
      set.share({call.In<int8_t>() + row * shares.length, std::min(chunk, alike - within),
                 shares.length, &powers[shares.HeadOf(row)].back(), halves,
                 reinterpret_cast<int32_t*>(scratch), call.Out<int8_t>() + row * shares.length});
    };
    call.pool.ParallelFor(static_cast<int>(shares.rows / alike * chunks),
                          shares.length * int64_t{sizeof(int32_t)} + kernels::kSlackBytes, share);
  };
}

Kernel FastNorm(const xir::Op& op, const kernels::KernelSet& set) {
  const dpu::Activation activation = ActivationOf(op);
  const Norm norm = Norm::Of(op).InSteps(PositionOf(op.input()), PositionOf(op));
  const bool relu = activation == dpu::Activation::kRelu;
  if ((!relu && activation != dpu::Activation::kNone) || !StaysFinite(norm)) return {};
  const int8_t lowest = relu ? 0 : INT8_MIN;
  return norm.is_layer_norm ? LayerNorm(norm, lowest, set) : GroupNorm(norm, lowest, set);
}

}  // namespace dpuforge::runtime
