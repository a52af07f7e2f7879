// Lays a 3x3 convolution out for Winograd's kernel.
#pragma once

#include <memory>

#include "runtime/host/banded_convolution.h"

namespace dpuforge::runtime {

// Null for any other window, for weights whose sums it might not hold, and for a layer that the
// kernel with the `dense` format computes sooner.
[[nodiscard]] std::shared_ptr<const FastConvolution> MakeWinograd(
    const ConvShape& conv, const Parameters<int8_t>& parameters, const kernels::KernelSet& set,
    const kernels::Format& dense);

}  // namespace dpuforge::runtime
