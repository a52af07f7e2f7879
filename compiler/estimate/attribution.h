// Which op each instruction of a compiled subgraph works for.
#pragma once

#include <string_view>
#include <vector>

#include "dpu/instruction.h"
#include "op_registry/model/compiled_model.h"

namespace dpuforge::compiler {

// Our files say so: the subgraph lists a number for each instruction, and each op has its own.
inline constexpr std::string_view kInstructionLayersAttr = "instruction_layers";
inline constexpr std::string_view kLayerAttr = "layer_number";

// An index into `subgraph.ops` for each instruction. `attrs` are the subgraph's. AMD's files keep
// no record, so there it is inferred: a convolution from the weights that it reads, other work from
// what it computes and who made its input, a LOAD from its first reader and a SAVE from its writer.
[[nodiscard]] std::vector<int> AttributeInstructions(const DpuSubgraph& subgraph,
                                                     const xir::Attrs& attrs,
                                                     const dpu::Program& program);

}  // namespace dpuforge::compiler
