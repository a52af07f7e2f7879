// Writes into a graph what a runtime needs to know about its parts. The attributes are those that
// AMD's compiler writes and its stock runtime reads.
#pragma once

#include <span>

#include "compiler/codegen/generate.h"
#include "compiler/partition/partition.h"

namespace dpuforge::compiler {

// A `USER` or `CPU` subgraph.
[[nodiscard]] xir::Subgraph PackageHostPart(const Part& part);

// Also gives the tensors their addresses, and moves the constants' bytes into the constant region.
[[nodiscard]] xir::Subgraph PackageDpuPart(const Part& part, const Code& code,
                                           const dpu::Target& target);

// AMD's runtime matches buffers to tensors by substring, so among the inputs of a DPU subgraph, and
// among its outputs, no name may contain another.
void SeparateBoundaryNames(std::span<const Part> parts);

}  // namespace dpuforge::compiler
