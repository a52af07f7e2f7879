// --verify: the DPU against the `host` backend, subgraph by subgraph.
#include <algorithm>
#include <random>

#include "base/text.h"
#include "cli/common/progress.h"
#include "cli/run/common.h"
#include "cli/run/feed.h"

namespace dpuforge::cli {
namespace {

constexpr int kRandomSamples = 4;

std::map<std::string, ArrayView> InputsOf(const DpuSubgraph& subgraph, const DpuTensors& tensors) {
  std::map<std::string, ArrayView> inputs;
  for (const DpuPort& port : subgraph.inputs)
    inputs.emplace(port.op->output().name, tensors.at(port.op->output().name));
  return inputs;
}

// Null if there is none. The reference gets the very inputs that the DPU had.
Json FindDifference(Session& reference, const DpuSubgraph& subgraph, const DpuTensors& tensors) {
  for (const auto& [name, array] :
       reference.RunSubgraph(subgraph.name, InputsOf(subgraph, tensors))) {
    const std::span<const int8_t> actual = tensors.at(name).values<int8_t>();
    const std::span<const int8_t> expected = array.values<int8_t>();
    const size_t first = std::ranges::mismatch(actual, expected).in1 - actual.begin();
    if (first == actual.size()) continue;
    int64_t count = 0;
    int largest = 0;
    for (size_t i = first; i < actual.size(); ++i) {
      count += actual[i] != expected[i] ? 1 : 0;
      largest = std::max(largest, std::abs(actual[i] - expected[i]));
    }
    xir::Ints index(array.shape.size());
    for (size_t axis = index.size(), rest = first; axis-- > 0; rest /= array.shape[axis])
      index[axis] = static_cast<int>(rest % array.shape[axis]);
    return {{"subgraph", subgraph.name}, {"tensor", name},         {"values", actual.size()},
            {"differing", count},        {"largest", largest},     {"first_index", index},
            {"actual", actual[first]},   {"host", expected[first]}};
  }
  return {};
}

// Both count the samples in `result`, and stop at the first difference.
void CompareOnInputs(Session& session, Session& reference, Feed& feed, Json& result) {
  const Progress progress("Verifying", feed.expected_size());
  while (const std::optional<Feed::Sample> sample = feed.Next()) {
    progress.Show(sample->index);
    result["samples"] = sample->index + 1;
    DpuTensors tensors;
    WithContext(sample->origin.name,
                [&] { (void)RunAndCapture(session, sample->inputs, tensors); });
    for (const DpuSubgraph& subgraph : session.dpu_subgraphs()) {
      result["difference"] = FindDifference(reference, subgraph, tensors);
      if (result["difference"].is_null()) continue;
      result["difference"]["input"] = sample->origin.name;
      return;
    }
  }
}

void CompareOnNoise(Session& session, Session& reference, Json& result) {
  std::mt19937 random(0);
  for (int sample = 0; sample < kRandomSamples; ++sample) {
    result["samples"] = sample + 1;
    for (const DpuSubgraph& subgraph : session.dpu_subgraphs()) {
      DpuTensors tensors;
      for (const DpuPort& port : subgraph.inputs) {
        Array& array = tensors[port.op->output().name] = Array(port.op->shape(), xir::kInt8);
        // Ever smaller, since the full range saturates many layers and so hides faults.
        for (int8_t& value : array.values<int8_t>())
          value = static_cast<int8_t>(static_cast<int8_t>(random()) >> sample);
      }
      tensors.merge(session.RunSubgraph(subgraph.name, InputsOf(subgraph, tensors)));
      result["difference"] = FindDifference(reference, subgraph, tensors);
      if (result["difference"].is_null()) continue;
      result["difference"]["input"] = fmt::format("random input {}", sample);
      return;
    }
  }
}

[[noreturn]] void Report(const Json& difference, const Session& session) {
  throw Error(
      "{}: subgraph '{}' is the first that differs: {} of the {} values of '{}', by up to {}. At "
      "{} "
      "{} gives {} and host gives {}. {}",
      difference["input"].get<std::string>(), difference["subgraph"].get<std::string>(),
      difference["differing"].dump(), difference["values"].dump(),
      difference["tensor"].get<std::string>(), difference["largest"].dump(),
      ListText(difference["first_index"].get<xir::Ints>()), session.backend(),
      difference["actual"].dump(), difference["host"].dump(),
      session.device() != nullptr
          ? "If --verify --backend=sim passes, the hardware differs from the simulator: run "
            "--self_test and send us its report"
          : "The machine code does not compute the model's operators: compile it again, and "
            "report it if that does not help");
}

}  // namespace

void Verify(const Arguments& operands) {
  SessionOptions options = OptionsFromFlags();
  if (options.backend == "host")
    throw UsageError("--verify compares another backend with host; give xrt, vivado or sim");
  options.frames = 1;
  Session session(operands[0], options);
  if (session.dpu_subgraphs().empty())
    throw Error("{}: it has no DPU subgraph to verify; give a compiled model", operands[0]);
  if (session.backend() == "host") {
    throw Error("there is no DPU to verify: {}. --backend=sim verifies the machine code instead",
                session.why_no_dpu());
  }
  options.backend = "host";
  Session reference(operands[0], options);

  Json result = DescribeBackend(session);
  if (operands.size() == 1) {
    CompareOnNoise(session, reference, result);
  } else {
    WithContext(operands[0], [&] { session.CheckRunnable(); });
    Feed feed({operands.begin() + 1, operands.end()}, session);
    CompareOnInputs(session, reference, feed, result);
  }
  RequireNotAskedToEnd();
  result["identical"] = result["difference"].is_null();
  FLAGS_json ? PrintJson(result) : PrintBackend(session);
  if (!result["difference"].is_null()) Report(result["difference"], session);
  if (FLAGS_json) return;
  fmt::print("Every DPU subgraph gives the same bytes as host, on {} {}\n",
             result["samples"].dump(), operands.size() == 1 ? "random inputs" : "samples");
}

}  // namespace dpuforge::cli
