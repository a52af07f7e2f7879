// How good predictions are: COCO's mean average precision, and the mean overlap of class maps.
#pragma once

#include <dpuforge/prediction.h>

#include <bitset>
#include <map>
#include <span>

#include "op_registry/numeric/boxes.h"

namespace dpuforge::vision {

// An object that is really in a picture.
struct Truth {
  int class_id;
  std::array<double, 4> box;  // x0, y0, x1, y1.
  std::optional<Corners> rotated = {};
  std::optional<Mask> mask = {};
  bool crowd = false;  // It need not be found, and what lies in it is not held against a model.
};

class AveragePrecision {
 public:
  enum class Of : uint8_t { kBoxes, kRotatedBoxes, kMasks };
  static constexpr int kThresholds = 10;  // The overlaps 0.5, 0.55 and so on to 0.95.

  // Fractions. The means are over the classes that have true objects.
  struct Result {
    double map = 0;
    double map50 = 0;
    double map75 = 0;
    std::map<int, double> of_classes = {};
  };

  explicit AveragePrecision(Of what) : what_(what) {}

  // One picture. `detections` are by falling score, and the best 100 of each class count. Throws
  // Error if a true object lacks what is compared.
  void Add(std::span<const Detection> detections, std::span<const Truth> truths);
  // Throws Error if there has been no true object.
  [[nodiscard]] Result Finish() const;

 private:
  struct Judged {
    float score;
    std::bitset<kThresholds> right = {};
    std::bitset<kThresholds> ignored = {};
  };
  struct Class {
    int64_t objects = 0;
    std::vector<Judged> found;
  };

  [[nodiscard]] double OverlapOf(const Detection& detection, const Truth& truth) const;
  [[nodiscard]] static double AreaUnderCurve(const Class& sorted, int threshold);

  Of what_;
  std::map<int, Class> classes_;
};

class MeanOverlap {
 public:
  struct Result {
    double miou = 0;  // Over the classes that are in the truth or in a prediction.
    double pixel_accuracy = 0;
    std::map<int, double> of_classes = {};
  };

  // One picture. A pixel is left out if either class is negative.
  void Add(std::span<const int16_t> predicted, std::span<const int16_t> truth);
  // Throws Error if there has been no pixel.
  [[nodiscard]] Result Finish() const;

 private:
  struct Counts {
    int64_t shared = 0;
    int64_t either = 0;
  };
  std::vector<Counts> classes_;
  int64_t pixels_ = 0;
};

}  // namespace dpuforge::vision
