// Turns a model's outputs into answers in the picture's own pixels.
#pragma once

#include <dpuforge/prediction.h>

#include <optional>
#include <span>

#include "op_registry/effort.h"
#include "op_registry/numeric/array.h"
#include "vision/object_layout.h"
#include "vision/placement.h"

namespace dpuforge::vision {

// An estimate takes a picture to have this many boxes whose scores pass, and this many objects.
inline constexpr double kUsualCandidates = 100;
inline constexpr double kUsualObjects = 10;

// Some cells of a grid, in rising order, with a row of all its values for each.
struct CellRows {
  std::vector<int> cells;
  std::vector<float> values;
};

// Throws UsageError for a value that makes no sense.
void CheckOptions(const PredictOptions& options);

class Head {
 public:
  // Throws Error unless the outputs are what the task needs.
  Head(Task task, const Signature& signature);

  [[nodiscard]] const Task& task() const { return task_; }
  // 0 if the outputs do not show it, and there are no names.
  [[nodiscard]] int classes() const { return classes_; }
  [[nodiscard]] std::optional<Grid> grid() const {
    return objects_ ? objects_->grid : std::nullopt;
  }

  // `outputs` are those of one sample. `passing` may stand in for the grid's, and must then hold
  // every cell that could reach the confidence.
  [[nodiscard]] Prediction Decode(std::span<const Array> outputs, const Placement& placement,
                                  const PredictOptions& options,
                                  const CellRows* passing = nullptr) const;

  // Of that, with `passing` or without.
  [[nodiscard]] Work DecodingWork(const Signature& signature, const Placement& placement,
                                  bool has_passing) const;

 private:
  Task task_;
  int classes_ = 0;
  std::optional<ObjectLayout> objects_;
  bool planar_ = true;  // Whether the input, and so a map of scores, has its channels first.
};

}  // namespace dpuforge::vision
