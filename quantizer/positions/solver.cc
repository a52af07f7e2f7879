#include "quantizer/positions/solver.h"

namespace dpuforge::quantizer {

void SolvePositions(const Int8Plan& plan, QuantInfo& info) {
  for (const Int8Layer& layer : plan.layers) {
    std::vector<int*> operands;
    operands.reserve(layer.inputs.size() + layer.parameters.size());
    for (const size_t input : layer.inputs)
      operands.push_back(&info.activations.at(plan.points[input].key));
    for (const Point& parameter : layer.parameters)
      operands.push_back(&info.parameters.at(parameter.key));
    int& output = info.activations.at(plan.points[layer.output].key);
    LayerPositions positions = {{}, output, layer.ops.activation};
    for (const int* operand : operands) positions.operands.push_back(*operand);
    layer.ops.form().solve(positions);
    for (size_t i = 0; i < operands.size(); ++i) *operands[i] = positions.operands[i];
    output = positions.output;
  }
}

}  // namespace dpuforge::quantizer
