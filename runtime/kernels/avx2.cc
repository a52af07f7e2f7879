// `vpmaddwd` on int16 is always exact. `vpmaddubsw` does twice the work but saturates, unless the
// input is at most 127, as after a ReLU, or the two weights are small. See short_sums.h.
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
  DPUFORGE_INLINE static void WidenToInts(const void* from, Ints (&x)[4]) {
    DPUFORGE_UNROLL
    for (int v = 0; v < 4; ++v)
      x[v] = Ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(static_cast<const int8_t*>(from) + 8 * v)));
  }
  DPUFORGE_INLINE static Bytes NarrowInOrder(const Ints (&x)[4]) {
    const Raw bytes = _mm256_packs_epi16(_mm256_packs_epi32(Raw(x[0]), Raw(x[1])),
                                         _mm256_packs_epi32(Raw(x[2]), Raw(x[3])));
    return Bytes(_mm256_permutevar8x32_epi32(bytes, Raw(Ints{0, 4, 1, 5, 2, 6, 3, 7})));
  }
  // Only unsigned words have an instruction for this, and it finds the least.
  DPUFORGE_INLINE static int Largest(Bytes x) {
    const __m128i flipped =
        _mm_max_epi8(_mm256_castsi256_si128(Raw(x)), _mm256_extracti128_si256(Raw(x), 1)) ^
        _mm_set1_epi8(INT8_MAX);
    const __m128i least = _mm_minpos_epu16(_mm_min_epu8(flipped, _mm_srli_epi16(flipped, 8)));
    return INT8_MAX - _mm_extract_epi16(least, 0);
  }
  DPUFORGE_INLINE static Ints Preceding(Ints before, Ints x) {
    return Ints(
        _mm256_alignr_epi8(Raw(x), _mm256_permute2x128_si256(Raw(before), Raw(x), 0x21), 12));
  }
  DPUFORGE_INLINE static void AddSquares(Vector<int64_t, 32> (&sums)[2], Ints x) {
    const Raw odd = _mm256_srli_epi64(Raw(x), 32);
    sums[0] += Vector<int64_t, 32>(_mm256_mul_epi32(Raw(x), Raw(x)));
    sums[1] += Vector<int64_t, 32>(_mm256_mul_epi32(odd, odd));
  }
  DPUFORGE_INLINE static Ints RoundHalves(Floats x) {
    const Floats floor = _mm256_floor_ps(_mm256_min_ps(x, Splat<Floats>(0x1p30F)));
    return (Ints(_mm256_cvttps_epi32(floor)) + 1) >> 1;
  }
  DPUFORGE_INLINE static Floats MultiplyAdd(Floats sums, Floats values, Floats weights) {
    return _mm256_fmadd_ps(values, weights, sums);
  }

  class WeightedSum {
   public:
    WeightedSum(int first, int second, int shift)
        : weights_(Raw(Splat<Words>(static_cast<int16_t>(first | second << 8)))),
          scale_(Raw(Splat<Words>(static_cast<int16_t>(1 << (15 - shift))))) {}
    DPUFORGE_INLINE Bytes operator()(Bytes x, Bytes y) const {
      return Bytes(_mm256_packs_epi16(Of(_mm256_unpacklo_epi8(Raw(x), Raw(y))),
                                      Of(_mm256_unpackhi_epi8(Raw(x), Raw(y)))));
    }

   private:
    [[nodiscard]] DPUFORGE_INLINE Raw Of(Raw pairs) const {
      return _mm256_mulhrs_epi16(_mm256_maddubs_epi16(weights_, pairs), scale_);
    }

    Raw weights_;
    Raw scale_;
  };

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

// Left to itself, GCC gathers the products first, spills the sums, and loads operands twice.
template <class V>
DPUFORGE_INLINE V Pinned(V vector) {
  asm volatile("" : "+x"(vector));
  return vector;
}

// In place, which saves a copy of each sum in a loop.
template <class V>
DPUFORGE_INLINE void Accumulate(V& sums, Raw products) {
  V result = sums;
  if constexpr (sizeof(sums[0]) == sizeof(int16_t)) {  // NOLINT(bugprone-branch-clone)
    asm volatile("vpaddw %1, %0, %0" : "+x"(result) : "x"(products));
  } else {
    asm volatile("vpaddd %1, %0, %0" : "+x"(result) : "x"(products));
  }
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
  using ShortSum = Vector<uint16_t, 32>;  // It may wrap around.
  static constexpr Staging kStaging = Staging::kCopy;
  static constexpr int kInterleave = 4, kStepValues = 4, kInputBytes = 1, kWeightBytes = 1;
  static constexpr bool kShortSums = true;

  DPUFORGE_INLINE static Raw Weights(const std::byte* from) { return Load<Raw>(from); }
  DPUFORGE_INLINE static ShortSum Multiply(Raw values, Raw weights) {
    return Pinned(ShortSum(_mm256_maddubs_epi16(values, weights)));
  }
  DPUFORGE_INLINE static void Add(ShortSum& sums, Raw values, Raw weights) {
    Accumulate(sums, _mm256_maddubs_epi16(values, weights));
  }
  DPUFORGE_INLINE static Sum Lengthen(ShortSum partial) {
    return Sum(_mm256_madd_epi16(Raw(Pinned(partial)), _mm256_set1_epi16(1)));
  }
};

struct RaisedBytePairs : BytePairs {
  static constexpr Staging kStaging = Staging::kOffset;

  DPUFORGE_INLINE static void AddStart(ShortSum& sums, ShortSum start) {
    Accumulate(sums, Raw(start));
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
    const auto a = Pinned(Load<Raw>(input + taps[0]));
    const auto b = Pinned(Load<Raw>(input + taps[1]));
    sums[0] =
        Pinned(sums[0] + Sum(_mm256_madd_epi16(_mm256_unpacklo_epi16(a, b), Weights(weights))));
    sums[1] = Pinned(sums[1] + Sum(_mm256_madd_epi16(_mm256_unpackhi_epi16(a, b),
                                                     Weights(weights + sizeof(Raw)))));
  }
};

constexpr KernelSet MakeAvx2Set() noexcept {
  KernelSet set = MakeSet<Isa, WordPairs, BytePairs, TapPairs, FloatProduct<Isa, 2, 6>>(
      "avx2", kWinograd<Isa, WideWeights>);
  set.dense_centred = {kFormat<Isa, RaisedBytePairs>, Dense<Isa, RaisedBytePairs>};
  return set;
}

}  // namespace

constinit const KernelSet kAvx2 = MakeAvx2Set();

}  // namespace dpuforge::kernels
