// Inputs and constants.
#include "op_registry/ops/families.h"

namespace dpuforge::ops {
namespace {

OpDef Source(const char* type, const char* doc, bool fixed_point = false) {
  return {.type = type,
          .doc = doc,
          .args = {},
          .fixed_point = fixed_point,
          .in_xir = true,
          .infer = DeclaredType};
}

}  // namespace

std::vector<OpDef> Sources() {
  return {Source("data", "An input of the model."),
          Source("data-fix", "An input of the model that arrives quantized.", true),
          Source("const", "A constant."),
          Source("const-fix",
                 "A quantized constant. In a DPU subgraph its bytes are in the constant region.",
                 true)};
}

}  // namespace dpuforge::ops
