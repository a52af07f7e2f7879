// Operators that choose some of their input's elements. Each gives a list of indices as long as the
// most that it could choose, filled up with -1.
#include <algorithm>

#include "base/text.h"
#include "op_registry/numeric/boxes.h"
#include "op_registry/ops/families.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

OpDef NonZero() {
  return {.type = "nonzero",
          .doc = "The places, in row-major order, of the elements that are true, and then -1.",
          .infer =
              [](const xir::Op& op) {
                RequireType(op, xir::kBool);
                return TensorType{{static_cast<int>(op.input().output().elements())}, xir::kInt64};
              },
          .prepare = [](const xir::Op& op) -> Kernel {
            return [size = op.output().elements()](const Call& call) {
              auto* out = call.Out<int64_t>();
              for (int64_t i = 0; i < size; ++i) {
                if (call.In<uint8_t>()[i] != 0) *out++ = i;
              }
              std::fill(out, call.Out<int64_t>() + size, -1);
            };
          }};
}

enum NmsInput : uint8_t { kBoxes, kScores, kCount, kThresholds, kGroups };

TensorType InferNms(const xir::Op& op) {
  const xir::Shape& boxes = op.input(kBoxes).shape();
  for (const NmsInput input : {kBoxes, kScores, kThresholds})
    RequireInputType(op, input, xir::kFloat32);
  RequireInputType(op, kCount, xir::kInt64);
  bool fits = boxes.size() == 2 && (boxes[1] == 4 || boxes[1] == 5) &&
              op.input(kScores).shape() == xir::Shape{boxes[0]} &&
              op.input(kThresholds).output().elements() == 2;
  if (op.inputs().size() > kGroups) {
    RequireInputType(op, kGroups, xir::kInt64);
    fits = fits && op.input(kGroups).shape() == op.input(kScores).shape();
  }
  if (!fits) {
    throw Error("boxes of shape {} and scores of shape {} are not [N, 4] or [N, 5], and [N]",
                ListText(boxes), ListText(op.input(kScores).shape()));
  }
  return {{std::min(op.attr<int>("limit"), boxes[0])}, xir::kInt64};
}

Kernel PrepareNms(const xir::Op& op) {
  return [boxes = op.input(kBoxes).shape(), limit = op.shape()[0]](const Call& call) {
    const std::span scores(call.In<float>(kScores),
                           std::clamp<int64_t>(*call.In<int64_t>(kCount), 0, boxes[0]));
    const auto* thresholds = call.In<float>(kThresholds);
    const std::vector<int> kept =
        Suppress({scores, call.In<float>(kBoxes), boxes[1] == 5, call.In<int64_t>(kGroups)},
                 RankScores(scores, thresholds[1]), thresholds[0], limit);
    std::fill(std::ranges::copy(kept, call.Out<int64_t>()).out, call.Out<int64_t>() + limit, -1);
  };
}

}  // namespace

std::vector<OpDef> Detection() {
  return {NonZero(),
          {.type = "nms",
           .doc = "The indices of up to `limit` boxes that non-maximum suppression keeps, and then "
                  "-1. It takes upright or rotated boxes, scores, their count, the thresholds of "
                  "overlap and of score, and perhaps a group for each box.",
           .args = {{.min = 4, .max = 5}},
           .infer = InferNms,
           .prepare = PrepareNms,
           // The data decides. This is the ranking of all boxes.
           .work = PerInput<Effort::kScalarStep, 4>}};
}

}  // namespace dpuforge::ops
