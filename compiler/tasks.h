// From a plan to tasks.
#pragma once

#include "compiler/plan.h"
#include "compiler/task_graph.h"

namespace dpuforge::compiler {

// `storage` has its addresses. The naive effort pairs no SAVEs.
[[nodiscard]] TaskGraph MakeTasks(const Plan& plan, const Storage& storage, Effort effort,
                                  const dpu::Target& target);

}  // namespace dpuforge::compiler
