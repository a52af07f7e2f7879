// Seeded random networks with awkward sizes, and the steps that take them to int8.
#pragma once

#include <cstdint>
#include <vector>

#include "op_registry/numeric/array.h"
#include "xir/graph.h"

namespace dpuforge::test {

struct RandomNetwork {
  xir::Graph graph;  // Float.
  Array input;
};

RandomNetwork MakeRandomNetwork(uint32_t seed);

// Calibrated on its input. With a `spread`, each position is then moved by up to so much, as a
// badly scaled model or an edited quant_info.json would have it.
xir::Graph Quantized(const RandomNetwork& network, int spread = 0, uint32_t seed = 0);

// The bytes of each output.
std::vector<std::string> OutputsOf(const xir::Graph& graph, const Array& input,
                                   const std::string& backend, bool plain_kernels = false,
                                   int threads = 1);

}  // namespace dpuforge::test
