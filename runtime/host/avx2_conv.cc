// `vpmaddwd` on int16 is exact. The faster `vpmaddubsw` saturates, so it cannot match the DPU.
#ifdef __x86_64__

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "base/math.h"
#include "runtime/host/avx2.h"
#include "runtime/host/conv_layout.h"

namespace dpuforge::runtime::avx2 {
namespace {

using dpu::Activation;

constexpr int kTilePixels = 6;          // Twelve sums, two weights and two spare registers.
constexpr int kChunkBytes = 96 * 1024;  // Of input, to stay in the second-level cache.

DPUFORGE_AVX2 inline __m256i Load(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

// One block of channels of some output pixels.
struct Job {
  const ConvPhase& phase;
  const dpu::OutputStage& stage;
  const int16_t* input;
  const int16_t* weights;
  const int32_t* biases;
  int8_t* output;
  int channels;
};

// The vector twin of `dpu::OutputStage::Finish`, up to the saturation.
DPUFORGE_AVX2 inline __m256i Round(__m256i sums, __m256i biases, const dpu::OutputStage& stage) {
  const __m256i total = _mm256_add_epi32(_mm256_add_epi32(sums, sums), biases);
  const __m256i one = _mm256_set1_epi32(1);
  __m256i halves = _mm256_sra_epi32(total, _mm_cvtsi32_si128(stage.shift_cut));
  if (stage.activation == Activation::kLeakyRelu) {
    // From -1256 down the result is -128, and above it the product fits 32 bits.
    const __m256i limited =
        _mm256_max_epi32(total, _mm256_set1_epi32(-1256 * (2 << stage.shift_cut)));
    const __m256i sloped =
        _mm256_sra_epi32(_mm256_mullo_epi32(limited, _mm256_set1_epi32(dpu::kLeakyNumerator / 2)),
                         _mm_cvtsi32_si128(stage.shift_cut + dpu::kLeakyShift - 1));
    halves = _mm256_blendv_epi8(halves, sloped, _mm256_srai_epi32(total, 31));
  }
  return _mm256_srai_epi32(_mm256_add_epi32(halves, one), 1);
}

DPUFORGE_AVX2 inline void Store(const Job& job, int pixel, __m256i low, __m256i high) {
  const __m256i words = _mm256_packs_epi32(Round(low, Load(job.biases), job.stage),
                                           Round(high, Load(job.biases + 8), job.stage));
  __m128i bytes =
      _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  const Activation activation = job.stage.activation;
  if (activation == Activation::kRelu || activation == Activation::kRelu6)
    bytes = _mm_max_epi8(bytes, _mm_setzero_si128());
  if (activation == Activation::kRelu6)
    bytes = _mm_min_epi8(bytes, _mm_set1_epi8(dpu::kRelu6Ceiling));
  int8_t* out = job.output + job.phase.outputs[pixel];
  if (job.channels == kBlockChannels) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out), bytes);
  } else {
    const __m128i copy = bytes;
    std::memcpy(out, &copy, job.channels);
  }
}

// Left to itself, GCC gathers the products first and spills the sums.
DPUFORGE_AVX2 inline void MultiplyAdd(__m256i& sums, __m256i values, __m256i weights) {
  sums = _mm256_add_epi32(sums, _mm256_madd_epi16(values, weights));
  asm volatile("" : "+x"(sums));
}

template <int kPixels>
DPUFORGE_AVX2 void DenseTile(const Job& job, int first) {
  __m256i sums[kPixels][2] = {};
  const int16_t* weights = job.weights;
  for (const Run& run : job.phase.runs) {
    std::array<const int16_t*, kPixels> windows;
    for (int p = 0; p < kPixels; ++p)
      windows[p] = job.input + job.phase.windows[first + p] + run.offset;
    for (int64_t k = 0; k < run.length; k += 2, weights += 2 * kBlockChannels) {
      const __m256i low = Load(weights);
      const __m256i high = Load(weights + kBlockChannels);
#pragma GCC unroll 6
      for (int p = 0; p < kPixels; ++p) {
        int32_t pair = 0;
        std::memcpy(&pair, windows[p] + k, sizeof(pair));
        const __m256i values = _mm256_set1_epi32(pair);
        MultiplyAdd(sums[p][0], values, low);
        MultiplyAdd(sums[p][1], values, high);
      }
    }
  }
#pragma GCC unroll 6
  for (int p = 0; p < kPixels; ++p) Store(job, first + p, sums[p][0], sums[p][1]);
}

DPUFORGE_AVX2 void Dense(const Job& job, int first, int end) {
  for (; end - first >= kTilePixels; first += kTilePixels) DenseTile<kTilePixels>(job, first);
  for (; end - first >= 2; first += 2) DenseTile<2>(job, first);
  if (first < end) DenseTile<1>(job, first);
}

// Two taps are interleaved, so that one multiplication serves both.
DPUFORGE_AVX2 void Depthwise(const Job& job, int first, int end) {
  const std::vector<Run>& taps = job.phase.runs;
  for (int pixel = first; pixel < end; ++pixel) {
    const int16_t* window = job.input + job.phase.windows[pixel];
    const int16_t* weights = job.weights;
    __m256i low = _mm256_setzero_si256();
    __m256i high = low;
    for (size_t tap = 0; tap < taps.size(); tap += 2, weights += 2 * kBlockChannels) {
      const __m256i a = Load(window + taps[tap].offset);
      const __m256i b = Load(window + taps[tap + 1].offset);
      MultiplyAdd(low, _mm256_unpacklo_epi16(a, b), Load(weights));
      MultiplyAdd(high, _mm256_unpackhi_epi16(a, b), Load(weights + kBlockChannels));
    }
    Store(job, pixel, low, high);
  }
}

}  // namespace

Kernel Convolution(const xir::Op& op) {
  std::optional<ConvLayout> prepared = ConvLayout::Of(op);
  if (!prepared) return {};
  return [shared = std::make_shared<const ConvLayout>(std::move(*prepared))](const Call& call) {
    const ConvLayout& layout = *shared;
    const int16_t* input = layout.Widen(call.In<int8_t>(), call.pool);
    const int blocks = static_cast<int>(layout.blocks.size());
    const int chunk =
        RoundUp(std::clamp(kChunkBytes / 2 / layout.conv.in_channels, 96, 1024), kTilePixels);
    for (const ConvPhase& phase : layout.phases) {
      const int pixels = static_cast<int>(phase.windows.size());
      call.pool.ParallelFor(CeilDiv(pixels, chunk) * blocks, [&](int index) {
        const size_t b = index % blocks;
        const ConvBlock& block = layout.blocks[b];
        const Job job = {phase,
                         layout.stage,
                         input + block.first_input,
                         phase.weights.data() + b * phase.block_weights,
                         &layout.biases[b * kBlockChannels],
                         call.Out<int8_t>() + block.first_output,
                         block.outputs};
        const int first = index / blocks * chunk;
        (layout.conv.depthwise ? Depthwise : Dense)(job, first, std::min(first + chunk, pixels));
      });
    }
  };
}

}  // namespace dpuforge::runtime::avx2

#endif
