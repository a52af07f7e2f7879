#include "quantizer/apply/simulation.h"

namespace dpuforge::quantizer {

xir::Op& Simulate(Builder& builder, xir::Op& value, const Scheme& scheme,
                  const std::vector<Range>& ranges, const xir::Shape& shape) {
  if (scheme.datatype == "float32") return value;
  if (scheme.datatype == "float16")
    return builder.Add("narrow-float", {&value},
                       {{"digits", 11}, {"min_exponent", -14}, {"max", 65504.0F}});
  if (scheme.datatype == "bfloat16")
    return builder.Add("narrow-float", {&value},
                       {{"digits", 8}, {"min_exponent", -126}, {"max", 0x1.FEp127F}});
  std::vector<float> steps;
  std::vector<float> zeros;
  for (const Range& range : ranges) {
    const Grid grid(range, scheme);
    steps.push_back(grid.step);
    zeros.push_back(grid.zero);
  }
  const auto [low, high] = scheme.levels();
  return builder.Add("fake-quantize",
                     {&value, &builder.Floats(shape, steps), &builder.Floats(shape, zeros)},
                     {{"min", static_cast<float>(low)},
                      {"max", static_cast<float>(high)},
                      {"round_mode", scheme.round_mode}});
}

xir::Op& SimulateParameter(Builder& builder, const Int8Layer& layer, size_t parameter,
                           const Scheme& scheme) {
  const xir::Op& source = *layer.parameters[parameter].tensor;
  const std::span<const float> values = ConstantValues<float>(source);
  xir::Op& copy = builder.Constant(source.shape(), xir::kFloat32, ConstantBytes(source));
  if (!scheme.per_channel || parameter > 0)
    return Simulate(builder, copy, scheme, {RangeOf(Histogram(values), scheme)});
  const Kernels kernels(layer);
  xir::Shape shape(source.rank(), 1);
  shape.front() = source.shape().front();
  if (kernels.depthwise) shape.back() = kernels.groups;
  std::vector<Range> ranges(kernels.out_channels);
  std::vector<float> kernel(kernels.size());
  for (int o = 0; o < kernels.out_channels; ++o) {
    for (int k = 0; k < kernels.size(); ++k)
      kernel[k] = values[kernels.First(o) + k * kernels.step()];
    const int place = kernels.depthwise ? o % kernels.group_outputs() * kernels.groups +
                                              o / kernels.group_outputs()
                                        : o;
    ranges[place] = RangeOf(Histogram(kernel), scheme);
  }
  return Simulate(builder, copy, scheme, ranges, shape);
}

}  // namespace dpuforge::quantizer
