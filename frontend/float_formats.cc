#include "frontend/float_formats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace dpuforge::frontend {
namespace {

float FromHalf(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1F;
  const int fraction = bits & 0x3FF;
  float magnitude = std::ldexp(static_cast<float>(exponent == 0 ? 2 * fraction : fraction + 0x400),
                               exponent - 25);
  if (exponent == 0x1F) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

template <class Stored, class Convert>
std::string ToFloats(const std::string& bytes, Convert convert) {
  const size_t count = bytes.size() / sizeof(Stored);
  std::string floats(count * sizeof(float), '\0');
  const auto* stored = reinterpret_cast<const Stored*>(bytes.data());
  std::transform(stored, stored + count, reinterpret_cast<float*>(floats.data()), convert);
  return floats;
}

}  // namespace

std::string FloatsAsFloat32(std::string bytes, std::string_view type) {
  if (type == "float64")
    return ToFloats<double>(bytes, [](double x) { return static_cast<float>(x); });
  if (type == "float16") return ToFloats<uint16_t>(bytes, FromHalf);
  if (type == "bfloat16")
    return ToFloats<uint16_t>(bytes,
                              [](uint16_t x) { return std::bit_cast<float>(uint32_t{x} << 16); });
  return bytes;
}

}  // namespace dpuforge::frontend
