// Tensors in files that have no header.
#pragma once

#include <string>

#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"

namespace dpuforge::data {

[[nodiscard]] bool IsRawName(const std::string& path);

// One sample, whose size tells its kind: the input's own type and layout; or, for a quantized
// input, int8 as the DPU takes it and AMD's tools write it. Throws Error for any other size.
[[nodiscard]] Array LoadRaw(const std::string& path, const Port& input);

}  // namespace dpuforge::data
