// Lowers a convolution on pixels that each hold several of its own.
#pragma once

#include "compiler/lower/fold_choice.h"
#include "compiler/lower/kernels.h"
#include "compiler/lower/lowering.h"

namespace dpuforge::compiler {

// `whole` has the maps, the biases and the arithmetic.
void AddFolded(Lowering& lowering, const Layer& whole, const Kernels& kernels, const Window& window,
               const Fold& fold);

}  // namespace dpuforge::compiler
