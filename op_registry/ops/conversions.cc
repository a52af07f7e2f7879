// Operators that change how values are held.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/array.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/quantize_values.h"
#include "op_registry/ops/families.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

// Rounds to the grid by the op's `round_mode`. The DPU's own mode needs no first step.
class Rounder {
 public:
  explicit Rounder(const xir::Op& op)
      : position_(PositionOf(op)),
        count_(op.output().elements()),
        tensor_(op.input().name()),
        mode_(op.attr<std::string>("round_mode", "DPU_ROUND")) {
    if (mode_ != "DPU_ROUND" && mode_ != "STD_ROUND" && mode_ != "PY3_ROUND")
      throw Error("round_mode cannot be '{}'", mode_);
  }

  // Calls `take` with the place and the values of each piece.
  void operator()(const Call& call,
                  FunctionRef<void(int64_t, std::span<const int8_t>)> take) const {
    ForEachChunk(call.pool, count_, [&](int64_t first, int64_t count) {
      constexpr int64_t kPiece = 2048;
      std::array<float, kPiece> whole;
      std::array<int8_t, kPiece> fixed;
      for (int64_t at = first; at < first + count; at += kPiece) {
        const std::span in(call.In<float>() + at, std::min(kPiece, first + count - at));
        if (mode_ == "DPU_ROUND") {
          QuantizeValues(in, position_, fixed.data(), tensor_);
        } else {
          std::ranges::transform(
              in, whole.begin(),
              [&, round = RoundingOf(mode_ == "STD_ROUND" ? "std_round" : "half_even")](float x) {
                return round(std::ldexp(x, position_));
              });
          QuantizeValues({whole.data(), in.size()}, 0, fixed.data(), tensor_);
        }
        take(at, {fixed.data(), in.size()});
      }
    });
  }

 private:
  int position_;
  int64_t count_;
  std::string tensor_;
  std::string mode_;
};

OpDef Conversion(const char* type, const char* doc, xir::DataType from, xir::DataType to,
                 Kernel (*prepare)(const xir::Op&), Work (*work)(const xir::Op&)) {
  return {.type = type,
          .doc = doc,
          .in_xir = true,
          .infer =
              [from, to](const xir::Op& op) {
                RequireType(op, from);
                if (op.attr("bit_width", 8) != 8 || !op.attr("if_signed", true)) {
                  throw Error("only signed 8-bit quantization is supported");
                }
                return TensorType{op.input().shape(), to};
              },
          .prepare = prepare,
          .work = work};
}

Kernel FloatToFix(const xir::Op& op) {
  return [round = Rounder(op)](const Call& call) {
    round(call, [&](int64_t at, std::span<const int8_t> values) {
      std::ranges::copy(values, call.Out<int8_t>() + at);
    });
  };
}

Kernel FixToFloat(const xir::Op& op) {
  return [position = PositionOf(op), count = op.output().elements()](const Call& call) {
    ForEachChunk(call.pool, count, [&](int64_t first, int64_t size) {
      DequantizeValues(std::span(call.In<int8_t>() + first, size), position,
                       call.Out<float>() + first);
    });
  };
}

Kernel Fix(const xir::Op& op) {
  return [round = Rounder(op), position = PositionOf(op)](const Call& call) {
    round(call, [&](int64_t at, std::span<const int8_t> values) {
      DequantizeValues(values, position, call.Out<float>() + at);
    });
  };
}

Work FixWork(const xir::Op& op) {
  return Work({{Effort::kQuantize, Elements(op)}, {Effort::kDequantize, Elements(op)}});
}

// A float that no int64 can hold becomes the most negative one, as on x86. Integers wrap.
template <class To, class From>
To Convert(From x) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    return static_cast<To>(std::abs(x) < 0x1p63F ? static_cast<int64_t>(x) : INT64_MIN);
  } else {
    return static_cast<To>(x);
  }
}

template <class From, class To>
Kernel Converting(int64_t count, To (*convert)(From)) {
  return [=](const Call& call) {
    std::transform(call.In<From>(), call.In<From>() + count, call.Out<To>(), convert);
  };
}

OpDef Cast() {
  return {
      .type = "cast",
      .doc = "Each element as `data_type`. Floats are rounded towards 0, and all but 0 is true.",
      .layout = Layout::kAny,
      .infer =
          [](const xir::Op& op) {
            const xir::DataType type = xir::ParseDataType(op.attr<std::string>("data_type"));
            if (type == xir::kFixed8) throw Error("it cannot quantize");
            return TensorType{op.input().shape(), type};
          },
      .prepare =
          [](const xir::Op& op) {
            const int64_t count = op.output().elements();
            return DispatchType(op.input().data_type(), [&]<class From>(From) {
              if (op.data_type() == xir::kBool)
                return Converting<From, uint8_t>(count,
                                                 [](From x) -> uint8_t { return x != 0 ? 1 : 0; });
              return DispatchType(op.data_type(), [&]<class To>(To) {
                return Converting(count, Convert<To, From>);
              });
            });
          }};
}

}  // namespace

std::vector<OpDef> Conversions() {
  return {Cast(),
          Conversion("fix", "Rounds to the int8 grid at `fix_point`, and stays float.",
                     xir::kFloat32, xir::kFloat32, Fix, FixWork),
          Conversion("float2fix", "Quantizes to int8 at `fix_point`.", xir::kFloat32, xir::kFixed8,
                     FloatToFix, PerResult<Effort::kQuantize>),
          Conversion("fix2float", "The real values of an int8 tensor.", xir::kFixed8, xir::kFloat32,
                     FixToFloat, PerResult<Effort::kDequantize>)};
}

}  // namespace dpuforge::ops
