// Inputs and constants.
#include "op_registry/numeric/array.h"
#include "op_registry/ops/families.h"

namespace dpuforge::ops {
namespace {

OpDef Source(const char* type, const char* doc) {
  return {.type = type, .doc = doc, .args = {}, .in_xir = true, .infer = DeclaredType};
}

}  // namespace

std::vector<OpDef> Sources() {
  return {Source("data", "An input of the model."),
          FixedPoint(Source("data-fix", "An input of the model that arrives quantized.")),
          Source("const", "A constant."),
          FixedPoint(Source(
              "const-fix",
              "A quantized constant. In a DPU subgraph its bytes are in the constant region."))};
}

}  // namespace dpuforge::ops
