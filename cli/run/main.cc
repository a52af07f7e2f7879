#include <algorithm>

#include "cli/common/model_flags.h"
#include "cli/run/common.h"

DEFINE_bool(benchmark, false,
            "Measure frames per second, latency and each subgraph's time. Inputs are optional.");
DEFINE_bool(verify, false,
            "Compare each DPU subgraph with the host backend, on the inputs or else on noise.");
DEFINE_bool(query, false, "Describe the DPU. It takes no model.");
DEFINE_bool(self_test, false,
            "Compare the DPU with the simulator in every instruction mode. It takes no model.");

namespace dpuforge::cli {
namespace {

using Flags = std::vector<std::string>;

struct Mode {
  std::string flag;  // Empty for the usual one.
  bool chosen;
  size_t min_operands;  // With 0 it takes none.
  Flags flags;          // Besides those that every mode takes.
  void (*run)(const Arguments&);
};

Flags Joined(Flags first, const Flags& second) {
  for (const std::string& flag : second) {
    if (!flag.empty() && std::ranges::count(first, flag) == 0) first.push_back(flag);
  }
  return first;
}

std::vector<Mode> Modes() {
  const Flags model = Joined({"threads"}, PreprocessingFlags());
  return {{"", true, 2,
           Joined(Joined({"confidence", "iou", "max_detections", "top", "draw", "output_dir",
                          "dump_dir", "count", "seconds", "frames", "trace"},
                         TaskFlags()),
                  model),
           Infer},
          {"benchmark", FLAGS_benchmark, 1, Joined({"seconds", "count", "frames", "trace"}, model),
           Benchmark},
          {"verify", FLAGS_verify, 1, model, Verify},
          {"query", FLAGS_query, 0, {}, Query},
          {"self_test", FLAGS_self_test, 0, {"skip"}, SelfTest}};
}

// A flag that the mode would ignore is refused.
void RunChosenMode(const Arguments& operands) {
  const std::vector<Mode> modes = Modes();
  const Mode& mode = *std::ranges::find(modes.rbegin(), modes.rend(), true, &Mode::chosen);
  for (const Mode& other : modes) {
    if (other.chosen && !other.flag.empty() && &other != &mode)
      throw UsageError("give --{} or --{}, not both", other.flag, mode.flag);
    for (const std::string& flag : other.flags) {
      if (!IsGiven(flag.c_str()) || std::ranges::count(mode.flags, flag) > 0) continue;
      if (mode.flag.empty()) throw UsageError("--{} needs --{}", flag, other.flag);
      throw UsageError("--{} does not go with --{}", flag, mode.flag);
    }
  }
  if (mode.min_operands == 0 && !operands.empty())
    throw UsageError("unexpected argument '{}'; --{} takes no model", operands[0], mode.flag);
  if (operands.size() < mode.min_operands)
    throw UsageError("an argument is missing; usage: dpuforge-run MODEL INPUT... [flags]");
  if (FLAGS_backend != "host" && FLAGS_backend != "sim") NoteSignals();
  try {
    mode.run(operands);
  } catch (...) {
    EndIfPipeIsClosed();
    throw;
  }
}

void Dispatch(const Arguments& arguments) {
  Flags flags = Joined(BackendFlags(), {"plugin", "json"});
  for (const Mode& mode : Modes()) flags = Joined(Joined(flags, {mode.flag}), mode.flags);
  Run({"dpuforge-run", "MODEL INPUT...",
       "Runs a float, quantized or compiled xmodel on pictures, videos, cameras, streams, .npy\n"
       "files, raw tensors or folders. Pictures are prepared as they were for calibration, "
       "unless\nflags say otherwise.",
       flags, 0, SIZE_MAX, RunChosenMode},
      arguments);
}

}  // namespace
}  // namespace dpuforge::cli

int main(int argc, char** argv) { return dpuforge::cli::Main(argc, argv, dpuforge::cli::Dispatch); }
