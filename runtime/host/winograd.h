// Lays a 3x3 convolution out for Winograd's kernel.
#pragma once

#include <memory>

#include "runtime/host/banded_convolution.h"

namespace dpuforge::runtime {

// Null for any other window, and for a layer too small to pay for the transforms.
[[nodiscard]] std::shared_ptr<const FastConvolution> MakeWinograd(
    const ConvShape& conv, const Parameters<int8_t>& parameters, const kernels::KernelSet& set);

}  // namespace dpuforge::runtime
