#include "vision/head.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "op_registry/numeric/boxes.h"
#include "vision/masks.h"
#include "vision/objects.h"
#include "vision/picture_input.h"

namespace dpuforge::vision {
namespace {

std::vector<ClassScore> BestClasses(std::span<const float> scores, const Task& task, size_t count) {
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); }))
    throw Error("the model's output holds NaN; check the input data");
  std::vector<ClassScore> best;
  for (const int i : RankScores(scores, NAN)) {
    if (best.size() < count) best.push_back({i, scores[i], task.NameOf(i)});
  }
  return best;
}

}  // namespace

void CheckOptions(const PredictOptions& options) {
  const auto check = [](const char* name, float value) {
    if (std::isnan(value) || value < 0 || value > 1)
      throw UsageError("{} cannot be {}; give a share from 0 to 1", name, value);
  };
  check("confidence", options.confidence);
  check("iou", options.iou.value_or(0));
  if (options.max_detections == 0) throw UsageError("max_detections cannot be 0");
}

Head::Head(Task task, const Signature& signature) : task_(std::move(task)) {
  const Port& first = signature.outputs[0];
  if (task_.finds_objects()) {
    classes_ = objects_.emplace(task_, signature).classes;
  } else if (task_.kind == "semantic") {
    planar_ = PictureFormat(signature.inputs.at(0)).planar;
    if (first.counted_axes.empty()) {
      classes_ = WithContext(fmt::format("output '{}'", first.name), [&] {
        return ClassesInMap(first.shape, first.op->data_type(), planar_);
      });
    }
  } else if (first.op->data_type() != xir::kFloat32 || !first.counted_axes.empty() ||
             first.op->output().elements() != std::ranges::max(first.op->shape())) {
    throw Error("a classifier's first output has a score for each class, but '{}' has shape {}",
                first.name, ListText(first.shape));
  } else {
    classes_ = std::ranges::max(first.op->shape());
  }
  if (classes_ == 0) classes_ = static_cast<int>(task_.names.size());
  // The one map of a model that tells an object from its background may have one name.
  const bool binary = task_.kind == "semantic" && classes_ == 2 && task_.names.size() == 1;
  if (binary) task_.names.insert(task_.names.begin(), "background");
  if (!task_.names.empty() && std::ssize(task_.names) != classes_)
    throw Error("it has {} names, but the model has {} classes", task_.names.size(), classes_);
}

Prediction Head::Decode(std::span<const Array> outputs, const Placement& placement,
                        const PredictOptions& options, const CellRows* passing) const {
  Prediction prediction = {placement.x.source, placement.y.source};
  if (objects_) {
    prediction.detections = FindObjects(*objects_, task_, outputs, passing, placement, options);
  } else if (task_.kind == "semantic") {
    prediction.class_map = ClassMap(outputs[0], planar_, placement);
  } else {
    prediction.top = BestClasses(outputs[0].values<float>(), task_, options.top);
  }
  return prediction;
}

Work Head::DecodingWork(const Signature& signature, const Placement& placement,
                        bool has_passing) const {
  if (objects_) return ObjectsWork(*objects_, task_, signature, has_passing, placement);
  const Port& first = signature.outputs[0];
  if (task_.kind == "semantic")
    return first.counted_axes.empty()
               ? ClassMapWork(first.shape, first.op->data_type(), planar_, placement)
               : Work();
  return {Effort::kScalarStep, classes_ * (2 + std::log2(classes_))};
}

}  // namespace dpuforge::vision
