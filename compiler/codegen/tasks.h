// From a plan to tasks.
#pragma once

#include "compiler/codegen/task_graph.h"
#include "compiler/schedule/plan.h"

namespace dpuforge::compiler {

// `storage` has its addresses. The naive effort pairs no SAVEs.
// `storage` gains a copy of any weights that are loaded as parts of kernels.
[[nodiscard]] TaskGraph MakeTasks(const Plan& plan, Storage& storage, Effort effort,
                                  const dpu::Target& target);

}  // namespace dpuforge::compiler
