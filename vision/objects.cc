#include "vision/objects.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>
#include <unordered_map>

#include "op_registry/numeric/boxes.h"
#include "vision/masks.h"

namespace dpuforge::vision {
namespace {

constexpr size_t kMostCandidates = 30000;  // Suppression takes quadratic time.

// Reads some columns of an output, of any type.
class Table {
 public:
  Table(const ObjectLayout& layout, const Columns& columns, std::span<const Array> outputs,
        const CellRows* passing) {
    if (columns.count == 0) return;
    const Array& array = outputs[columns.output];
    std::span<const float> values;
    if (passing != nullptr) {
      values = passing->values;
      rows_ = std::ssize(passing->cells);
    } else {
      if (array.type != xir::kFloat32) {
        DispatchType(array.type, [&]<class T>(T) {
          converted_.assign(array.values<T>().begin(), array.values<T>().end());
        });
      }
      values = array.type == xir::kFloat32 ? array.values<float>() : converted_;
      const bool list = columns.count == 1 && columns.first == 0;
      rows_ = list ? array.elements() : array.shape.end()[layout.transposed ? -1 : -2];
    }
    if (rows_ == 0) return;
    const bool transposed = layout.transposed && passing == nullptr;
    row_step_ = transposed ? 1 : std::ssize(values) / rows_;
    column_step_ = transposed ? rows_ : 1;
    first_ = values.data() + columns.first * column_step_;
  }

  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] float operator()(int64_t row, int column = 0) const {
    return first_[row * row_step_ + column * column_step_];
  }

  // Of each row. The loops follow the memory.
  [[nodiscard]] std::vector<float> Largest(int from, int to) const {
    std::vector<float> largest(rows_, -INFINITY);
    float* const best = largest.data();
    for (int column = from; row_step_ == 1 && column < to; ++column) {
      const float* values = first_ + column * column_step_;
      for (int64_t row = 0; row < rows_; ++row)
        best[row] = values[row] > best[row] ? values[row] : best[row];
    }
    for (int64_t row = 0; row_step_ != 1 && row < rows_; ++row) {
      for (int column = from; column < to; ++column)
        best[row] = std::max(best[row], (*this)(row, column));
    }
    return largest;
  }

 private:
  std::vector<float> converted_;
  const float* first_ = nullptr;
  int64_t rows_ = 0;
  int64_t row_step_ = 0;
  int64_t column_step_ = 0;
};

// A rotated box as the normal distribution that has its centre and its moments.
struct Blob {
  explicit Blob(const float* box) : x(box[0]), y(box[1]) {
    const double along = 1.0 * box[2] * box[2] / 12;
    const double across = 1.0 * box[3] * box[3] / 12;
    const double mean = (along + across) / 2;
    const double spread = (along - across) / 2;
    xx = mean + spread * std::cos(2.0 * box[4]);
    yy = mean - spread * std::cos(2.0 * box[4]);
    xy = spread * std::sin(2.0 * box[4]);
    root = std::sqrt(along * across);
  }

  // One less the Hellinger distance, which is known as ProbIoU.
  [[nodiscard]] double Likeness(const Blob& other) const {
    const double a = xx + other.xx;
    const double b = yy + other.yy;
    const double c = xy + other.xy;
    const double dx = x - other.x;
    const double dy = y - other.y;
    const double determinant = a * b - c * c;
    const double apart = (b * dx * dx - 2 * c * dx * dy + a * dy * dy) / (4 * determinant);
    const double affinity = std::exp(-apart) * std::sqrt(4 * root * other.root / determinant);
    return 1 - std::sqrt(std::max(1 - affinity, 0.0));
  }

  double x, y, xx, yy, xy;
  double root;  // Of the covariance's determinant.
};

// In Ultralytics' rule for rotated boxes, a box that is suppressed still suppresses others.
std::vector<int> SuppressBlobs(const Candidates& all, std::span<const int> ranked, float threshold,
                               size_t limit) {
  std::vector<int> kept;
  std::unordered_map<int64_t, std::vector<Blob>> better;
  for (size_t i = 0; i < ranked.size() && kept.size() < limit; ++i) {
    const Blob blob(all.boxes + int64_t{5} * ranked[i]);
    std::vector<Blob>& own = better[all.groups[ranked[i]]];
    if (std::ranges::none_of(own, [&](const Blob& x) { return x.Likeness(blob) > threshold; }))
      kept.push_back(ranked[i]);
    own.push_back(blob);
  }
  return kept;
}

// The rows whose scores pass, with their boxes in the input's pixels.
class Finds {
 public:
  Finds(const ObjectLayout& layout, std::span<const Array> outputs, const CellRows* passing,
        const Placement& placement, float confidence)
      : layout_(layout),
        boxes_(layout, layout.box, outputs, passing),
        angles_(layout, layout.angle, outputs, passing),
        passing_(passing),
        placement_(placement) {
    const Table class_scores(layout, layout.scores, outputs, passing);
    const Table objectness(layout, layout.objectness, outputs, passing);
    const Table labels(layout, layout.label, outputs, passing);
    const bool labelled = layout.label.count > 0;
    if (class_scores.rows() != boxes_.rows() || (labelled && labels.rows() != boxes_.rows()))
      throw Error("the model gives {} boxes but {} scores; check its head", boxes_.rows(),
                  class_scores.rows());
    const std::vector<float> best = class_scores.Largest(layout.first_class, layout.scores.count);
    for (int row = 0; row < std::ssize(best); ++row) {
      const float factor = layout.objectness.count > 0 ? objectness(row) : 1;
      const bool passes =
          best[row] * factor > confidence && (layout.objectness.count == 0 || factor > confidence);
      if (!passes) continue;
      int column = layout.first_class;
      while (column + 1 < layout.scores.count && class_scores(row, column) != best[row]) ++column;
      if (labelled && !(std::abs(labels(row)) < 1e9F)) continue;
      Add(row, best[row] * factor, labelled ? static_cast<int>(labels(row)) : column);
    }
  }

  [[nodiscard]] bool rotated() const { return layout_.angle.count > 0; }
  [[nodiscard]] const float* box(size_t index) const { return &boxes[index * (rotated() ? 5 : 4)]; }

  std::vector<int> rows;
  std::vector<float> scores;
  std::vector<int64_t> classes;
  std::vector<float> boxes;

 private:
  void Add(int row, float score, int class_id) {
    using Boxes = ObjectLayout::Boxes;
    std::array<float, 5> box = {boxes_(row, 0), boxes_(row, 1), boxes_(row, 2), boxes_(row, 3),
                                rotated() ? angles_(row) : 0};
    if (layout_.y_first) box = {box[1], box[0], box[3], box[2], 0};
    for (int axis = 0; axis < 2; ++axis) {
      float& place = box[axis];
      float& size = box[axis + 2];
      if (layout_.form == Boxes::kFromCell) {
        const auto& cell = layout_.cells[passing_ != nullptr ? passing_->cells[row] : row];
        place = (place + cell[axis]) * cell[2];
        size = std::exp(size) * cell[2];
      }
      if (layout_.form == Boxes::kRelativeCorners) {
        const auto input = static_cast<float>((axis == 0 ? placement_.x : placement_.y).input);
        place *= input;
        size *= input;
      } else if (layout_.form != Boxes::kCorners && !rotated()) {
        std::tie(place, size) = std::pair(place - size / 2, place + size / 2);
      }
    }
    if (!std::ranges::all_of(box, [](float x) { return std::isfinite(x); })) return;
    rows.push_back(row);
    scores.push_back(score);
    classes.push_back(class_id);
    boxes.insert(boxes.end(), box.begin(), box.end() - (rotated() ? 0 : 1));
  }

  const ObjectLayout& layout_;
  Table boxes_;
  Table angles_;
  const CellRows* passing_;
  const Placement& placement_;
};

float Inside(const AxisFit& axis, double place) {
  return static_cast<float>(std::clamp<double>(place, 0, axis.source));
}

float Back(const AxisFit& axis, float place) { return Inside(axis, axis.ToPicture(place)); }

// If the picture was stretched, the sides are no longer at a right angle, and the width's one
// leads.
void PlaceRotated(const float* box, const Placement& placement, Detection& detection) {
  const auto [x, y] = placement;
  const double cosine = std::cos(box[4]);
  const double sine = std::sin(box[4]);
  const double turn = std::atan2(sine * y.step(), cosine * x.step()) - box[4];
  const auto& placed = detection.rotated.emplace(
      std::array{static_cast<float>(x.ToPicture(box[0])), static_cast<float>(y.ToPicture(box[1])),
                 static_cast<float>(box[2] * std::hypot(cosine * x.step(), sine * y.step())),
                 static_cast<float>(box[3] * std::hypot(sine * x.step(), cosine * y.step())),
                 static_cast<float>(box[4] + std::remainder(turn, 2 * std::numbers::pi))});
  const std::array<double, 4> around = Around(CornersOf(placed.data()));
  detection.box = {Inside(x, around[0]), Inside(y, around[1]), Inside(x, around[2]),
                   Inside(y, around[3])};
}

}  // namespace

std::vector<Detection> FindObjects(const ObjectLayout& layout, const Task& task,
                                   std::span<const Array> outputs, const CellRows* passing,
                                   const Placement& placement, const PredictOptions& options) {
  const Finds finds(layout, outputs, passing, placement, options.confidence);
  std::vector<int> kept = RankScores(finds.scores, NAN);
  kept.resize(std::min(kept.size(), kMostCandidates));
  if (const std::optional<float> iou = options.iou ? options.iou : layout.usual_iou) {
    const Candidates all = {finds.scores, finds.boxes.data(), finds.rotated(),
                            finds.classes.data()};
    kept = (layout.gaussian ? SuppressBlobs : Suppress)(all, kept, *iou, options.max_detections);
  }
  kept.resize(std::min(kept.size(), options.max_detections));

  const Table extras(layout, layout.extras, outputs, passing);
  std::vector<float> values(layout.extras.count);
  std::vector<Detection> detections;
  for (const int index : kept) {
    const auto class_id = static_cast<int>(finds.classes[index]);
    const float* box = finds.box(index);
    Detection detection = {{Back(placement.x, box[0]), Back(placement.y, box[1]),
                            Back(placement.x, box[2]), Back(placement.y, box[3])},
                           finds.scores[index],
                           class_id,
                           task.NameOf(class_id)};
    if (finds.rotated()) PlaceRotated(box, placement, detection);
    for (int i = 0; i < layout.extras.count; ++i) values[i] = extras(finds.rows[index], i);
    for (size_t at = 0; task.kind == "pose" && at < values.size(); at += task.keypoints[1]) {
      detection.keypoints.push_back({Back(placement.x, values[at]),
                                     Back(placement.y, values[at + 1]),
                                     task.keypoints[1] == 3 ? values[at + 2] : 1});
    }
    if (task.kind == "segment") {
      detection.mask = InstanceMask(outputs[layout.prototypes], values, detection.box, placement);
      if (std::ranges::count(detection.mask->pixels, 1) == 0) continue;
    }
    detections.push_back(std::move(detection));
  }
  return detections;
}

Work ObjectsWork(const ObjectLayout& layout, const Task& task, const Signature& signature,
                 bool has_passing, const Placement& placement) {
  const xir::Shape& boxes = signature.outputs[layout.box.output].shape;
  const double rows = has_passing ? kUsualCandidates : boxes.end()[layout.transposed ? -1 : -2];
  const double candidates = std::min(rows, kUsualCandidates);
  const bool in_vectors = layout.transposed && !has_passing;
  Work work(
      {{in_vectors ? Effort::kVectorStep : Effort::kScalarStep, rows * layout.scores.count},
       {Effort::kScalarStep, 2 * rows},
       // Each finds its class, is copied and ranked, and meets the objects' boxes.
       {Effort::kScalarStep, candidates * (layout.scores.count / 2.0 + 30 + 4 * kUsualObjects)},
       {Effort::kLibraryCall, layout.angle.count * candidates * kUsualObjects},
       {Effort::kScalarStep, kUsualObjects * (50 + 4.0 * layout.extras.count)}});
  work.bytes = rows * layout.scores.count * sizeof(float);
  if (task.kind == "segment")
    work.Add(MaskWork(signature.outputs[layout.prototypes].shape, placement), kUsualObjects);
  return work;
}

}  // namespace dpuforge::vision
