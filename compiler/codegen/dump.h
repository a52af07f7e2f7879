// Prints what the compiler has made of one DPU subgraph. docs/compiler.md explains the text.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "compiler/codegen/task_graph.h"
#include "compiler/schedule/plan.h"

namespace dpuforge::compiler {

struct Intermediates {
  std::span<xir::Op* const> ops;
  const Storage& storage;
  const Plan& plan;
  const TaskGraph& tasks;
  const dpu::Target& target;
};

using Dumper = std::string (*)(const Intermediates&);

// Null for "". Throws UsageError, which lists the stages, for an unknown one.
[[nodiscard]] Dumper FindDumper(std::string_view stage);

}  // namespace dpuforge::compiler
