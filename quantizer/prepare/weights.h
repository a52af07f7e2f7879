// A layer's parameters, as the quantizer sees them.
#pragma once

#include <vector>

#include "op_registry/window.h"
#include "quantizer/prepare/plan.h"
#include "quantizer/prepare/quant_info.h"

namespace dpuforge::quantizer {

// Each output channel has a kernel of `size()` weights, by tap and then by input channel.
struct Kernels : ConvShape {
  explicit Kernels(const xir::Op& head);  // A dense layer is a 1x1 convolution over one row.
  explicit Kernels(const Int8Layer& layer) : Kernels(layer.head()) {}

  [[nodiscard]] int size() const { return window.taps() * group_inputs(); }
  [[nodiscard]] int FirstInput(int output) const {
    return output / group_outputs() * group_inputs();
  }
  // Weight k of a kernel lies at `First(output) + k * step()`.
  [[nodiscard]] int64_t First(int output) const {
    return depthwise
               ? int64_t{output % group_outputs()} * size() * groups + output / group_outputs()
               : int64_t{output} * size();
  }
  [[nodiscard]] int64_t step() const { return depthwise ? groups : 1; }
};

// Whether the op can be int8, and the configuration has no entry for it.
[[nodiscard]] bool IsUnconfigured(const xir::Op& op);

using Parameters = std::vector<std::vector<float>>;  // Weights, then the bias if there is one.

// The gain of each of `channels` channels: those of the point, repeated if it has been flattened.
[[nodiscard]] std::vector<float> GainsOf(const QuantInfo& info, const Point& point, int channels);

// Multiplies each weight by the factors of its input and output channels, and each bias by its own.
[[nodiscard]] Parameters Scaled(const xir::Op& head, Parameters values,
                                const std::vector<float>& inputs,
                                const std::vector<float>& outputs);
[[nodiscard]] std::vector<float> Inverses(std::vector<float> values);

// The float parameters that undo the gains of the layer's input, and apply those of its result.
[[nodiscard]] Parameters EqualizedParameters(const Int8Plan& plan, const Int8Layer& layer,
                                             const QuantInfo& info);

// Replaces a layer by one whose weights are multiplied by a factor for each input and each output.
// `offsets` are added to the scaled biases.
void Rescale(xir::Graph& graph, xir::Op& op, const std::vector<float>& inputs,
             const std::vector<float>& outputs, const std::vector<float>& offsets = {});

}  // namespace dpuforge::quantizer
