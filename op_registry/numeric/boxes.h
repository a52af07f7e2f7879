// The overlap of boxes, and non-maximum suppression.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace dpuforge {

// Intersection over union of two boxes that are each x0, y0, x1, y1. It is NaN for two empty ones.
[[nodiscard]] float UprightOverlap(const float* a, const float* b);

// A rotated box is x, y, width, height and an angle in radians, which turns the x axis towards the
// y axis.
using Corners = std::array<std::array<double, 2>, 4>;
[[nodiscard]] Corners CornersOf(const float* box);

// The upright box around them, as x0, y0, x1, y1.
[[nodiscard]] std::array<double, 4> Around(std::span<const std::array<double, 2>> points);

// Intersection over union of two convex quadrilaterals; 0 if either is empty or not finite.
[[nodiscard]] double Overlap(const Corners& a, const Corners& b);

struct Candidates {
  std::span<const float> scores;
  const float* boxes;  // One for each score.
  bool rotated = false;
  const int64_t* groups = nullptr;  // If there are any, a box suppresses only within its own.
};

// Indices by falling score. NaN comes first, and of equal scores the earlier one. A score that is
// at most `floor` is left out, unless that is NaN.
[[nodiscard]] std::vector<int> RankScores(std::span<const float> scores, float floor);

// Goes through `ranked`, and keeps each box that no kept one overlaps by more than `threshold`,
// until it has `limit` of them.
[[nodiscard]] std::vector<int> Suppress(const Candidates& candidates, std::span<const int> ranked,
                                        float threshold, size_t limit);

// The float with which `overlap > threshold` gives what it would with the double.
[[nodiscard]] float AsThreshold(double threshold);

}  // namespace dpuforge
