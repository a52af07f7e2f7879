// The units in which a CPU's work is counted. Each is one pass of an inner loop over one item that
// is in the cache. runtime/self_test/probes.cc has the loop by which each is timed.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace dpuforge {

enum class Effort : uint8_t {
  kInt8Product,   // A multiplication and addition of a dense int8 kernel,
  kInt8Tap,       // of a depthwise one,
  kFloatProduct,  // and of a float matrix product.
  kInt8Step,      // Two int8 values are added or multiplied in 16 bits, rounded and saturated.
  kByteStep,      // A byte is copied, compared or summed, in vectors.
  kVectorStep,    // One or two operations on a value of 32 bits, in vectors. A double counts twice.
  kScalarStep,    // The same without vectors: a load, an operation or two, and a store.
  kLookUp,        // From int8 to int8 by a table, in vectors.
  kWideLookUp,    // From int8 to a wider value, one at a time.
  kExponential,   // Our own, in vectors.
  kLibraryCall,   // Such as `erf` or `tanh`.
  kQuantize,      // From float to int8,
  kDequantize,    // and back.
  kStridedMove,   // One element of a transpose.
  // The rest are for one value of a picture, in the loops of vision/rows.h.
  kMeanOfFour,
  kBlendAcross,
  kBlendDown,
  kFilterAcross,  // These two are for one tap.
  kFilterDown,
  kLevel,
};

// As a board.json has them.
inline constexpr auto kEffortNames = std::to_array<std::string_view>(
    {"int8_product", "int8_tap",    "float_product", "int8_step",    "byte_step",
     "vector_step",  "scalar_step", "look_up",       "wide_look_up", "exponential",
     "library_call", "quantize",    "dequantize",    "strided_move", "mean_of_four",
     "blend_across", "blend_down",  "filter_across", "filter_down",  "level"});

// A number for each effort.
using Efforts = std::array<double, kEffortNames.size()>;

// Such as `Work({{Effort::kLookUp, n}, {Effort::kVectorStep, 2 * n}})`.
struct Work {
  Work() = default;
  explicit Work(std::initializer_list<std::pair<Effort, double>> efforts) {
    for (const auto& [effort, count] : efforts) Add(effort, count);
  }
  Work(Effort effort, double count) { Add(effort, count); }

  void Add(Effort effort, double count) { counts[static_cast<size_t>(effort)] += count; }
  void Add(const Work& other, double times = 1) {
    for (size_t i = 0; i < counts.size(); ++i) counts[i] += times * other.counts[i];
    bytes += times * other.bytes;
  }

  Efforts counts = {};
  double bytes = 0;  // That are read from memory or written to it.
};

}  // namespace dpuforge
