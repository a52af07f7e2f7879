// Operators on other quantizers' integers. Each is its float operator between real values, so the
// quantizer sees ordinary layers and their scales.
#include <cmath>

#include "frontend/algebra/grids.h"
#include "frontend/algebra/products.h"
#include "frontend/algebra/statistics.h"
#include "frontend/onnx/rules.h"

namespace dpuforge::frontend::onnx {
namespace {

constexpr Typing kAsGiven = Typing::kAsGiven;

// A scale or zero point: one number, one for each index of an axis, or one for each block of them.
Value QuantizationParameter(const Node& n, const Value& parameter) {
  if (parameter.elements() == 1) return Reshape(parameter, {});
  const int64_t axis = n.Int("axis", 1);
  if (n.Int("block_size", 0) == 0) return Along(parameter, n.x(), axis);
  return Slice(RepeatEach(parameter, axis, n.Int("block_size")), axis, 0, n.x().size(axis));
}

Value ZeroPoint(const Node& n) {
  return n.OptionalInput(2) ? QuantizationParameter(n, n.Input(2)) : Scalar(n.builder, 0);
}

Results Quantize(const Node& n) {
  const int64_t code = n.Int("output_dtype", 0);
  const xir::DataType type = n.OptionalInput(2) ? n.Input(2).type()
                             : code != 0        ? ElementTypeOf(code).held_as
                                                : xir::kUint8;
  return ToLevels(n.x(), QuantizationParameter(n, n.Input(1)), ZeroPoint(n), type);
}

Results Dequantize(const Node& n) {
  return FromLevels(n.x(), QuantizationParameter(n, n.Input(1)), ZeroPoint(n));
}

// The levels, their step and their zero point.
Values DynamicLevels(const Value& x) {
  Builder& builder = x.builder();
  const auto end = [&](std::string_view type) { return Reshape(Reduce(type, x, {}, false), {}); };
  const Value low = Clamp(end("reduction_min"), -INFINITY, 0);
  const Value range = Clamp(end("reduction_max"), 0, INFINITY) - low;
  const Value step = Where(range, range / 255, Scalar(builder, 1));
  const Value zero = ToLevels(-low, step, Scalar(builder, 0), xir::kUint8);
  return {ToLevels(x, step, zero, xir::kUint8), step, zero};
}

// Input `index` as a scale or zero point of `levels`. A list lies along `axis`.
Value Parameter(const Node& n, size_t index, const Value& levels, int axis) {
  const OptionalValue given = n.OptionalInput(index);
  if (!given) return Scalar(n.builder, 0);
  if (given->elements() == 1) return Reshape(*given, {});
  return given->rank() == 1 ? Along(*given, levels, axis) : *given;
}

// Of the levels, scale and zero point that are the inputs from `first` on.
Value Real(const Node& n, size_t first, int axis = 0) {
  const Value levels = n.Input(first);
  (void)n.Input(first + 1);
  return FromLevels(levels, Parameter(n, first + 1, levels, axis),
                    Parameter(n, first + 2, levels, axis));
}

// On the grid of the scale and zero point from `first` on.
Value Rounded(const Node& n, const Value& x, size_t first, xir::DataType usual_type) {
  (void)n.Input(first);
  const OptionalValue zero = n.OptionalInput(first + 1);
  return ToLevels(x, Parameter(n, first, x, -2), Parameter(n, first + 1, x, -2),
                  zero ? zero->type() : usual_type);
}

// An int32 bias has the product of the scales of the inputs 1 and 4.
OptionalValue RealBias(const Node& n, size_t index) {
  const OptionalValue bias = n.OptionalInput(index);
  if (!bias) return std::nullopt;
  return ToFloat(*bias) * (Reshape(n.Input(1), {-1}) * Reshape(n.Input(4), {-1}));
}

// ONNX Runtime's forms may have the channels last.
Value Layer(const Node& n, std::string_view type, std::vector<OptionalValue> inputs) {
  if (!n.Flag("channels_last")) return ImportAs(type, n, std::move(inputs));
  inputs[0] = MoveAxis(inputs[0].value_or(n.x()), -1, 1);
  return MoveAxis(ImportAs(type, n, std::move(inputs)), 1, -1);
}

Rule OfOne(std::string_view names, std::string_view type) {
  return {names,
          [type](const Node& n) {
            Node plain = n;
            if (type == "Softmax") plain.opset = CheckedCount(n.Int("opset", 13));
            return Rounded(n, Layer(plain, type, {Real(n, 0)}), 3, n.x().type());
          },
          kAsGiven};
}

Rule OfTwo(std::string_view names, std::string_view type) {
  return {names,
          [type](const Node& n) {
            return Rounded(n, ImportAs(type, n, {Real(n, 0, -2), Real(n, 3, -1)}), 6, n.x().type());
          },
          kAsGiven};
}

Results Convolution(const Node& n) {
  return Rounded(n, Layer(n, "Conv", {Real(n, 0), Real(n, 3), RealBias(n, 8)}), 6, n.x().type());
}

Results Gemm(const Node& n) {
  const OptionalValue bias = RealBias(n, 6);
  const Value result = ImportAs("Gemm", n,
                                {Real(n, 0), Real(n, 3, n.Flag("transB") ? 0 : 1),
                                 bias ? OptionalValue(*bias * n.Real("alpha", 1)) : bias});
  return n.OptionalInput(7) ? Rounded(n, result, 7, n.x().type()) : result;
}

Results Concatenation(const Node& n) {
  Values pieces;
  for (size_t first = 2; first < n.inputs.size(); first += 3) pieces.push_back(Real(n, first));
  return Rounded(n, Concat(pieces, n.Int("axis")), 0, n.Input(2).type());
}

Results Choice(const Node& n) {
  return Rounded(n, Where(n.x(), Real(n, 1), Real(n, 4)), 7, n.Input(1).type());
}

// The sums of products of levels. What multiplies them by their scales finds the float layer.
Results IntegerSums(const Node& n, std::string_view type, int weight_axis) {
  const bool convolves = type == "Conv";
  const auto centred = [&](size_t index, int axis) {
    const Value levels = n.Input(index);
    const Value zero = Parameter(n, index + 2, levels, axis);
    return convolves ? ToFloat(levels) - zero : Widen(levels) - Cast(zero, xir::kInt64);
  };
  const Value weights = centred(1, weight_axis);
  const Value sums = Cast(ImportAs(type, n, {centred(0, -2), weights}), xir::kInt32);
  const std::optional<Reals> reals = RealsOf(n.x());
  const Value zero = ToFloat(Parameter(n, 2, n.x(), -2));
  if (!reals || zero.elements() != 1) return sums;
  const auto source = [](const Value& x) {
    return x.op().type() == "cast" ? &x.op().input() : &x.op();
  };
  if (source(zero) == source(reals->zero) ||
      (AsNumber(zero) && AsNumber(zero) == AsNumber(reals->zero)))
    NoteSums(sums, ImportAs(type, n, {reals->values, ToFloat(weights)}), reals->step);
  return sums;
}

Value PlusBias(const Value& x, const OptionalValue& bias) { return bias ? x + *bias : x; }

Value RealWeights(const Node& n, size_t index, size_t step, size_t zero) {
  const Value levels = n.Input(index);
  return FromLevels(levels, Parameter(n, step, levels, -1), Parameter(n, zero, levels, -1));
}

Results DynamicProduct(const Node& n) {
  const Values levels = DynamicLevels(n.x());
  return PlusBias(Matmul(FromLevels(levels[0], levels[1], levels[2]), RealWeights(n, 1, 2, 3)),
                  n.OptionalInput(4));
}

Results ProductToFloat(const Node& n) {
  return PlusBias(Matmul(RealWeights(n, 0, 2, 4), RealWeights(n, 1, 3, 5)), n.OptionalInput(6));
}

}  // namespace

std::vector<Rule> QuantizedRules() {
  return {
      {"QuantizeLinear com.microsoft::QuantizeLinear com.vai.quantize::VitisQuantizeLinear "
       "com.amd.quark::VitisQuantizeLinear com.amd.quark::ExtendedQuantizeLinear",
       Quantize, kAsGiven},
      {"DequantizeLinear com.microsoft::DequantizeLinear com.vai.quantize::VitisDequantizeLinear "
       "com.amd.quark::VitisDequantizeLinear com.amd.quark::ExtendedDequantizeLinear",
       Dequantize, kAsGiven},
      {"DynamicQuantizeLinear", [](const Node& n) { return DynamicLevels(n.x()); }, kAsGiven},
      {"QLinearConv com.microsoft::QLinearConv", Convolution, kAsGiven},
      OfTwo("QLinearMatMul", "MatMul"),
      OfTwo("com.microsoft::QLinearAdd", "Add"),
      OfTwo("com.microsoft::QLinearMul", "Mul"),
      OfOne("com.microsoft::QLinearSigmoid", "Sigmoid"),
      OfOne("com.microsoft::QLinearLeakyRelu", "LeakyRelu"),
      OfOne("com.microsoft::QLinearSoftmax", "Softmax"),
      OfOne("com.microsoft::QLinearAveragePool", "AveragePool"),
      OfOne("com.microsoft::QLinearGlobalAveragePool", "GlobalAveragePool"),
      OfOne("com.microsoft::QLinearReduceMean", "ReduceMean"),
      {"com.microsoft::QLinearConcat", Concatenation, kAsGiven},
      {"com.microsoft::QLinearWhere", Choice, kAsGiven},
      {"com.microsoft::QGemm", Gemm, kAsGiven},
      {"ConvInteger", [](const Node& n) { return IntegerSums(n, "Conv", 0); }, kAsGiven},
      {"MatMulInteger", [](const Node& n) { return IntegerSums(n, "MatMul", -1); }, kAsGiven},
      {"com.microsoft::DynamicQuantizeMatMul", DynamicProduct},
      {"com.microsoft::MatMulIntegerToFloat", ProductToFloat, kAsGiven},
  };
}

}  // namespace dpuforge::frontend::onnx
