// What a model's outputs mean. An xmodel records it.
#pragma once

#include <string>
#include <vector>

#include "op_registry/model/signature.h"

namespace dpuforge::vision {

struct Task {
  // "classify", "detect", "obb", "segment", "pose" or "semantic". Empty if it is not known.
  std::string kind = {};
  // For the four that find objects: "yolov5", "yolov8", "yolox", "boxes", "ssd" or "tflite".
  std::string head = {};
  std::vector<std::string> names = {};  // Of all classes, or none.
  std::vector<int> keypoints = {};      // For "pose": how many, and 2 or 3 values for each.

  // Throws Error if the text is damaged.
  [[nodiscard]] static Task FromJson(const std::string& text);
  [[nodiscard]] std::string ToJson() const;

  [[nodiscard]] bool finds_objects() const;
  [[nodiscard]] std::string NameOf(int class_id) const;
  // Throws UsageError for a value that no model could have.
  void Check() const;
  bool operator==(const Task&) const = default;
};

// Whether the model has one output, with a score for each class.
[[nodiscard]] bool IsClassifier(const Signature& signature);

// What the model records. A classifier is known by its output alone.
[[nodiscard]] Task TaskOf(const xir::Graph& graph);

// Records the members of `given` that are set, over what is recorded already. A YOLO head also
// brings its usual preprocessing to a model that has none. Throws Error if the result does not fit
// the model's outputs.
void RecordTask(xir::Graph& graph, const Task& given);

}  // namespace dpuforge::vision
