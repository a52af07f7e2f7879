// `smlal` on int16 is exact. The Cortex-A53 has no `sdot`, and two products of int8 values overflow
// 16 bits at -128.
#ifdef __aarch64__

#include <arm_neon.h>

#include "runtime/kernels/winograd_loops.h"

namespace dpuforge::kernels {
namespace {

struct Isa : PartsThroughMemory<Vector<int8_t, 16>> {
  using Bytes = Vector<int8_t, 16>;
  using Words = Vector<int16_t, 16>;
  using Ints = Vector<int32_t, 16>;
  using Floats = Vector<float, 16>;

  DPUFORGE_INLINE static Words Widen(const void* from) { return vmovl_s8(Load<int8x8_t>(from)); }
  DPUFORGE_INLINE static Ints Shift(Ints sums, Ints shifts) { return vshlq_s32(sums, -shifts); }
  DPUFORGE_INLINE static Bytes Narrow(Ints a) { return Narrow(a, a); }
  DPUFORGE_INLINE static Bytes Narrow(Ints a, Ints b) { return Narrow(a, b, a, b); }
  DPUFORGE_INLINE static Bytes Narrow(Ints a, Ints b, Ints c, Ints d) {
    return vqmovn_high_s16(vqmovn_s16(vqmovn_high_s32(vqmovn_s32(a), b)),
                           vqmovn_high_s32(vqmovn_s32(c), d));
  }
  DPUFORGE_INLINE static void WidenToInts(const void* from, Ints (&x)[4]) {
    const auto bytes = Load<int8x16_t>(from);
    const Words low = vmovl_s8(vget_low_s8(bytes));
    const Words high = vmovl_high_s8(bytes);
    x[0] = vmovl_s16(vget_low_s16(low));
    x[1] = vmovl_high_s16(low);
    x[2] = vmovl_s16(vget_low_s16(high));
    x[3] = vmovl_high_s16(high);
  }
  DPUFORGE_INLINE static Bytes NarrowInOrder(const Ints (&x)[4]) {
    return Narrow(x[0], x[1], x[2], x[3]);
  }
  DPUFORGE_INLINE static int Largest(Bytes x) { return vmaxvq_s8(x); }
  DPUFORGE_INLINE static Ints Preceding(Ints before, Ints x) { return vextq_s32(before, x, 3); }
  DPUFORGE_INLINE static void AddSquares(Vector<int64_t, 16> (&sums)[2], Ints x) {
    sums[0] = vmlal_s32(sums[0], vget_low_s32(x), vget_low_s32(x));
    sums[1] = vmlal_high_s32(sums[1], x, x);
  }
  DPUFORGE_INLINE static Ints RoundHalves(Floats x) { return vrshrq_n_s32(vcvtmq_s32_f32(x), 1); }
  DPUFORGE_INLINE static Floats MultiplyAdd(Floats sums, Floats values, Floats weights) {
    return vfmaq_f32(sums, values, weights);
  }

  class WeightedSum {
   public:
    WeightedSum(int first, int second, int shift)
        : first_(vdupq_n_s8(first)), second_(vdupq_n_s8(second)), shifts_(vdupq_n_s16(-shift)) {}
    DPUFORGE_INLINE Bytes operator()(Bytes x, Bytes y) const {
      const Words low = vmlal_s8(vmull_s8(vget_low_s8(x), vget_low_s8(first_)), vget_low_s8(y),
                                 vget_low_s8(second_));
      const Words high = vmlal_high_s8(vmull_high_s8(x, first_), y, second_);
      return vqmovn_high_s16(vqmovn_s16(vrshlq_s16(low, shifts_)), vrshlq_s16(high, shifts_));
    }

   private:
    int8x16_t first_;
    int8x16_t second_;
    int16x8_t shifts_;
  };
};

struct Products {
  using Sum = Isa::Ints;
  static constexpr Staging kStaging = Staging::kWiden;
  static constexpr int kVectors = 4, kInterleave = 1, kInputBytes = 2;
  static constexpr bool kShortSums = false;
};

// Four values of a pixel are loaded together, and each multiplies a vector of weights.
struct ByLane : Products {
  static constexpr int kStepValues = 4, kWeightBytes = 1;

  static constexpr int Pixels(int vectors) { return vectors == kVectors ? 4 : 8; }
  DPUFORGE_INLINE static int16x8x2_t Weights(const std::byte* from) {
    const auto bytes = Load<int8x16_t>(from);
    return {{vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes)}};
  }
  DPUFORGE_INLINE static int16x4_t Values(const std::byte* from) { return Load<int16x4_t>(from); }
  DPUFORGE_INLINE static void Add(Sum& sums, int16x4_t values, const int16x8x2_t& weights) {
    sums = vmlal_lane_s16(sums, vget_low_s16(weights.val[0]), values, 0);
    sums = vmlal_high_lane_s16(sums, weights.val[0], values, 1);
    sums = vmlal_lane_s16(sums, vget_low_s16(weights.val[1]), values, 2);
    sums = vmlal_high_lane_s16(sums, weights.val[1], values, 3);
  }
};

struct WideWeights : ByLane {
  static constexpr int kWeightBytes = 2;

  DPUFORGE_INLINE static int16x8x2_t Weights(const std::byte* from) {
    return {{Load<int16x8_t>(from), Load<int16x8_t>(from + sizeof(int16x8_t))}};
  }
};

struct Taps : Products {
  static constexpr int kStepValues = 1, kWeightBytes = 2;

  DPUFORGE_INLINE static void Step(Sum (&sums)[kVectors], const std::byte* input, const int* taps,
                                   const std::byte* weights) {
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; v += 2) {
      const auto x = Load<int16x8_t>(input + *taps + v * sizeof(int16x4_t));
      const auto w = Load<int16x8_t>(weights + v * sizeof(int16x4_t));
      sums[v] = vmlal_s16(sums[v], vget_low_s16(x), vget_low_s16(w));
      sums[v + 1] = vmlal_high_s16(sums[v + 1], x, w);
    }
  }
};

}  // namespace

// GCC would keep a `Table` in memory, and load it for every vector. A look-up in 64 entries leaves
// the result alone where the index is past them.
template <>
void LookUp<Isa>(const int8_t* table, const int8_t* in, int8_t* out, int64_t count) {
  const int8x16x4_t first = vld1q_s8_x4(table);
  const int8x16x4_t second = vld1q_s8_x4(table + 64);
  const int8x16x4_t third = vld1q_s8_x4(table + 128);
  const int8x16x4_t fourth = vld1q_s8_x4(table + 192);
  Map<Isa>(in, in, out, count, [&](int8x16_t x, int8x16_t /*same*/) __attribute__((always_inline)) {
    const uint8x16_t index = vreinterpretq_u8_s8(x);
    int8x16_t result = vqtbl4q_s8(first, index);
    result = vqtbx4q_s8(result, second, index ^ 64);
    result = vqtbx4q_s8(result, third, index ^ 128);
    return vqtbx4q_s8(result, fourth, index ^ 192);
  });
}

constinit const KernelSet kNeon = MakeSet<Isa, ByLane, ByLane, Taps, FloatProduct<Isa, 4, 5>>(
    "neon", kWinograd<Isa, WideWeights>);

}  // namespace dpuforge::kernels

#endif
