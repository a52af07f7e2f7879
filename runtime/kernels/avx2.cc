// `vpmaddwd` on int16 is always exact. `vpmaddubsw` does twice the work but saturates, unless the
// input is at most 127: two products then stay within 32,512. That holds after a ReLU.
#include <immintrin.h>

#include "runtime/kernels/winograd_loops.h"

namespace dpuforge::kernels {
namespace {

using Raw = __m256i;

struct Isa : PartsThroughMemory<Vector<int8_t, 32>> {
  using Bytes = Vector<int8_t, 32>;
  using Words = Vector<int16_t, 32>;
  using Ints = Vector<int32_t, 32>;
  using Floats = Vector<float, 32>;
  using HalfBytes = Vector<int8_t, 16>;

  DPUFORGE_INLINE static Words Widen(const void* from) {
    return Words(_mm256_cvtepi8_epi16(Load<__m128i>(from)));
  }
  DPUFORGE_INLINE static Ints Shift(Ints sums, Ints shifts) {
    return Ints(_mm256_srav_epi32(Raw(sums), Raw(shifts)));
  }
  DPUFORGE_INLINE static HalfBytes Narrow(Ints a) {
    const __m128i words =
        _mm_packs_epi32(_mm256_castsi256_si128(Raw(a)), _mm256_extracti128_si256(Raw(a), 1));
    return HalfBytes(_mm_packs_epi16(words, words));
  }
  DPUFORGE_INLINE static HalfBytes Narrow(Ints a, Ints b) {
    const Raw words = _mm256_packs_epi32(Raw(a), Raw(b));
    return HalfBytes(
        _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
  }
  DPUFORGE_INLINE static Floats MultiplyAdd(Floats sums, Floats values, Floats weights) {
    return _mm256_fmadd_ps(values, weights, sums);
  }

  // A shuffle gives 0 for a negative index. Each of the eight parts of a half of the table is
  // stored as its difference from the one before, and the parts up to an index's own add up to its
  // entry.
  class Table {
   public:
    explicit Table(const int8_t* entries) {
      for (int i = 0; i < 16; ++i) {
        const auto before = i % 8 == 0 ? __m128i{} : Load<__m128i>(entries + 16 * (i - 1));
        parts_[i] = _mm256_broadcastsi128_si256(Load<__m128i>(entries + 16 * i) ^ before);
      }
    }
    DPUFORGE_INLINE Bytes operator()(Bytes x) const {
      Bytes index = x & int8_t{0x7f};
      Raw low = {};
      Raw high = {};
      DPUFORGE_UNROLL
      for (int i = 0; i < 8; ++i, index -= int8_t{16}) {
        low ^= _mm256_shuffle_epi8(parts_[i], Raw(index));
        high ^= _mm256_shuffle_epi8(parts_[8 + i], Raw(index));
      }
      return Bytes(_mm256_blendv_epi8(low, high, Raw(x)));
    }

   private:
    Raw parts_[16];
  };
};

// Left to itself, GCC gathers the products first and spills the sums.
template <class V>
DPUFORGE_INLINE void Accumulate(V& sums, Raw products) {
  V result = sums + V(products);
  asm volatile("" : "+x"(result));
  sums = result;
}

struct Products {
  using Sum = Isa::Ints;
  static constexpr int kVectors = 2;

  static constexpr int Pixels(int vectors) { return vectors == kVectors ? 6 : 8; }
  DPUFORGE_INLINE static Raw Values(const std::byte* from) {
    return _mm256_set1_epi32(Load<int32_t>(from));
  }
};

struct WordPairs : Products {
  static constexpr Staging kStaging = Staging::kWiden;
  static constexpr int kInterleave = 2, kStepValues = 2, kInputBytes = 2, kWeightBytes = 1;
  static constexpr bool kShortSums = false;

  DPUFORGE_INLINE static Raw Weights(const std::byte* from) { return Raw(Isa::Widen(from)); }
  DPUFORGE_INLINE static void Add(Sum& sums, Raw values, Raw weights) {
    Accumulate(sums, _mm256_madd_epi16(values, weights));
  }
};

struct BytePairs : Products {
  using ShortSum = Isa::Words;
  static constexpr Staging kStaging = Staging::kCopy;
  static constexpr int kInterleave = 4, kStepValues = 4, kInputBytes = 1, kWeightBytes = 1;
  static constexpr bool kShortSums = true;

  DPUFORGE_INLINE static Raw Weights(const std::byte* from) { return Load<Raw>(from); }
  DPUFORGE_INLINE static ShortSum Multiply(Raw values, Raw weights) {
    return ShortSum(_mm256_maddubs_epi16(values, weights));
  }
  DPUFORGE_INLINE static void Add(ShortSum& sums, Raw values, Raw weights) {
    Accumulate(sums, _mm256_maddubs_epi16(values, weights));
  }
  // The registers hold the short sums, so the long ones stay in memory.
  DPUFORGE_INLINE static void Flush(Sum& sums, ShortSum partial) {
    sums += Sum(_mm256_madd_epi16(Raw(partial), _mm256_set1_epi16(1)));
    asm volatile("" : "+m"(sums));
  }
};

struct WideWeights : WordPairs {
  static constexpr int kWeightBytes = 2;

  DPUFORGE_INLINE static Raw Weights(const std::byte* from) { return Load<Raw>(from); }
};

// Two taps are interleaved, so that one multiplication serves both.
struct TapPairs : WideWeights {
  DPUFORGE_INLINE static void Step(Sum (&sums)[kVectors], const std::byte* input, const int* taps,
                                   const std::byte* weights) {
    const auto a = Load<Raw>(input + taps[0]);
    const auto b = Load<Raw>(input + taps[1]);
    Add(sums[0], _mm256_unpacklo_epi16(a, b), Load<Raw>(weights));
    Add(sums[1], _mm256_unpackhi_epi16(a, b), Load<Raw>(weights + sizeof(Raw)));
  }
};

}  // namespace

constinit const KernelSet kAvx2 =
    MakeSet<Isa, WordPairs, BytePairs, TapPairs, FloatProduct<Isa, 2, 6>>(
        "avx2", kWinograd<Isa, WideWeights>);

}  // namespace dpuforge::kernels
