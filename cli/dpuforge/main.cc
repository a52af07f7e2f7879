#include <glog/logging.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/dpuforge/commands.h"

namespace dpuforge::cli {
namespace {

void Dispatch(const Arguments& arguments) {
  FLAGS_logtostderr = true;
  FLAGS_log_prefix = false;
  google::InitGoogleLogging("dpuforge");
  const std::string wanted = arguments.empty() ? "" : arguments[0];
  std::vector<std::string> names;
  std::string help = "Usage: dpuforge COMMAND ...\n\n";
  for (const Command& command :
       {ConvertCommand(), QuantizeCommand(), AnalyzeCommand(), CompileCommand(), DeployCommand(),
        EvaluateCommand(), InspectCommand(), DisasmCommand(), ProfileCommand(), OpsCommand(),
        NewOpCommand()}) {
    names.emplace_back(Split(command.name, " ").back());
    if (wanted == names.back()) return Run(command, std::span(arguments).subspan(1));
    help += fmt::format("  {:<10}{}\n", names.back(), command.summary);
  }
  help += "\n'dpuforge COMMAND --help' lists a command's flags. dpuforge-run runs a model.";
  if (wanted == "--help" || wanted == "-h" || wanted == "help") return fmt::print("{}\n", help);
  if (wanted.empty()) {
    fmt::print(stderr, "{}\n", help);
    throw UsageError("a command is missing");
  }
  throw UsageError("unknown command '{}'{}; the commands are {}", wanted, Suggestion(wanted, names),
                   Join(names, ", "));
}

}  // namespace
}  // namespace dpuforge::cli

int main(int argc, char** argv) { return dpuforge::cli::Main(argc, argv, dpuforge::cli::Dispatch); }
