#include "op_registry/numeric/boxes.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/interrupt.h"

namespace dpuforge {
namespace {

using Point = std::array<double, 2>;

// Twice the area of the triangle, with the sign of its turn.
double Turn(const Point& a, const Point& b, const Point& c) {
  return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
}

double SignedArea(std::span<const Point> polygon) {
  double twice = 0;
  for (size_t i = 2; i < polygon.size(); ++i) twice += Turn(polygon[0], polygon[i - 1], polygon[i]);
  return twice / 2;
}

// The area of what is left of `subject` after a cut along each edge of `window`.
double SharedArea(const Corners& subject, const Corners& window, double orientation) {
  constexpr size_t kMaxPoints = 64;  // Rounding may let each cut double them.
  std::array<Point, kMaxPoints> first;
  std::array<Point, kMaxPoints> second;
  Point* points = first.data();
  Point* kept = second.data();
  size_t count = std::ranges::copy(subject, points).out - points;
  for (size_t edge = 0; edge < window.size(); ++edge) {
    const auto depth = [&](const Point& point) {
      return orientation * Turn(window[edge], window[(edge + 1) % window.size()], point);
    };
    size_t size = 0;
    for (size_t i = 0; i < count; ++i) {
      const Point& from = points[i];
      const Point& to = points[(i + 1) % count];
      if (depth(from) >= 0) kept[size++] = from;
      if ((depth(from) >= 0) == (depth(to) >= 0)) continue;
      const double share = depth(from) / (depth(from) - depth(to));
      kept[size++] = {std::lerp(from[0], to[0], share), std::lerp(from[1], to[1], share)};
    }
    std::swap(points, kept);
    count = size;
  }
  return std::abs(SignedArea({points, count}));
}

bool AreApart(const std::array<double, 4>& a, const std::array<double, 4>& b) {
  return a[2] <= b[0] || b[2] <= a[0] || a[3] <= b[1] || b[3] <= a[1];
}

template <class Shape, class ShapeOf, class OverlapOf>
std::vector<int> Greedy(const int64_t* groups, std::span<const int> ranked, float threshold,
                        size_t limit, const ShapeOf& shape_of, const OverlapOf& overlap) {
  std::vector<int> kept;
  std::unordered_map<int64_t, std::vector<Shape>> rivals;
  for (size_t i = 0; i < ranked.size() && kept.size() < limit; ++i) {
    if (i % 1024 == 1023) CheckInterrupt();
    const Shape shape = shape_of(ranked[i]);
    std::vector<Shape>& own = rivals[groups != nullptr ? groups[ranked[i]] : 0];
    if (std::ranges::any_of(own, [&](const Shape& x) { return overlap(x, shape) > threshold; }))
      continue;
    own.push_back(shape);
    kept.push_back(ranked[i]);
  }
  return kept;
}

}  // namespace

float UprightOverlap(const float* a, const float* b) {
  const auto side = [&](int axis) {
    return std::max(0.0F, std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]));
  };
  const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const float shared = side(0) * side(1);
  return shared / (area(a) + area(b) - shared);
}

Corners CornersOf(const float* box) {
  const double cosine = std::cos(double{box[4]});
  const double sine = std::sin(double{box[4]});
  Corners corners = {{{-0.5, -0.5}, {0.5, -0.5}, {0.5, 0.5}, {-0.5, 0.5}}};
  for (Point& corner : corners) {
    const double x = corner[0] * box[2];
    const double y = corner[1] * box[3];
    corner = {box[0] + x * cosine - y * sine, box[1] + x * sine + y * cosine};
  }
  return corners;
}

std::array<double, 4> Around(std::span<const Point> points) {
  std::array<double, 4> box = {INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (const auto& [x, y] : points)
    box = {std::min(box[0], x), std::min(box[1], y), std::max(box[2], x), std::max(box[3], y)};
  return box;
}

double Overlap(const Corners& a, const Corners& b) {
  const double area_a = std::abs(SignedArea(a));
  const double area_b = SignedArea(b);
  if (!std::isnormal(area_a * area_b) || AreApart(Around(a), Around(b))) return 0;
  const double shared = std::min({SharedArea(a, b, area_b > 0 ? 1 : -1), area_a, std::abs(area_b)});
  return shared / (area_a + std::abs(area_b) - shared);
}

std::vector<int> RankScores(std::span<const float> scores, float floor) {
  std::vector<int> ranked;
  for (int i = 0; i < std::ssize(scores); ++i) {
    if (std::isnan(floor) || scores[i] > floor) ranked.push_back(i);
  }
  std::ranges::stable_sort(ranked, [&](int a, int b) {
    return scores[a] > scores[b] || (std::isnan(scores[a]) && !std::isnan(scores[b]));
  });
  return ranked;
}

std::vector<int> Suppress(const Candidates& candidates, std::span<const int> ranked,
                          float threshold, size_t limit) {
  const float* boxes = candidates.boxes;
  if (candidates.rotated) {
    return Greedy<Corners>(
        candidates.groups, ranked, threshold, limit,
        [&](int64_t index) { return CornersOf(boxes + 5 * index); }, Overlap);
  }
  return Greedy<const float*>(
      candidates.groups, ranked, threshold, limit, [&](int64_t index) { return boxes + 4 * index; },
      UprightOverlap);
}

float AsThreshold(double threshold) {
  const auto nearest = static_cast<float>(threshold);
  return nearest > threshold ? std::nextafter(nearest, -INFINITY) : nearest;
}

}  // namespace dpuforge
