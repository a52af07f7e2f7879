// `vpdpbusd` adds four products of uint8 and int8 to each 32-bit sum, exactly.
#include "runtime/kernels/convolution_loops.h"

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
  DPUFORGE_INLINE static Floats MultiplyAdd(Floats sums, Floats values, Floats weights) {
    return _mm512_fmadd_ps(values, weights, sums);
  }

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

template <Staging kHow>
struct Quads {
  using Sum = Isa::Ints;
  static constexpr Staging kStaging = kHow;
  static constexpr int kVectors = 4, kInterleave = 4, kStepValues = 4;
  static constexpr int kInputBytes = 1, kWeightBytes = 1;
  static constexpr bool kShortSums = false;

  static constexpr int Pixels(int vectors) { return vectors == kVectors ? 6 : 8; }
  DPUFORGE_INLINE static Raw Weights(const std::byte* from) { return Load<Raw>(from); }
  DPUFORGE_INLINE static Raw Values(const std::byte* from) {
    return _mm512_set1_epi32(Load<int32_t>(from));
  }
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

using Signed = Quads<Staging::kOffset>;

}  // namespace

constinit const KernelSet kAvx512Vnni =
    MakeSet<Isa, Signed, Quads<Staging::kCopy>, Signed, FloatProduct<Isa, 4, 6>>("avx512vnni");

}  // namespace dpuforge::kernels
