// Functions of two elements, with broadcasting.
#include <algorithm>
#include <functional>

#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/numbers.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

constexpr bool kInXir = true;

// The usual steps have loops of their own, which the compiler can vectorise.
template <class T, class Out, class Function>
void Combine(const T* a, int64_t a_step, const T* b, int64_t b_step, Out* __restrict out,
             int64_t count, Function function) {
  if constexpr (std::is_same_v<T, float> && std::is_empty_v<Function>) {
    if (a_step == 1 && b_step == 1) return void(std::transform(a, a + count, b, out, function));
    if (a_step == 1 && b_step == 0)
      return void(std::transform(a, a + count, out, [&, y = *b](T x) { return function(x, y); }));
  }
  for (int64_t i = 0; i < count; ++i) out[i] = function(a[i * a_step], b[i * b_step]);
}

template <class T, class Function>
Kernel Pairwise(const xir::Op& op, Function function) {
  using Out = std::invoke_result_t<Function, T, T>;
  const Walk walk(op.shape(), {BroadcastStrides(op.input(0).shape(), op.shape()),
                               BroadcastStrides(op.input(1).shape(), op.shape())});
  return [=](const Call& call) {
    const Walk::Offsets steps = walk.run_steps();
    const Walk::Offsets across = walk.plane_steps();
    const int64_t length = walk.run_length();
    const bool one_run = walk.plane_runs() == 1;  // Then that is what the threads share.
    walk.ForEachPlane([&](int64_t position, const Walk::Offsets& at) {
      ForEachChunk(
          call.pool, one_run ? length : walk.plane_runs(),
          [&](int64_t first, int64_t count) {
            const int64_t start = one_run ? first : 0;
            for (int64_t run = first - start; run < (one_run ? 1 : first + count); ++run) {
              Combine(call.In<T>(0) + at[0] + run * across[0] + start * steps[0], steps[0],
                      call.In<T>(1) + at[1] + run * across[1] + start * steps[1], steps[1],
                      call.Out<Out>() + position + run * length + start, one_run ? count : length,
                      function);
            }
          },
          one_run ? 1 : length);
    });
  };
}

// Each run of a broadcast starts the loop again.
template <Effort kEffort>
Work PairwiseWork(const xir::Op& op) {
  const Walk walk(op.shape(), {BroadcastStrides(op.input(0).shape(), op.shape()),
                               BroadcastStrides(op.input(1).shape(), op.shape())});
  const bool vectors = op.input().data_type() == xir::kFloat32 && walk.run_steps()[0] == 1;
  return Work(
      {{kEffort != Effort::kVectorStep || vectors ? kEffort : Effort::kScalarStep, Elements(op)},
       {Effort::kScalarStep, 2 * Elements(op) / static_cast<double>(walk.run_length())}});
}

// `result` is the type of the result, or null if that is the operands' type.
OpDef Define(const char* type, const char* doc, bool in_xir, const xir::DataType* operands,
             const xir::DataType* result, std::function<Kernel(const xir::Op&)> prepare,
             Work (*work)(const xir::Op&)) {
  return {.type = type,
          .doc = doc,
          .args = {{.min = 2, .max = 2}},
          .layout = Layout::kAny,
          .in_xir = in_xir,
          .infer =
              [=](const xir::Op& op) {
                operands != nullptr ? RequireType(op, *operands) : RequireNumbers(op);
                return TensorType{BroadcastInputs(op),
                                  result != nullptr ? *result : op.input().data_type()};
              },
          .prepare = std::move(prepare),
          .work = work};
}

template <Effort kEffort = Effort::kVectorStep, class Function>
OpDef OnNumbers(const char* type, const char* doc, bool in_xir, Function function) {
  constexpr bool kCompares = std::is_same_v<std::invoke_result_t<Function, float, float>, bool>;
  return Define(
      type, doc, in_xir, nullptr, kCompares ? &xir::kBool : nullptr,
      [=](const xir::Op& op) {
        return DispatchNumber(op, [&]<class T>(T) { return Pairwise<T>(op, function); });
      },
      PairwiseWork<kEffort>);
}

template <Effort kEffort = Effort::kLibraryCall>
OpDef OnFloats(const char* type, const char* doc, float (*function)(float, float)) {
  return Define(
      type, doc, !kInXir, &xir::kFloat32, nullptr,
      [=](const xir::Op& op) { return Pairwise<float>(op, function); }, PairwiseWork<kEffort>);
}

OpDef OnIntegers(const char* type, const char* doc, int64_t (*function)(int64_t, int64_t)) {
  return Define(
      type, doc, !kInXir, &xir::kInt64, nullptr,
      [=](const xir::Op& op) { return Pairwise<int64_t>(op, function); },
      PairwiseWork<Effort::kScalarStep>);
}

struct Quotient {
  float operator()(float a, float b) const { return a / b; }
  int64_t operator()(int64_t a, int64_t b) const {
    if (b == 0) throw Error("an integer is divided by zero; check the input data");
    return b == -1 ? Minus()(int64_t{0}, a) : a / b;
  }
};

struct Remainder {
  float operator()(float a, float b) const { return std::fmod(a, b); }
  int64_t operator()(int64_t a, int64_t b) const {
    return Minus()(a, Times()(Quotient()(a, b), b));
  }
};

template <class T>
bool RoundsPastFloor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0);
}

struct Modulo {
  template <class T>
  T operator()(T a, T b) const {
    const T remainder = Remainder()(a, b);
    return RoundsPastFloor(remainder, b) ? remainder + b : remainder;
  }
};

// floor(a / b) would be wrong where the quotient rounds up to a whole number.
struct FloorQuotient {
  template <class T>
  T operator()(T a, T b) const {
    if (b == 0) return Quotient()(a, b);
    const T remainder = Remainder()(a, b);
    const T whole = Quotient()(a - remainder, b) - (RoundsPastFloor(remainder, b) ? 1 : 0);
    if constexpr (std::is_integral_v<T>) {
      return whole;
    } else {
      return std::round(whole);
    }
  }
};

struct Power {
  float operator()(float a, float b) const { return std::pow(a, b); }
  int64_t operator()(int64_t a, int64_t b) const {
    if (b < 0 && a != 1 && a != -1) return 0;
    int64_t result = 1;
    for (auto bits = static_cast<uint64_t>(b); bits != 0; bits >>= 1, a = Times()(a, a)) {
      if ((bits & 1) != 0) result = Times()(result, a);
    }
    return result;
  }
};

int64_t ShiftLeft(int64_t a, int64_t b) { return b < 0 || b > 63 ? 0 : a << b; }
int64_t ShiftRight(int64_t a, int64_t b) { return a >> (b < 0 || b > 63 ? 63 : b); }

}  // namespace

std::vector<OpDef> Binary() {
  return {
      OnNumbers("add", "a + b.", kInXir, Plus()),
      OnNumbers("sub", "a - b.", kInXir, Minus()),
      OnNumbers("mul", "a * b.", kInXir, Times()),
      OnNumbers<Effort::kScalarStep>("div", "a / b; for integers rounded towards 0.", kInXir,
                                     Quotient()),
      OnNumbers("max", "The larger of a and b.", kInXir, Larger()),
      OnNumbers("min", "The smaller of a and b.", kInXir, Smaller()),
      OnNumbers<Effort::kLibraryCall>("floor-div", "a / b rounded down.", !kInXir, FloorQuotient()),
      OnNumbers<Effort::kLibraryCall>("fmod", "The remainder with the sign of a.", !kInXir,
                                      Remainder()),
      OnNumbers<Effort::kLibraryCall>("remainder", "The remainder with the sign of b.", !kInXir,
                                      Modulo()),
      OnNumbers<Effort::kLibraryCall>("pow", "a to the power b.", !kInXir, Power()),
      OnNumbers("equal", "Whether a = b.", !kInXir, std::equal_to<>()),
      OnNumbers("not-equal", "Whether a differs from b.", !kInXir, std::not_equal_to<>()),
      OnNumbers("less", "Whether a is below b.", !kInXir, std::less<>()),
      OnNumbers("less-equal", "Whether a is at most b.", !kInXir, std::less_equal<>()),
      OnFloats("atan2", "The angle of the point (b, a).", atan2f),
      OnFloats("hypot", "The length of the vector (a, b).", hypotf),
      OnFloats<Effort::kScalarStep>("copysign", "a with the sign of b.", copysignf),
      OnFloats<Effort::kScalarStep>("parametric-relu", "a, or a * b where a is below 0.",
                                    [](float a, float b) { return a < 0 ? a * b : a; }),
      OnIntegers("bit-and", "The bits that both have.", [](int64_t a, int64_t b) { return a & b; }),
      OnIntegers("bit-or", "The bits that either has.", [](int64_t a, int64_t b) { return a | b; }),
      OnIntegers("bit-xor", "The bits that one has.", [](int64_t a, int64_t b) { return a ^ b; }),
      OnIntegers("shift-left", "a shifted left by b bits.", ShiftLeft),
      OnIntegers("shift-right", "a shifted right by b bits, keeping its sign.", ShiftRight),
  };
}

}  // namespace dpuforge::ops
