// From a plan to tasks.
#pragma once

#include "compiler/codegen/task_graph.h"
#include "compiler/schedule/plan.h"

namespace dpuforge::compiler {

// `storage` has its addresses. The naive effort pairs no SAVEs.
[[nodiscard]] TaskGraph MakeTasks(const Plan& plan, const Storage& storage, Effort effort,
                                  const dpu::Target& target);

}  // namespace dpuforge::compiler
