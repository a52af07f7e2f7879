// --trace: the spans of a session, in the JSON format that Perfetto opens.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace dpuforge::cli {

class Trace {
 public:
  // Throws UsageError if the trace would replace one of the operands.
  explicit Trace(std::span<const std::string> operands);

  [[nodiscard]] static bool is_wanted();

  // For a session's tracer. It does nothing unless a trace is wanted.
  void Add(const runtime::Span& span);

  // Returns the path, if a trace is wanted.
  std::optional<std::string> Write(const Session& session) const;

 private:
  runtime::Clock::time_point start_ = runtime::Clock::now();
  // A lane has one thread at a time, so this needs no lock.
  std::array<std::vector<runtime::Span>, runtime::LeaseQueue::kMax> by_lane_;
};

}  // namespace dpuforge::cli
