// Box decoding and suppression. TFLite gives a fixed number of rows, with zeros after those found.
#include <cmath>

#include "frontend/algebra/boxes.h"
#include "frontend/algebra/indexing.h"
#include "frontend/algebra/statistics.h"
#include "frontend/tflite/custom_options.h"
#include "frontend/tflite/rules.h"

namespace dpuforge::frontend::tflite {
namespace {

constexpr int kMaxClassesApart = 1000;

Value WithZeroRows(const Value& found, int rows) {
  const Value zero = Whole(found.builder(), 0);
  const Value whole = FillTail(found, 0, zero).padded();
  Ints pads(size_t{2} * whole.rank());
  pads.at(1) = rows - whole.size(0);
  return Pad(whole, pads, PadMode::kConstant, zero);
}

// For a threshold that a value has only to reach.
Value JustBelow(Builder& builder, double threshold) {
  return Scalar(builder, std::nextafter(static_cast<float>(threshold), -INFINITY));
}

// The indices, in V5 their scores too, and their count.
Results Suppressing(const Node& n) {
  if (n.OptionalInput(5) && AsNumber(n.Input(5)) != 0)
    throw Unsupported("it lowers the scores of overlapping boxes");
  const int rows = CheckedCount(n.Int(2));
  const Value kept = KeptBoxes(LowAndHighCorners(n.x(), false), n.Input(1),
                               {.overlap = JustBelow(n.builder, NumbersOf(n.Input(3)).at(0)),
                                .floor = Reshape(n.Input(4), {}),
                                .limit = rows});
  Results results = WithZeroRows(kept, rows);
  if (n.OptionalInput(5)) results.push_back(WithZeroRows(Take(n.Input(1), 0, kept), rows));
  results.push_back(SizeOf(kept, 0));
  return results;
}

// The end of an SSD from TensorFlow's Object Detection API. Boxes have the vertical axis first.
class PostProcessing {
 public:
  explicit PostProcessing(const Node& n)
      : builder_(n.builder),
        options_(ReadNumbers(n.file.Read(n.op.custom_options()))),
        most_(Count("max_detections")),
        boxes_(Decoded(Squeeze(n.x(), {0}), n.Input(2))),
        // Any scores before those of the classes are the background's.
        scores_(Slice(Squeeze(n.Input(1), {0}), 1, -Count("num_classes"), INT32_MAX)) {
    if (scores_.rank() != 2 || scores_.size(1) != Count("num_classes"))
      throw Error("it needs one picture, and a score for each of its classes");
  }

  // The boxes, their classes, their scores and their count.
  [[nodiscard]] Results Run() const {
    const int each = Count("max_classes_per_detection");
    Results results = options_.Get("use_regular_nms", 0.0) != 0 ? ByClass() : ByBestClass(each);
    const Value count = results.back();
    for (Value& result : std::span(results).first(3))
      result = Unsqueeze(WithZeroRows(result, CheckedCount(int64_t{most_} * each)), 0);
    results.back() = Reshape(count, {1});
    return results;
  }

 private:
  [[nodiscard]] double Number(std::string_view name) const {
    if (const auto* number = options_.Find<double>(name)) return *number;
    throw Error("its option '{}' is missing or damaged", name);
  }

  [[nodiscard]] int Count(std::string_view name) const {
    const double count = Number(name);
    if (std::isnan(count) || count < 1 || count > 1e6)
      throw Error("its option '{}' cannot be {}", name, count);
    return static_cast<int>(count);
  }

  // An anchor is a centre and a size, and a box is its offsets from one.
  [[nodiscard]] Value Decoded(const Value& offsets, const Value& anchors) const {
    const auto scaled = [&](int first, std::string_view down, std::string_view across) {
      return Slice(offsets, 1, first, first + 2) /
             Floats(builder_, {2},
                    {static_cast<float>(Number(down)), static_cast<float>(Number(across))});
    };
    const Value sizes = Slice(anchors, 1, 2, 4);
    const Value centres = scaled(0, "y_scale", "x_scale") * sizes + Slice(anchors, 1, 0, 2);
    const Value halves = Function("exp", scaled(2, "h_scale", "w_scale")) * (sizes * 0.5);
    return Concat({centres - halves, centres + halves}, 1);
  }

  [[nodiscard]] Suppression Thresholds(int limit) const {
    return {.overlap = Scalar(builder_, Number("nms_iou_threshold")),
            .floor = JustBelow(builder_, Number("nms_score_threshold")),
            .limit = limit};
  }

  // Boxes suppress each other whatever their classes. Each that stays has `each` rows.
  [[nodiscard]] Results ByBestClass(int each) const {
    if (each > scores_.size(1)) throw Unsupported("it asks for more classes than it has");
    const Value kept =
        KeptBoxes(boxes_, Reduce("reduction_max", scores_, {1}, false), Thresholds(most_));
    const Results best = Sort(Take(scores_, 0, kept), 1, each, true);
    const auto rows = [&](const Value& x) { return Flatten(WithZeroRows(x, most_), 0, 1); };
    return {rows(Repeat(Unsqueeze(WithZeroRows(Take(boxes_, 0, kept), most_), 1), {1, each, 1})),
            rows(best[1]), rows(best[0]), SizeOf(kept, 0)};
  }

  // Each box is a candidate for each class.
  [[nodiscard]] Results ByClass() const {
    const int anchors = scores_.size(0);
    const int classes = scores_.size(1);
    const int limit =
        std::min(options_.Has("detections_per_class") ? Count("detections_per_class") : 100, most_);
    if (classes > kMaxClassesApart) throw Unsupported("it has over {} classes", kMaxClassesApart);
    const Value by_class = SwapAxes(scores_, 0, 1);
    Values lists;
    for (int kind = 0; kind < classes; ++kind) {
      lists.push_back(KeptBoxes(boxes_, Select(by_class, 0, kind), Thresholds(limit)) +
                      Whole(builder_, int64_t{kind} * anchors));
    }
    const Value found = Concat(lists, 0);
    const Results best = Sort(Take(Reshape(by_class, {-1}), 0, found), 0,
                              Binary("min", SizeOf(found, 0), Whole(builder_, most_)), true);
    const Value chosen = Take(found, 0, best[1]);
    const Value count = Whole(builder_, anchors);
    return {Take(boxes_, 0, Binary("remainder", chosen, count)), Binary("floor-div", chosen, count),
            best[0], SizeOf(chosen, 0)};
  }

  Builder& builder_;
  xir::Attrs options_;
  int most_;
  Value boxes_;
  Value scores_;
};

}  // namespace

std::vector<Rule> DetectionRules() {
  return {{"NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", Suppressing},
          {kPostProcessing, [](const Node& n) { return PostProcessing(n).Run(); }}};
}

}  // namespace dpuforge::frontend::tflite
