// The flags that both programs have for a model: how pictures are prepared, what its outputs mean,
// and what runs it.
#pragma once

#include <dpuforge/prediction.h>
#include <gflags/gflags.h>

#include <string>
#include <vector>

#include "vision/preprocessing.h"

DECLARE_string(backend);

namespace dpuforge::cli {

// The flags that `ChoosePreprocessing` reads.
[[nodiscard]] std::vector<std::string> PreprocessingFlags();
[[nodiscard]] bool IsPreprocessingGiven();
// Whether one of them asks for values to be changed, which only a picture's are.
[[nodiscard]] bool IsNormalisingGiven();
// For pictures that go to a model that records nothing. Throws UsageError unless one is given.
void RequirePreprocessing();

// The flags where they are given, and otherwise what the model records or else the defaults.
[[nodiscard]] vision::Preprocessing ChoosePreprocessing(const xir::Graph& model);

// --task, --head, --keypoints and --class_names, which the second records in the model.
[[nodiscard]] std::vector<std::string> TaskFlags();
void ApplyTaskFlags(xir::Graph& model);

// `usual`, with --confidence, --iou and --max_detections where they are given.
[[nodiscard]] PredictOptions PredictOptionsFromFlags(PredictOptions usual);

}  // namespace dpuforge::cli
