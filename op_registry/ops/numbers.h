// Arithmetic on the two types that kernels compute in: float32 and int64. Integers wrap, and NaN
// spreads, as in PyTorch.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/error.h"
#include "op_registry/ops/families.h"

namespace dpuforge::ops {

// Calls `body` with a value of the element type of an op that has passed `RequireNumbers`.
template <class Body>
auto DispatchNumber(const xir::Op& op, const Body& body) {
  return op.input().data_type() == xir::kFloat32 ? body(float{}) : body(int64_t{});
}

// The type in which overflow is defined.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

struct Plus {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b));
  }
};
struct Minus {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b));
  }
};
struct Times {
  template <class T>
  T operator()(T a, T b) const {
    return static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b));
  }
};
struct Larger {
  template <class T>
  T operator()(T a, T b) const {
    return b > a || std::isnan(b) ? b : a;
  }
};
struct Smaller {
  template <class T>
  T operator()(T a, T b) const {
    return b < a || std::isnan(b) ? b : a;
  }
};

}  // namespace dpuforge::ops
