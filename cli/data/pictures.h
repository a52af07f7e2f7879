// The flags that say how pictures are prepared.
#pragma once

#include <string>
#include <vector>

#include "op_registry/model/signature.h"
#include "runtime/preprocessing.h"

namespace dpuforge::cli {

// The flags that `ChoosePreprocessing` reads.
[[nodiscard]] std::vector<std::string> PreprocessingFlags();
[[nodiscard]] bool IsPreprocessingGiven();
// Whether one of them asks for values to be changed, which only a picture's are.
[[nodiscard]] bool IsNormalisingGiven();
// For pictures that go to a model that records nothing. Throws UsageError unless one is given.
void RequirePreprocessing();

// The flags where they are given; otherwise what is `recorded` as JSON, if anything is; otherwise
// the defaults.
[[nodiscard]] Preprocessing ChoosePreprocessing(const Signature& signature,
                                                const std::string& recorded);

}  // namespace dpuforge::cli
