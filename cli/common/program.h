// What the two programs share: reading the command line, and turning errors into exit codes.
#pragma once

#include <gflags/gflags.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

DECLARE_bool(json);
DECLARE_int32(threads);

namespace dpuforge::cli {

using Arguments = std::vector<std::string>;

struct Command {
  std::string name;      // As typed: "dpuforge compile".
  std::string operands;  // For the usage line.
  std::string summary;
  std::vector<std::string> flags;
  size_t min_operands;
  size_t max_operands;
  std::function<void(const Arguments& operands)> run;
};

// Sets the flags and runs the command, or prints its help. Throws UsageError for a wrong call.
void Run(const Command& command, std::span<const std::string> arguments);

[[nodiscard]] const char* Version();

[[nodiscard]] bool IsGiven(const char* flag);

// Returns 0, or prints the error and returns 1, or 2 for a wrong call.
int Main(int argc, char** argv, void (*body)(const Arguments&)) noexcept;

}  // namespace dpuforge::cli
