// One small network for each kind of float layer that has an int8 form.
#pragma once

#include <string>
#include <vector>

#include "quantizer/prepare/plan.h"
#include "tests/support/random_graph.h"

namespace dpuforge::test {

std::vector<std::string> LayerExamples();

// The convolutions "x" and "y" give 8x8 maps of 8 channels, each half the size of the one before.
// The op "layer" reads them, and a dense layer reads that.
RandomNetwork MakeLayerExample(const std::string& name);

// Throws if the plan has no layer whose head has this name.
const quantizer::Int8Layer& LayerNamed(const quantizer::Int8Plan& plan, const std::string& name);

}  // namespace dpuforge::test
