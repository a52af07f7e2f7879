// QONNX, which Brevitas, FINN and hls4ml write: roundings to any number of bits that stay float.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "frontend/algebra/grids.h"
#include "frontend/onnx/rules.h"

namespace dpuforge::frontend::onnx {
namespace {

double Bits(const Node& n, size_t input) {
  const double bits = AsNumber(n.Input(input)).value_or(0);
  if (std::isnan(bits) || bits < 1 || bits > 32)
    throw Unsupported("its bit width is not one number from 1 to 32");
  return bits;
}

std::pair<double, double> LevelEnds(const Node& n, double bits) {
  const double narrowing = n.Flag("narrow") ? 1 : 0;
  if (!n.Flag("signed", true)) return {0, std::exp2(bits) - 1 - narrowing};
  return {narrowing - std::exp2(bits - 1), std::exp2(bits - 1) - 1};
}

std::string ModeOf(const Node& n, const std::string& usual) {
  const std::string mode = ToUpper(n.Text("rounding_mode", usual));
  return mode == "HALF_EVEN" ? "ROUND" : mode;
}

Value RoundBy(const std::string& mode, const Value& x) {
  if (mode == "ROUND" || mode == "FLOOR" || mode == "CEIL") return Function(ToLower(mode), x);
  // The others treat both signs alike.
  const xir::Map<std::pair<std::string_view, double>> modes = {{"UP", {"ceil", 0}},
                                                               {"DOWN", {"floor", 0}},
                                                               {"HALF_UP", {"floor", 0.5}},
                                                               {"HALF_DOWN", {"ceil", -0.5}}};
  const auto [type, offset] = modes.at(mode);
  return Sign(x) * Function(type, Abs(x) + offset);
}

// -1 or 1.
Value Bipolar(const Value& x) {
  Builder& builder = x.builder();
  return Where(x < Scalar(builder, 0), Scalar(builder, -1), Scalar(builder, 1));
}

Results Quantize(const Node& n) {
  const Value step = n.Input(1);
  const Value zero = ToFloat(n.Input(2));
  const double bits = Bits(n, 3);
  if (bits == 1 && n.Flag("signed", true)) return (Bipolar(n.x() / step + zero) - zero) * step;
  const auto [low, high] = LevelEnds(n, bits);
  const std::string mode = ModeOf(n, "ROUND");
  // QONNX adds the zero point before it rounds, which only ties and fractions can show.
  const bool is_usual =
      mode == "ROUND" && zero.is_constant() &&
      std::ranges::all_of(NumbersOf(zero), [](double x) { return x == std::round(x); });
  if (is_usual && !n.x().is_constant()) return FakeQuantize(n.x(), step, zero, low, high);
  return (RoundBy(mode, Clamp(n.x() / step + zero, low, high)) - zero) * step;
}

// It drops low bits. The later version has a scale for the result, and saturates.
Results Truncate(const Node& n) {
  const Value step = n.Input(1);
  const Value zero = n.Input(2);
  const Value levels = Function("round", n.x() / step + zero);
  const std::string mode = ModeOf(n, "FLOOR");
  if (!n.OptionalInput(5))
    return (RoundBy(mode, levels / std::exp2(Bits(n, 3) - Bits(n, 4))) - zero) * step;
  const Value factor =
      Pow(Scalar(n.builder, 2), Function("round", Function("log2", n.Input(4) / step)));
  const auto [low, high] = LevelEnds(n, Bits(n, 5));
  return (RoundBy(mode, Clamp(levels / factor, low, high)) - zero / factor) * n.Input(4);
}

}  // namespace

std::vector<Rule> QonnxRules() {
  return {
      {"qonnx::Quant qonnx::IntQuant", Quantize},
      {"qonnx::BipolarQuant", [](const Node& n) { return Bipolar(n.x()) * n.Input(1); }},
      {"qonnx::Trunc", Truncate},
  };
}

}  // namespace dpuforge::frontend::onnx
