#include "vision/object_layout.h"

#include <algorithm>

#include "base/math.h"
#include "base/text.h"
#include "vision/picture_input.h"

namespace dpuforge::vision {
namespace {

constexpr float kUsualIou = 0.45F;
constexpr float kUltralyticsIou = 0.7F;

// Without a batch axis.
xir::Shape ShapeOf(const Port& port, size_t rank) {
  xir::Shape shape = port.shape;
  if (shape.size() == rank + 1 && shape[0] == 1) shape.erase(shape.begin());
  return shape.size() == rank ? shape : xir::Shape();
}

bool IsFloat(const Port& port) { return port.op->data_type() == xir::kFloat32; }

// The values in each row of a float matrix, or 0 if it is none or their number may vary.
int WidthOf(const Port& port) {
  const xir::Shape shape = ShapeOf(port, 2);
  const bool varies = std::ranges::count(port.counted_axes, std::ssize(port.shape) - 1) > 0;
  return shape.empty() || !IsFloat(port) || varies ? 0 : shape[1];
}

class Finder {
 public:
  Finder(const Task& task, const Signature& signature, ObjectLayout& layout)
      : task_(task), signature_(signature), layout_(layout), rotated_(task.kind == "obb") {
    for (size_t i = 0; i < signature.outputs.size(); ++i) rest_.push_back(i);
  }

  void Find() {
    if (task_.head.empty()) {
      throw UsageError(
          "the task '{}' needs a head, which says how the outputs hold the boxes: yolov5, yolov8, "
          "yolox, boxes, ssd or tflite",
          task_.kind);
    }
    if (task_.kind == "segment") FindPrototypes();
    if (task_.kind == "pose" && task_.keypoints.empty())
      throw UsageError("the task 'pose' needs keypoints: their number and 2 or 3, such as 17,3");
    if (task_.kind == "pose") extras_ = task_.keypoints[0] * task_.keypoints[1];
    if (task_.head == "tflite") return FindPostProcessed();
    if (task_.head != "boxes" && task_.head != "ssd") return FindGrid();
    rest_.size() == 1 && task_.head == "boxes" ? FindFinishedRows() : FindSeparate();
  }

 private:
  [[noreturn]] void Refuse(const std::string& needed) const {
    std::vector<std::string> outputs;
    outputs.reserve(signature_.outputs.size());
    for (const Port& port : signature_.outputs)
      outputs.push_back(fmt::format("'{}' {}", port.name, ListText(port.shape)));
    throw Error("the head '{}' needs {} for the task '{}', but the model gives {}", task_.head,
                needed, task_.kind, Join(outputs, ", "));
  }

  [[nodiscard]] const Port& At(size_t output) const { return signature_.outputs[output]; }

  // The one output that passes the test, or the one of them that has `word` in its name.
  template <class Test>
  std::optional<size_t> Take(const Test& test, std::string_view word = "") {
    std::vector<size_t> found;
    std::ranges::copy_if(rest_, std::back_inserter(found), [&](size_t i) { return test(At(i)); });
    if (found.size() > 1)
      std::erase_if(found,
                    [&](size_t i) { return ToLower(At(i).name).find(word) == std::string::npos; });
    if (found.size() != 1) return std::nullopt;
    std::erase(rest_, found[0]);
    return found[0];
  }

  void FindPrototypes() {
    const auto output = Take([](const Port& port) {
      return port.shape.size() == 4 && port.shape[0] == 1 && IsFloat(port) &&
             port.counted_axes.empty();
    });
    if (!output) Refuse("one output of the masks' prototypes, as [1, count, height, width]");
    layout_.prototypes = *output;
    extras_ = At(*output).shape[1];
  }

  void FindGrid() {
    const bool v8 = task_.head == "yolov8";
    const int fixed = (v8 ? 4 : 5) + (rotated_ ? 1 : 0) + extras_;
    const auto output =
        Take([](const Port& port) { return WidthOf(port) > 0 && port.counted_axes.empty(); });
    const xir::Shape shape = output ? ShapeOf(At(*output), 2) : xir::Shape{0, 0};
    const int values = shape[v8 ? 0 : 1];
    const int cells = shape[v8 ? 1 : 0];
    layout_.classes = values - fixed;
    // With more values than cells, the axes are most likely those of another head.
    const bool plausible =
        task_.names.empty() ? values <= cells : std::ssize(task_.names) == layout_.classes;
    if (!output || layout_.classes < 1 || !plausible || (rotated_ && !v8)) {
      const std::string classes =
          task_.names.empty() ? "classes" : fmt::format("{} classes", task_.names.size());
      Refuse(rotated_ && !v8 ? "to be yolov8 or boxes"
             : v8            ? fmt::format("one output [1, {} + {}, cells]", fixed, classes)
                             : fmt::format("one output [1, cells, {} + {}]", fixed, classes));
    }
    layout_.form = ObjectLayout::Boxes::kCentred;
    layout_.transposed = v8;
    layout_.gaussian = rotated_;
    layout_.usual_iou = v8 ? kUltralyticsIou : kUsualIou;
    layout_.box = {*output, 0, 4};
    layout_.objectness = {*output, 4, v8 ? 0 : 1};
    layout_.scores = {*output, v8 ? 4 : 5, layout_.classes};
    layout_.extras = {*output, values - extras_, extras_};
    layout_.angle = {*output, values - 1, rotated_ ? 1 : 0};
    const auto rank = static_cast<int>(At(*output).shape.size());
    layout_.grid = {*output, rank - (v8 ? 1 : 2), 4, v8 ? layout_.classes : 1};
    if (task_.head == "yolox") ListCells(cells);
  }

  void ListCells(int count) {
    const PictureFormat input(signature_.inputs.at(0));
    layout_.form = ObjectLayout::Boxes::kFromCell;
    for (int stride = 8; stride <= 64 && std::ssize(layout_.cells) < count; stride *= 2) {
      for (int y = 0; y < CeilDiv(input.height, stride); ++y) {
        for (int x = 0; x < CeilDiv(input.width, stride); ++x)
          layout_.cells.push_back(
              {static_cast<float>(x), static_cast<float>(y), static_cast<float>(stride)});
      }
    }
    if (std::ssize(layout_.cells) != count || extras_ > 0)
      Refuse("a row of a box and scores for each cell at the strides 8, 16 and 32");
  }

  void FindFinishedRows() {
    const size_t output = rest_[0];
    const int width = 6 + (rotated_ ? 1 : 0) + extras_;
    if (WidthOf(At(output)) != width)
      Refuse(
          fmt::format("rows of {} values that start with a box, a score and a class, or else boxes "
                      "and scores apart",
                      width));
    if (rotated_) layout_.form = ObjectLayout::Boxes::kCentred;
    layout_.box = {output, 0, 4};
    layout_.scores = {output, 4, 1};
    layout_.label = {output, 5, 1};
    layout_.angle = {output, 6, rotated_ ? 1 : 0};
    layout_.extras = {output, 6, extras_};
  }

  // TensorFlow 1 gives boxes, classes, scores and a count, and 2 scores, boxes, a count and
  // classes.
  void FindPostProcessed() {
    const size_t boxes = rest_.size() == 4 && WidthOf(At(1)) == 4 ? 1 : 0;
    const size_t labels = boxes == 0 ? 1 : 3;
    const size_t scores = boxes == 0 ? 2 : 0;
    const auto is_list = [&](size_t i) {
      return ShapeOf(At(i), 1) == xir::Shape{ShapeOf(At(boxes), 2)[0]} && IsFloat(At(i));
    };
    if (rest_.size() != 4 || WidthOf(At(boxes)) != 4 || !is_list(labels) || !is_list(scores) ||
        task_.kind != "detect")
      Refuse("boxes [1, N, 4], classes [1, N], scores [1, N] and a count");
    layout_.form = ObjectLayout::Boxes::kRelativeCorners;
    layout_.y_first = true;
    layout_.box = {boxes, 0, 4};
    layout_.label = {labels, 0, 1};
    layout_.scores = {scores, 0, 1};
  }

  void FindSeparate() {
    const int width = rotated_ ? 5 : 4;
    const auto boxes = Take([&](const Port& port) { return WidthOf(port) == width; }, "box");
    const int rows = boxes ? ShapeOf(At(*boxes), 2)[0] : 0;
    const auto is_list = [&](const Port& port) { return ShapeOf(port, 1) == xir::Shape{rows}; };
    const auto scores = Take(
        [&](const Port& port) {
          return IsFloat(port) &&
                 (is_list(port) || (WidthOf(port) > 0 && ShapeOf(port, 2)[0] == rows));
        },
        "score");
    if (!boxes || !scores || extras_ > 0) {
      Refuse(fmt::format(
          "boxes [N, {}] with scores [N, classes], or with scores [N] and classes [N]; if "
          "shapes do not tell them apart, their names must have 'box' and 'score'",
          width));
    }
    if (rotated_) layout_.form = ObjectLayout::Boxes::kCentred;
    layout_.box = {*boxes, 0, 4};
    layout_.angle = {*boxes, 4, rotated_ ? 1 : 0};
    layout_.classes = is_list(At(*scores)) ? 1 : WidthOf(At(*scores));
    layout_.scores = {*scores, 0, layout_.classes};
    layout_.usual_iou = kUsualIou;
    if (const auto labels = Take(is_list, "label"); labels && layout_.classes == 1) {
      layout_.label = {*labels, 0, 1};
      layout_.classes = 0;
      layout_.usual_iou.reset();
    }
    if (task_.head != "ssd") return;
    if (layout_.classes < 2 || rotated_)
      Refuse("upright boxes, and scores for the background and each class");
    layout_.form = ObjectLayout::Boxes::kRelativeCorners;
    layout_.first_class = 1;
  }

  const Task& task_;
  const Signature& signature_;
  ObjectLayout& layout_;
  bool rotated_;
  int extras_ = 0;
  std::vector<size_t> rest_;  // The outputs that have no role yet.
};

}  // namespace

ObjectLayout::ObjectLayout(const Task& task, const Signature& signature) {
  Finder(task, signature, *this).Find();
}

}  // namespace dpuforge::vision
