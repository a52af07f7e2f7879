// Seeded random networks of int8 operators, as a compiled model holds them.
#pragma once

#include "tests/support/random_graph.h"

namespace dpuforge::test {

// The graph is quantized already. It has every `-fix` operator, and long chains of ordinary layers
// with branches, which is what the planner fuses.
RandomNetwork MakeRandomFixedNetwork(uint32_t seed);

}  // namespace dpuforge::test
