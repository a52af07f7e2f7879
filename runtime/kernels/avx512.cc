// `vpdpbusd` adds four products of uint8 and int8 to each 32-bit sum, exactly.
#include "runtime/kernels/winograd_loops.h"

// GCC 12 warns of the undefined values that its own intrinsics use.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop

namespace dpuforge::kernels {
namespace {

using Raw = __m512i;

struct Isa {
  using Bytes = Vector<int8_t, 64>;
  using Words = Vector<int16_t, 64>;
  using Ints = Vector<int32_t, 64>;
  using Floats = Vector<float, 64>;

  DPUFORGE_INLINE static __mmask64 First(int64_t bytes) { return (uint64_t{1} << bytes) - 1; }
  template <class V>
  DPUFORGE_INLINE static void StorePart(void* to, V vector, int64_t bytes) {
    _mm512_mask_storeu_epi8(to, First(bytes), Raw(vector));
  }
  DPUFORGE_INLINE static Bytes LoadPart(const void* from, int64_t bytes) {
    return Bytes(_mm512_maskz_loadu_epi8(First(bytes), from));
  }
  DPUFORGE_INLINE static Words Widen(const void* from) {
    return Words(_mm512_cvtepi8_epi16(Load<__m256i>(from)));
  }
  DPUFORGE_INLINE static Ints Shift(Ints sums, Ints shifts) { return sums >> shifts; }
  DPUFORGE_INLINE static Bytes Narrow(Ints a) {
    return Bytes(_mm512_castsi128_si512(_mm512_cvtsepi32_epi8(Raw(a))));
  }
  DPUFORGE_INLINE static Bytes Narrow(Ints a, Ints b) {
    return Bytes(_mm512_castsi256_si512(_mm512_cvtsepi16_epi8(_mm512_packs_epi32(Raw(a), Raw(b)))));
  }
  DPUFORGE_INLINE static Bytes Narrow(Ints a, Ints b, Ints c, Ints d) {
    return Bytes(
        _mm512_packs_epi16(_mm512_packs_epi32(Raw(a), Raw(b)), _mm512_packs_epi32(Raw(c), Raw(d))));
  }
  DPUFORGE_INLINE static void WidenToInts(const void* from, Ints (&x)[4]) {
    DPUFORGE_UNROLL
    for (int v = 0; v < 4; ++v)
      x[v] = Ints(_mm512_cvtepi8_epi32(Load<__m128i>(static_cast<const int8_t*>(from) + 16 * v)));
  }
  DPUFORGE_INLINE static Bytes NarrowInOrder(const Ints (&x)[4]) {
    const Ints order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return Bytes(_mm512_permutexvar_epi32(Raw(order), Raw(Narrow(x[0], x[1], x[2], x[3]))));
  }
  DPUFORGE_INLINE static int Largest(Bytes x) {
    const auto words = Words(x);
    const Words pairs = Max(words >> 8, Words(_mm512_slli_epi16(Raw(x), 8)) >> 8);
    return _mm512_reduce_max_epi32(
        Raw(Max(Ints(pairs) >> 16, Ints(_mm512_slli_epi32(Raw(pairs), 16)) >> 16)));
  }
  DPUFORGE_INLINE static Ints Preceding(Ints before, Ints x) {
    return Ints(_mm512_alignr_epi32(Raw(x), Raw(before), 15));
  }
  DPUFORGE_INLINE static void AddSquares(Vector<int64_t, 64> (&sums)[2], Ints x) {
    const Raw odd = _mm512_srli_epi64(Raw(x), 32);
    sums[0] += Vector<int64_t, 64>(_mm512_mul_epi32(Raw(x), Raw(x)));
    sums[1] += Vector<int64_t, 64>(_mm512_mul_epi32(odd, odd));
  }
  DPUFORGE_INLINE static Ints RoundHalves(Floats x) {
    const Raw floor = _mm512_cvt_roundps_epi32(_mm512_min_ps(x, Splat<Floats>(0x1p30F)),
                                               _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    return (Ints(floor) + 1) >> 1;
  }
  DPUFORGE_INLINE static Floats MultiplyAdd(Floats sums, Floats values, Floats weights) {
    return _mm512_fmadd_ps(values, weights, sums);
  }

  class WeightedSum {
   public:
    WeightedSum(int first, int second, int shift)
        : weights_(Raw(Splat<Words>(static_cast<int16_t>(first | second << 8)))),
          scale_(Raw(Splat<Words>(static_cast<int16_t>(1 << (15 - shift))))) {}
    DPUFORGE_INLINE Bytes operator()(Bytes x, Bytes y) const {
      return Bytes(_mm512_packs_epi16(Of(_mm512_unpacklo_epi8(Raw(x), Raw(y))),
                                      Of(_mm512_unpackhi_epi8(Raw(x), Raw(y)))));
    }

   private:
    [[nodiscard]] DPUFORGE_INLINE Raw Of(Raw pairs) const {
      return _mm512_mulhrs_epi16(_mm512_maddubs_epi16(weights_, pairs), scale_);
    }

    Raw weights_;
    Raw scale_;
  };

  // Not every processor with VNNI can permute bytes, so this picks pairs of entries.
  class Table {
   public:
    explicit Table(const int8_t* entries) {
      for (int i = 0; i < 4; ++i) parts_[i] = Load<Raw>(entries + i * sizeof(Raw));
    }
    DPUFORGE_INLINE Bytes operator()(Bytes x) const {
      const Raw odd = _mm512_slli_epi16(Pick(_mm512_srli_epi16(Raw(x), 8)), 8);
      return Bytes(_mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa, Pick(Raw(x)), odd));
    }

   private:
    // From the low byte of each word, to that byte.
    [[nodiscard]] DPUFORGE_INLINE Raw Pick(Raw x) const {
      const Raw index = _mm512_srli_epi16(x, 1);
      const Raw pairs =
          _mm512_mask_blend_epi16(_mm512_test_epi16_mask(x, _mm512_set1_epi16(0x80)),
                                  _mm512_permutex2var_epi16(parts_[0], index, parts_[1]),
                                  _mm512_permutex2var_epi16(parts_[2], index, parts_[3]));
      return _mm512_mask_srli_epi16(pairs, _mm512_test_epi16_mask(x, _mm512_set1_epi16(1)), pairs,
                                    8);
    }

    Raw parts_[4];
  };
};

struct Products {
  using Sum = Isa::Ints;
  static constexpr int kVectors = 4;
  static constexpr bool kShortSums = false;

  static constexpr int Pixels(int vectors) { return vectors == kVectors ? 6 : 8; }
  DPUFORGE_INLINE static Raw Weights(const std::byte* from) { return Load<Raw>(from); }
  DPUFORGE_INLINE static Raw Values(const std::byte* from) {
    return _mm512_set1_epi32(Load<int32_t>(from));
  }
};

struct Quads : Products {
  static constexpr Staging kStaging = Staging::kOffset;
  static constexpr int kInterleave = 4, kStepValues = 4, kInputBytes = 1, kWeightBytes = 1;

  // Around the intrinsic, GCC 12 copies every sum to another register and back.
  DPUFORGE_INLINE static void Add(Sum& sums, Raw values, Raw weights) {
    Sum result = sums;
    asm("vpdpbusd %2, %1, %0" : "+v"(result) : "v"(values), "v"(weights));
    sums = result;
  }

  // Four taps are interleaved, so that one multiplication serves them all.
  DPUFORGE_INLINE static void Step(Sum (&sums)[kVectors], const std::byte* input, const int* taps,
                                   const std::byte* weights) {
    const auto a = Load<Raw>(input + taps[0]);
    const auto b = Load<Raw>(input + taps[1]);
    const auto c = Load<Raw>(input + taps[2]);
    const auto d = Load<Raw>(input + taps[3]);
    const Raw low[] = {_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d)};
    const Raw high[] = {_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d)};
    Add(sums[0], _mm512_unpacklo_epi16(low[0], low[1]), Weights(weights));
    Add(sums[1], _mm512_unpackhi_epi16(low[0], low[1]), Weights(weights + sizeof(Raw)));
    Add(sums[2], _mm512_unpacklo_epi16(high[0], high[1]), Weights(weights + 2 * sizeof(Raw)));
    Add(sums[3], _mm512_unpackhi_epi16(high[0], high[1]), Weights(weights + 3 * sizeof(Raw)));
  }
};

struct WordPairs : Products {
  static constexpr Staging kStaging = Staging::kWiden;
  static constexpr int kInterleave = 2, kStepValues = 2, kInputBytes = 2, kWeightBytes = 2;

  DPUFORGE_INLINE static void Add(Sum& sums, Raw values, Raw weights) {
    Sum result = sums;
    asm("vpdpwssd %2, %1, %0" : "+v"(result) : "v"(values), "v"(weights));
    sums = result;
  }
};

constexpr KernelSet MakeVnniSet() noexcept {
  KernelSet set = MakeSet<Isa, Quads, Quads, Quads, FloatProduct<Isa, 4, 6>>(
      "avx512vnni", kWinograd<Isa, WordPairs>);
  // Input without negative values is uint8 already.
  set.dense_non_negative.format.staging = Staging::kCopy;
  set.dense_non_negative.format.stage = set.copy;
  return set;
}

}  // namespace

constinit const KernelSet kAvx512Vnni = MakeVnniSet();

}  // namespace dpuforge::kernels
