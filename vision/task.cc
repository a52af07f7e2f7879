#include "vision/task.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "vision/head.h"
#include "vision/preprocessing.h"

namespace dpuforge::vision {
namespace {

using Json = nlohmann::json;

void CheckChoice(const char* what, const std::string& value,
                 const std::vector<std::string>& choices) {
  if (value.empty() || std::ranges::count(choices, value) > 0) return;
  throw UsageError("the {} cannot be '{}'{}; give one of {}", what, value,
                   Suggestion(value, choices), Join(choices, ", "));
}

Task Recorded(const xir::Graph& graph) {
  return graph.attrs.Has(kTaskAttr) ? Task::FromJson(graph.attrs.Get<std::string>(kTaskAttr))
                                    : Task();
}

}  // namespace

Task Task::FromJson(const std::string& text) {
  try {
    const Json json = Json::parse(text);
    Task task = {json.at("task"), json.at("head"), json.at("names"), json.at("keypoints")};
    task.Check();
    return task;
  } catch (const Json::exception& error) {
    throw Error("the recorded task is damaged ({})", error.what());
  }
}

std::string Task::ToJson() const {
  return Json{{"task", kind}, {"head", head}, {"names", names}, {"keypoints", keypoints}}.dump(
      -1, ' ', false, Json::error_handler_t::replace);
}

bool Task::finds_objects() const {
  return !kind.empty() && kind != "classify" && kind != "semantic";
}

std::string Task::NameOf(int class_id) const {
  return class_id >= 0 && class_id < std::ssize(names) ? names[class_id] : std::to_string(class_id);
}

void Task::Check() const {
  CheckChoice("task", kind, {"classify", "detect", "obb", "segment", "pose", "semantic"});
  CheckChoice("head", head, {"yolov5", "yolov8", "yolox", "boxes", "ssd", "tflite"});
  if (!keypoints.empty() && (keypoints.size() != 2 || keypoints[0] < 1 || keypoints[0] > 10000 ||
                             keypoints[1] < 2 || keypoints[1] > 3))
    throw UsageError("keypoints cannot be {}; give their number and 2 or 3, such as 17,3",
                     ListText(keypoints));
}

bool IsClassifier(const Signature& signature) {
  const Port& port = signature.outputs[0];
  return signature.outputs.size() == 1 && port.shape.size() >= 2 && port.shape[0] == 1 &&
         port.op->data_type() == xir::kFloat32 && port.counted_axes.empty() &&
         std::ranges::count_if(port.shape, [](int extent) { return extent > 1; }) == 1;
}

Task TaskOf(const xir::Graph& graph) {
  Task task = Recorded(graph);
  return task.kind.empty() && IsClassifier(SignatureOf(graph)) ? Task{"classify"} : task;
}

void RecordTask(xir::Graph& graph, const Task& given) {
  given.Check();
  if (given == Task()) return;
  Task task = Recorded(graph);
  if (!given.kind.empty()) task.kind = given.kind;
  if (!given.head.empty() || !task.finds_objects()) task.head = given.head;
  if (!given.names.empty()) task.names = given.names;
  if (!given.keypoints.empty() || task.kind != "pose") task.keypoints = given.keypoints;
  if (task.kind.empty() && !task.head.empty()) task.kind = "detect";
  const Signature signature = SignatureOf(graph);
  if (task.kind.empty() && IsClassifier(signature)) task.kind = "classify";
  if (!task.finds_objects() && !task.head.empty())
    throw UsageError("the task '{}' has no heads to choose from; leave the head out", task.kind);
  if (task.kind != "pose" && !task.keypoints.empty())
    throw UsageError("keypoints need the task 'pose'");
  if (task.kind.empty())
    throw UsageError("class names need a task, and the model records none; give --task and --head");
  (void)Head(task, signature);
  graph.attrs.Set(kTaskAttr, task.ToJson());
  if (!graph.attrs.Has(kPreprocessingAttr) && (task.head == "yolov5" || task.head == "yolov8"))
    graph.attrs.Set(kPreprocessingAttr, Preprocessing{.fit = "letterbox"}.ToJson());
  if (!graph.attrs.Has(kPreprocessingAttr) && task.head == "yolox")
    graph.attrs.Set(kPreprocessingAttr,
                    Preprocessing{.divisor = 1, .bgr = true, .fit = "corner"}.ToJson());
}

}  // namespace dpuforge::vision
