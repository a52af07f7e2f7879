// A port that holds another quantizer's integers. Inside the model its values are real numbers, so
// that pictures, heads and calibration treat it as any other.
#pragma once

#include <span>

#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"

namespace dpuforge {

// Of the `count` levels at `data`, which have the port's `dtype`.
void LevelsToReals(const Port& port, const void* data, std::span<float> reals);

// Turns the results of those ports that have `levels` into their integers.
void RoundToLevels(std::span<const Port> ports, std::span<Array> results);

// The same rounding as ops, before the outputs of a graph whose results stand for those `ports`.
void RoundOutputsToLevels(std::span<const Port> ports, xir::Graph& graph);

}  // namespace dpuforge
