// From a picture file to a model's input.
#pragma once

#include <string>
#include <vector>

#include "op_registry/array.h"
#include "op_registry/signature.h"
#include "runtime/preprocessing.h"

namespace dpuforge::cli {

// The flags that `ChoosePreprocessing` reads.
[[nodiscard]] std::vector<std::string> PreprocessingFlags();

// The flags where they are given; otherwise what is `recorded` as JSON, if anything is; otherwise
// the defaults for such a model.
[[nodiscard]] Preprocessing ChoosePreprocessing(const Signature& signature,
                                                const std::string& recorded);

// Whether the model has one output, with a score for each class.
[[nodiscard]] bool IsClassifier(const Signature& signature);

[[nodiscard]] bool IsPictureName(const std::string& path);

// `pixels` may have any size, and colour where the model takes grey.
[[nodiscard]] Array PictureToInput(const Pixels& pixels, const Port& input,
                                   const Preprocessing& preprocessing);

// Grey, alpha, 16-bit and EXIF-rotated pictures become upright 8-bit ones first.
[[nodiscard]] Array LoadPicture(const std::string& path, const Port& input,
                                const Preprocessing& preprocessing);

}  // namespace dpuforge::cli
