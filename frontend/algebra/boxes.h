// Non-maximum suppression.
#pragma once

#include "frontend/algebra/value.h"

namespace dpuforge::frontend {

struct Suppression {
  Value overlap;  // Scalars. A box goes if a better one overlaps it by more than this,
  Value floor;    // or if its score is at most this. NaN keeps every score.
  OptionalValue groups = std::nullopt;  // A box suppresses only those of its own group.
  int limit = INT32_MAX;
};

// Of boxes that are any two opposite corners, or a centre and a size.
Value LowAndHighCorners(const Value& boxes, bool centred);

// The indices of the boxes that are kept, by falling score. A box is two corners, or else a centre,
// a size and an angle.
Value KeptBoxes(const Value& boxes, const Value& scores, const Suppression& suppression);

}  // namespace dpuforge::frontend
