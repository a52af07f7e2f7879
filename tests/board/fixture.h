// A small model, and the mock DPU to run it on.
#pragma once

#include <string>
#include <vector>

#include "runtime/session.h"
#include "tests/mock/silicon.h"
#include "tests/support/support.h"

namespace dpuforge::test {

// Two DPU subgraphs with a CPU one between them, whose result is also an output. For "kv260".
const xir::Graph& TwoStageModel();
Array TwoStageInput(uint32_t seed, int samples = 1);

// The same on larger maps, with a further CPU result that the second subgraph does not need.
xir::Graph ModelWithABranch();
Array BranchInput(int samples);

// Starts the mock afresh with `settings`, and returns options for its two cores. `kind` is "pairs"
// or "image" for XRT, or "vivado".
SessionOptions UseMock(const std::string& kind, const std::string& settings = "");

// The bytes of each output.
std::vector<std::string> BytesOf(Session& session, const Array& input);
std::vector<std::string> HostBytes(const Array& input);  // Of the model above.

}  // namespace dpuforge::test
