#include "frontend/algebra/boxes.h"

#include "frontend/algebra/extents.h"
#include "frontend/algebra/shapes.h"

namespace dpuforge::frontend {

Value LowAndHighCorners(const Value& boxes, bool centred) {
  const Values halves = Split(boxes, -1, {2, 2});
  if (centred) return Concat({halves[0] - halves[1] / 2, halves[0] + halves[1] / 2}, -1);
  return Concat({Binary("min", halves[0], halves[1]), Binary("max", halves[0], halves[1])}, -1);
}

Value KeptBoxes(const Value& boxes, const Value& scores, const Suppression& suppression) {
  Builder& builder = boxes.builder();
  if (boxes.rank() != 2 || scores.rank() != 1)
    throw Error("it needs a row for each box, and a list of scores");
  Extent rows = Agreed(builder, boxes.extent(0), scores.extent(0));
  if (suppression.groups) rows = Agreed(builder, rows, suppression.groups->extent(0));
  if (rows.bound == 0 || suppression.limit <= 0) return Empty(builder, {0}, xir::kInt64);
  Values operands = {Cropped(ToFloat(boxes), {rows, {1}}), Cropped(ToFloat(scores), {rows}),
                     SizeOf(builder, rows),
                     Stack({ToFloat(suppression.overlap), ToFloat(suppression.floor)}, 0)};
  if (suppression.groups)
    operands.push_back(Cropped(Cast(*suppression.groups, xir::kInt64), {rows}));
  return Chosen(Apply("nms", operands, {{"limit", suppression.limit}}));
}

}  // namespace dpuforge::frontend
