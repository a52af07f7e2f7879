// Decides which parts of a float graph become int8.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "op_registry/int8/int8_registry.h"

namespace dpuforge::quantizer {

// On a final concat that is to be int8 all the same.
inline constexpr std::string_view kJoinsOutputsAttr = "joins_outputs";

// A tensor that is rounded to int8.
struct Point {
  std::string key;  // Its name in quant_info.json.
  xir::Op* tensor;
  std::optional<size_t> layer = std::nullopt;  // Whose result it is.
  bool leaves = false;                         // A float op reads it, or it is an output.
  bool is_last = false;                        // No layer follows it.
  bool feeds_curve = false;

  [[nodiscard]] bool crosses() const { return !layer || leaves; }  // Between CPU and DPU.
  // Gains on it cost the CPU a product. A constant takes them in advance.
  [[nodiscard]] bool is_exchanged() const { return crosses() && !IsConstant(*tensor); }
  [[nodiscard]] int channels() const { return tensor->shape().back(); }
};

struct Int8Layer {
  FusedLayer ops;
  std::vector<size_t> inputs;     // Points, one for each operand that is not a parameter.
  std::vector<Point> parameters;  // Weights, then the bias.
  size_t output;

  [[nodiscard]] const xir::Op& head() const { return *ops.head; }
  [[nodiscard]] bool copies() const { return ops.form().range == RangeRule::kCopies; }
  [[nodiscard]] const Curve* curve() const { return CurveOf(head()); }
  [[nodiscard]] bool joins() const { return ops.form().range == RangeRule::kJoins; }
};

// Only what touches the DPU is quantized: convolutions and dense layers, what leads up to them in a
// form that the DPU has, and what can follow them without a loss. All else stays float.
struct Int8Plan {
  std::vector<Point> points;      // The layers' results, and the float tensors that they read.
  std::vector<Int8Layer> layers;  // Producers first.
  std::unordered_map<const xir::Op*, std::string> float_reasons;  // Where a form is not used.
};

// With `kRewritable`, arithmetic that `Prepare` can rewrite counts as having an int8 form.
enum class Forms : uint8_t { kPresent, kRewritable };
[[nodiscard]] Int8Plan MakePlan(xir::Graph& graph, Forms forms = Forms::kPresent);

}  // namespace dpuforge::quantizer
