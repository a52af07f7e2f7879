// How the samples of an input lie in an array.
#pragma once

#include <cstdint>
#include <optional>

#include "xir/graph.h"

namespace dpuforge::data {

struct ArrayLayout {
  int64_t samples;
  bool is_batch;         // Whether the array has an axis that counts them.
  xir::Shape piece;      // One sample as it is stored.
  xir::Ints order = {};  // Transposes that into the input's layout. Empty if nothing moves.
};

// Nothing if the array does not fit the input, or could be read in two ways. Besides the input's
// own shape, it may have or lack axes of length 1, stack batches, hold each grey picture as a row,
// or have a picture's channels at the other end.
[[nodiscard]] std::optional<ArrayLayout> FindLayout(const xir::Shape& array,
                                                    const xir::Shape& input);

}  // namespace dpuforge::data
