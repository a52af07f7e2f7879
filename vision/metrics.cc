#include "vision/metrics.h"

#include <algorithm>

#include "base/error.h"

namespace dpuforge::vision {
namespace {

constexpr int kMostOfAClass = 100;
constexpr int kRecalls = 101;

// Against a crowd, only the detection's own area counts.
double Ratio(double shared, double found, double real, bool crowd) {
  return shared > 0 ? shared / (crowd ? found : found + real - shared) : 0;
}

double BoxOverlap(const std::array<float, 4>& a, const std::array<double, 4>& b, bool crowd) {
  const auto side = [&](int axis) {
    return std::max(std::min<double>(a[axis + 2], b[axis + 2]) - std::max<double>(a[axis], b[axis]),
                    0.0);
  };
  const auto area = [](const auto& box) {
    return (1.0 * box[2] - box[0]) * (1.0 * box[3] - box[1]);
  };
  return Ratio(side(0) * side(1), area(a), area(b), crowd);
}

double MaskOverlap(const Mask& a, const Mask& b, bool crowd) {
  const int left = std::max(a.x, b.x);
  const int columns = std::min(a.x + a.width, b.x + b.width) - left;
  int64_t shared = 0;
  for (int64_t y = std::max(a.y, b.y); columns > 0 && y < std::min(a.y + a.height, b.y + b.height);
       ++y) {
    const uint8_t* p = &a.pixels[(y - a.y) * a.width + left - a.x];
    const uint8_t* q = &b.pixels[(y - b.y) * b.width + left - b.x];
    for (int x = 0; x < columns; ++x) shared += p[x] & q[x];
  }
  if (shared == 0) return 0;
  const auto area = [](const Mask& mask) {
    return static_cast<double>(std::ranges::count(mask.pixels, 1));
  };
  return Ratio(static_cast<double>(shared), area(a), area(b), crowd);
}

}  // namespace

double AveragePrecision::OverlapOf(const Detection& detection, const Truth& truth) const {
  if (what_ == Of::kRotatedBoxes && detection.rotated && truth.rotated)
    return Overlap(CornersOf(detection.rotated->data()), *truth.rotated);
  if (what_ == Of::kMasks && detection.mask && truth.mask)
    return MaskOverlap(*detection.mask, *truth.mask, truth.crowd);
  return BoxOverlap(detection.box, truth.box, truth.crowd);
}

void AveragePrecision::Add(std::span<const Detection> detections, std::span<const Truth> truths) {
  for (const Truth& truth : truths) {
    if (what_ == Of::kMasks && !truth.mask) throw Error("a label has no outline, which masks need");
    if (what_ == Of::kRotatedBoxes && !truth.rotated)
      throw Error("a label does not have four corners, which rotated boxes need");
    classes_[truth.class_id].objects += truth.crowd ? 0 : 1;
  }
  std::vector<std::bitset<kThresholds>> taken(truths.size());
  std::vector<double> overlaps(truths.size());
  std::map<int, int> counts;
  for (const Detection& detection : detections) {
    if (++counts[detection.class_id] > kMostOfAClass) continue;
    for (size_t i = 0; i < truths.size(); ++i)
      overlaps[i] = truths[i].class_id == detection.class_id ? OverlapOf(detection, truths[i]) : 0;
    Judged& judged = classes_[detection.class_id].found.emplace_back(Judged{detection.score});
    for (int t = 0; t < kThresholds; ++t) {
      const double least = 0.5 + t * (0.45 / (kThresholds - 1));
      std::optional<size_t> best;
      for (size_t i = 0; i < truths.size(); ++i) {
        if (overlaps[i] < least || taken[i][t]) continue;
        if (truths[i].crowd) judged.ignored.set(t);
        if (!truths[i].crowd && (!best || overlaps[i] >= overlaps[*best])) best = i;
      }
      if (!best) continue;
      taken[*best].set(t);
      judged.right.set(t);
      judged.ignored.reset(t);
    }
  }
}

// At each recall, the best precision that is reached at it or beyond.
double AveragePrecision::AreaUnderCurve(const Class& sorted, int threshold) {
  std::vector<double> precisions;  // When each object is found.
  for (double counted = 0; const Judged& judged : sorted.found) {
    counted += judged.ignored[threshold] ? 0 : 1;
    if (judged.right[threshold])
      precisions.push_back(static_cast<double>(precisions.size() + 1) / counted);
  }
  for (size_t i = precisions.size(); i-- > 1;)
    precisions[i - 1] = std::max(precisions[i - 1], precisions[i]);
  double sum = 0;
  size_t reached = 0;
  for (int r = 0; r < kRecalls; ++r) {
    while (reached < precisions.size() &&
           static_cast<double>(reached + 1) / static_cast<double>(sorted.objects) < r * 0.01)
      ++reached;
    if (reached < precisions.size()) sum += precisions[reached];
  }
  return sum / kRecalls;
}

AveragePrecision::Result AveragePrecision::Finish() const {
  Result result;
  for (auto [class_id, own] : classes_) {
    if (own.objects == 0) continue;
    std::ranges::stable_sort(own.found, std::greater<>(), &Judged::score);
    for (int t = 0; t < kThresholds; ++t) {
      const double area = AreaUnderCurve(own, t);
      result.of_classes[class_id] += area / kThresholds;
      result.map += area / kThresholds;
      if (t == 0) result.map50 += area;
      if (t == 5) result.map75 += area;
    }
  }
  if (result.of_classes.empty()) throw Error("the labels have no objects in these pictures");
  for (double* sum : {&result.map, &result.map50, &result.map75})
    *sum /= static_cast<double>(result.of_classes.size());
  return result;
}

void MeanOverlap::Add(std::span<const int16_t> predicted, std::span<const int16_t> truth) {
  for (size_t i = 0; i < truth.size(); ++i) {
    const auto [low, high] = std::minmax(predicted[i], truth[i]);
    if (low < 0) continue;
    if (high >= std::ssize(classes_)) classes_.resize(high + 1);
    ++pixels_;
    ++classes_[high].either;
    ++(low == high ? classes_[low].shared : classes_[low].either);
  }
}

MeanOverlap::Result MeanOverlap::Finish() const {
  if (pixels_ == 0) throw Error("the labels give no pixel a class");
  Result result;
  for (int i = 0; i < std::ssize(classes_); ++i) {
    if (classes_[i].either == 0) continue;
    const auto shared = static_cast<double>(classes_[i].shared);
    result.miou += result.of_classes[i] = shared / static_cast<double>(classes_[i].either);
    result.pixel_accuracy += shared / static_cast<double>(pixels_);
  }
  result.miou /= static_cast<double>(result.of_classes.size());
  return result;
}

}  // namespace dpuforge::vision
