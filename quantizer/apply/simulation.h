// Schemes that the DPU lacks, as float ops that round.
#pragma once

#include "op_registry/builder.h"
#include "quantizer/positions/ranges.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {

// `value` rounded by `scheme`. There is one range, or one for each element of `shape`.
xir::Op& Simulate(Builder& builder, xir::Op& value, const Scheme& scheme,
                  const std::vector<Range>& ranges, const xir::Shape& shape = {1});

// The same for a copy of one of the layer's parameters, with the ranges of its values.
xir::Op& SimulateParameter(Builder& builder, const Int8Layer& layer, size_t parameter,
                           const Scheme& scheme);

}  // namespace dpuforge::quantizer
