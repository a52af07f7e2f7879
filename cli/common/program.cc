#include "cli/common/program.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <new>

#include "base/error.h"
#include "base/text.h"
#include "cli/common/terminal.h"
#include "op_registry/custom/custom_ops.h"

DEFINE_bool(json, false, "Print the result as JSON.");
DEFINE_string(plugin, "",
              "Shared libraries with kernels for custom operators, with commas between.");
DEFINE_int32(threads, 0, "Threads to compute with; 0 means one per core.");

namespace dpuforge::cli {
namespace {

void PrintHelp(const Command& command) {
  fmt::print("Usage: {} {} [flags]\n\n{}\n\n", command.name, command.operands, command.summary);
  for (const std::string& name : command.flags) {
    const gflags::CommandLineFlagInfo flag = gflags::GetCommandLineFlagInfoOrDie(name.c_str());
    const bool worth_showing = !flag.default_value.empty() && flag.type != "bool";
    fmt::print("  --{:<12} {}{}\n", name, flag.description,
               worth_showing ? " Default: " + flag.default_value + "." : "");
  }
}

// gflags' own parser would end the process with the wrong exit code, and accept every command's
// flags.
Arguments ParseFlags(const Command& command, std::span<const std::string> arguments) {
  Arguments operands;
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string& argument = *next++;
    if (argument == "--") {
      operands.insert(operands.end(), next, arguments.end());
      break;
    }
    if (argument.size() < 2 || argument[0] != '-') {
      operands.push_back(argument);
      continue;
    }
    const size_t equals = argument.find('=');
    std::string name = argument.substr(0, equals).substr(argument[1] == '-' ? 2 : 1);
    std::ranges::replace(name, '-', '_');
    if (std::ranges::count(command.flags, name) == 0) {
      throw UsageError("unknown flag '{}'{}; see '{} --help'", argument.substr(0, equals),
                       Suggestion(name, command.flags), command.name);
    }
    const std::string type = gflags::GetCommandLineFlagInfoOrDie(name.c_str()).type;
    std::string value = equals != std::string::npos ? argument.substr(equals + 1) : "";
    if (equals == std::string::npos && type == "bool") value = "true";
    if (equals == std::string::npos && type != "bool" && next != arguments.end() &&
        !next->starts_with("--"))
      value = *next++;
    if (value.empty()) throw UsageError("--{} needs a value", name);
    if (name == "plugin") value.insert(0, FLAGS_plugin + ",");  // It may be repeated.
    if (gflags::SetCommandLineOption(name.c_str(), value.c_str()).empty()) {
      throw UsageError("--{} cannot be '{}'; it takes {}", name, value,
                       type == "bool" ? "true or false" : "a number");
    }
  }
  return operands;
}

// A message quotes names and paths, and stays one line whatever they hold. Only a command that it
// ends with, for the user to copy, has a line of its own.
int Fail(std::string_view message, int code) {
  const size_t end = std::min(message.rfind("\n  dpuforge "), message.size());
  std::string text = Printable(message.substr(0, end));
  if (end < message.size()) text += "\n" + Printable(message.substr(end + 1));
  (void)std::fprintf(stderr, "error: %s\n", text.c_str());
  return code;
}

}  // namespace

void Run(const Command& command, std::span<const std::string> arguments) {
  if (std::ranges::count(arguments, "--help") + std::ranges::count(arguments, "-h") > 0)
    return PrintHelp(command);
  const Arguments operands = ParseFlags(command, arguments);
  if (operands.size() > command.max_operands) {
    throw UsageError("unexpected argument '{}'; usage: {} {} [flags]",
                     operands[command.max_operands], command.name, command.operands);
  }
  if (operands.size() < command.min_operands)
    throw UsageError("an argument is missing; usage: {} {} [flags]", command.name,
                     command.operands);
  for (const std::string_view path : Split(FLAGS_plugin, ",")) LoadPlugin(std::string(path));
  command.run(operands);
}

const char* Version() { return DPUFORGE_VERSION; }

bool IsGiven(const char* flag) { return !gflags::GetCommandLineFlagInfoOrDie(flag).is_default; }

int Main(int argc, char** argv, void (*body)(const Arguments&)) noexcept {
  try {
    GuardTerminal();
    (void)std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is then an error like a full disk.
    const Arguments arguments(argv + 1, argv + argc);
    if (arguments == Arguments{"--version"}) {
      fmt::print("dpuforge {}\nBuilt with {}\n", Version(), DPUFORGE_BUILT_WITH);
    } else {
      body(arguments);
    }
    return std::fflush(stdout) == 0 ? 0 : Fail("cannot write to standard output", 1);
  } catch (const UsageError& error) {
    return Fail(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return Fail("out of memory; the model or its data is too large for this machine", 1);
  } catch (const std::exception& error) {
    return Fail(error.what(), 1);
  }
}

}  // namespace dpuforge::cli
