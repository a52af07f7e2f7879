#include <algorithm>
#include <cmath>

#include "frontend/algebra/boxes.h"
#include "frontend/algebra/extents.h"
#include "frontend/onnx/rules.h"
#include "xir/limits.h"

namespace dpuforge::frontend::onnx {
namespace {

// Each row is a sample, a class and a box.
Results NonMaxSuppression(const Node& n) {
  const auto scalar = [&](size_t input, const Value& absent) {
    const OptionalValue given = n.OptionalInput(input);
    return given && !given->empty() ? Reshape(*given, {}) : absent;
  };
  const Value most = Binary("max", scalar(2, Whole(n.builder, 0)), Whole(n.builder, 0));
  Suppression suppression = {scalar(3, Scalar(n.builder, 0)), scalar(4, Scalar(n.builder, NAN))};
  suppression.limit =
      static_cast<int>(std::min<double>(AsNumber(most).value_or(INFINITY), INT32_MAX));
  const Value scores = n.Input(1);
  xir::CheckOpCount(int64_t{scores.size(0)} * scores.size(1));
  const Value corners = LowAndHighCorners(n.x(), n.Flag("center_point_box"));
  Values rows = {Empty(n.builder, {0, 3}, xir::kInt64)};
  for (int sample = 0; sample < scores.size(0); ++sample) {
    const Value boxes = Select(corners, 0, sample);
    for (int kind = 0; const Value& own : Unbind(Select(scores, 0, sample), 0)) {
      const Value kept = Slice(KeptBoxes(boxes, own, suppression), 0, Whole(n.builder, 0), most, 1);
      const Value origin = Integers(n.builder, {3}, {sample, kind++, 0});
      rows.push_back(Unsqueeze(kept, 1) * Integers(n.builder, {3}, {0, 0, 1}) + origin);
    }
  }
  return Concat(rows, 0);
}

}  // namespace

std::vector<Rule> DetectionRules() {
  return {{"NonMaxSuppression", NonMaxSuppression, Typing::kAsGiven}};
}

}  // namespace dpuforge::frontend::onnx
