// The operators that other quantizers leave in a model.
#include "frontend/aten/rules.h"

#include "frontend/algebra/grids.h"

namespace dpuforge::frontend::aten {
namespace {

// Those of the `quantized_decomposed` operators for channels have plural names.
Value Parameter(const Node& n, const std::string& name) {
  const OptionalValue given = n.OptionalTensor(n.Has(name) ? name : name + "s");
  if (!given) return Scalar(n.builder(), 0);
  return n.Has("axis") ? Along(*given, n.self(), n.Int("axis")) : Reshape(*given, {});
}

}  // namespace

std::vector<Rule> GridRules() {
  return {
      {"fake_quantize_per_tensor_affine fake_quantize_per_tensor_affine.tensor_qparams "
       "fake_quantize_per_tensor_affine_cachemask "
       "fake_quantize_per_channel_affine fake_quantize_per_channel_affine_cachemask",
       [](const Node& n) {
         return FakeQuantize(n.self(), Parameter(n, "scale"), Parameter(n, "zero_point"),
                             n.Real("quant_min"), n.Real("quant_max"));
       }},
      {"quantized_decomposed::quantize_per_tensor quantized_decomposed::quantize_per_tensor.tensor "
       "quantized_decomposed::quantize_per_channel",
       [](const Node& n) {
         return ToLevels(n.self(), Parameter(n, "scale"), Parameter(n, "zero_point"),
                         n.Real("quant_min"), n.Real("quant_max"), n.result_type());
       }},
      {"quantized_decomposed::dequantize_per_tensor "
       "quantized_decomposed::dequantize_per_tensor.tensor "
       "quantized_decomposed::dequantize_per_channel",
       [](const Node& n) {
         return FromLevels(n.self(), Parameter(n, "scale"), Parameter(n, "zero_point"));
       }},
      {"dpuforge::stub",
       [](const Node& n) { return Function("stub", n.self(), {{"opens", n.Flag("opens")}}); }},
  };
}

}  // namespace dpuforge::frontend::aten
