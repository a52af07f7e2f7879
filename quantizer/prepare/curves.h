// Prepares the activations that the DPU builds from ramps.
#pragma once

#include <span>
#include <vector>

#include "xir/graph.h"

namespace dpuforge::quantizer {

// What an element-wise op of one operand makes of each of `inputs`.
[[nodiscard]] std::vector<float> ValuesOf(const xir::Op& function, std::span<const float> inputs);

// Finds the curves where they are spelled out in arithmetic, as older ONNX files have GELU and
// Mish.
void RecognizeCurves(xir::Graph& graph);
// The same for a hard swish, which simplification takes apart.
void RecognizeHardSwish(xir::Graph& graph);

// Where an output and a further layer both read a curve, the output gets an exact copy.
void CopyCurvesForOutputs(xir::Graph& graph);

void KeepCurvesFloat(xir::Graph& graph, const std::string& reason);

}  // namespace dpuforge::quantizer
