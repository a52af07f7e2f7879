// What the modes of dpuforge-run share.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "cli/common/program.h"
#include "cli/run/signals.h"
#include "runtime/session.h"

namespace dpuforge::cli {

using Json = nlohmann::ordered_json;

// The modes. The operands are the model and then the inputs.
void Infer(const Arguments& operands);
void Benchmark(const Arguments& operands);
void Verify(const Arguments& operands);
void Query(const Arguments& operands);
void SelfTest(const Arguments& operands);

// The flags that choose and open a backend, and the options that they give.
[[nodiscard]] std::vector<std::string> BackendFlags();
[[nodiscard]] SessionOptions OptionsFromFlags();

// Which backend runs the model, as the start of a result, and as a line of text.
[[nodiscard]] Json DescribeBackend(const Session& session);
void PrintBackend(const Session& session);

void PrintJson(const Json& result);

// Calls `step` again and again on one thread for each of the pool's, until it returns false there
// or throws on any.
void Repeat(ThreadPool& pool, FunctionRef<bool(int thread)> step);

// Runs one sample, and keeps the int8 tensors that enter and leave its DPU subgraphs, by name.
using DpuTensors = std::map<std::string, Array>;
[[nodiscard]] std::vector<Array> RunAndCapture(Session& session, const std::vector<Array>& inputs,
                                               DpuTensors& tensors);

}  // namespace dpuforge::cli
