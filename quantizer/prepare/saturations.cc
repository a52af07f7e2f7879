#include "quantizer/prepare/saturations.h"

#include "base/error.h"
#include "quantizer/prepare/affine.h"
#include "quantizer/prepare/given_scales.h"

namespace dpuforge::quantizer {

void Saturate(xir::Graph& graph, const Saturations& tensors) {
  if (tensors.empty()) return;
  const std::vector<xir::Op*> ops = graph.ops();
  size_t found = 0;
  for (size_t i = 0; i + 1 < ops.size(); ++i) {
    xir::Op& op = *ops[i];
    const std::optional<GivenScale> given = GivenScaleOf(op);
    if (!given || !tensors.contains(op.name())) continue;
    ++found;
    const std::vector<xir::Op*> users = op.users();
    Builder builder(graph, *ops[i + 1]);
    builder.set_origin(OriginOf(op));
    const float gain = 6 / (given->high - given->low);
    xir::Op& limited =
        builder.Add("relu6", {&AsDepthwise({&op, {gain}, {-given->low * gain}}, builder, op)});
    xir::Op& result =
        builder.Reshape(AsDepthwise({&limited, {1 / gain}, {given->low}}, builder, op), op.shape());
    for (xir::Op* user : users) xir::Graph::ReplaceInput(*user, op, result);
  }
  if (found != tensors.size())
    throw Error("the calibration limits a tensor that has no scale; run calib mode again");
}

}  // namespace dpuforge::quantizer
