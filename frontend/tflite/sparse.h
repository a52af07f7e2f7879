// The weights of pruned models, of which a file lists only the blocks that are not zero.
#pragma once

#include "frontend/tflite/file.h"
#include "xir/tensor.h"

namespace dpuforge::frontend::tflite {

// All elements in row-major order. Throws Error if the lists do not fit `shape` and `values`.
[[nodiscard]] std::string Densified(File& file, const schema::Sparsity& sparsity,
                                    const xir::Shape& shape, std::string_view values,
                                    int element_bytes);

}  // namespace dpuforge::frontend::tflite
