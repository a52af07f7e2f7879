#include "quantizer/positions/solver.h"

#include <algorithm>

#include "dpu/limits.h"
#include "op_registry/int8/fixed_point.h"

namespace dpuforge::quantizer {
namespace {

constexpr int kMaxShift = dpu::kMaxConvShift;
constexpr int kMaxWidening = 8;

void Lower(int& position, int limit) {
  position = std::max(std::min(position, limit), -kMaxPosition);
}

// Keeps shift_cut and the bias's shift within 0..16. A bias finer than the sum is lowered too: how
// many of its fraction bits the hardware keeps is unknown.
void SolveWeighted(dpu::Activation activation, int input, int& weights, int* bias, int& output) {
  if (activation == dpu::Activation::kRelu6) output = std::max(output, dpu::kRelu6Position);
  Lower(weights, output + kMaxShift - input);
  if (bias != nullptr) {
    Lower(weights, *bias + kMaxShift - input);
    Lower(*bias, input + weights);
  }
  Lower(output, input + weights);
}

// The instruction keeps two guard bits of each operand. Within these bounds that gives the exactly
// rounded sum, as AMD's operator reference does.
void SolveSum(int first, int second, int& output) {
  const int coarse = std::min(first, second);
  Lower(output, std::abs(first - second) > dpu::kGuardBits ? coarse + 1 : std::max(first, second));
}

// Nothing is gained beyond the product's own position, and 15 bits below it nothing is left.
void SolveProduct(int first, int second, int& output) {
  output = std::max(output, first + second - dpu::kMaxElewShift);
  Lower(output, first + second);
}

}  // namespace

void SolvePositions(const Int8Plan& plan, QuantInfo& info) {
  const auto position = [&](size_t point) -> int& {
    return info.activations.at(plan.points[point].key);
  };
  for (const Int8Layer& layer : plan.layers) {
    const std::string& type = layer.ops.head->type();
    const int input = position(layer.inputs[0]);
    int& output = position(layer.output);
    if (!layer.parameters.empty()) {
      int* bias =
          layer.parameters.size() > 1 ? &info.parameters.at(layer.parameters[1].key) : nullptr;
      SolveWeighted(layer.ops.activation, input, info.parameters.at(layer.parameters[0].key), bias,
                    output);
    } else if (type == "add") {
      SolveSum(input, position(layer.inputs[1]), output);
    } else if (type == "mul") {
      SolveProduct(input, position(layer.inputs[1]), output);
    } else if (type == "hard-sigmoid") {
      output = dpu::kHardSigmoidPosition;
    } else if (type == "avgpool2d" || type == "reduction_mean") {
      output = std::max(output, input);
      Lower(output, input + dpu::kMaxPoolLeftShift);
    } else if (layer.copies()) {
      output = input;
    } else if (type != "concat") {  // A pad or a PReLU, which may widen the range.
      output = std::max(output, input - kMaxWidening);
      Lower(output, input);
      if (type == "parametric-relu")
        Lower(position(layer.inputs[1]), dpu::kMaxElewShift + output - input);
    }
  }
}

}  // namespace dpuforge::quantizer
