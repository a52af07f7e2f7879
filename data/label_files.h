// The labels of one picture: a text file of objects, or a map of classes.
#pragma once

#include <map>
#include <optional>

#include "vision/metrics.h"
#include "vision/task.h"

namespace dpuforge::data {

// From a data set's class numbers to the model's.
struct ClassNumbers {
  // Throws Error if the model has no such class.
  [[nodiscard]] int operator()(int64_t number) const;

  std::optional<std::map<int64_t, int>> matched;  // Without it, they are the same.
  int count;                                      // Of the model's classes, or 0.
};

// Each line is a class and then, as shares of the picture, a box's centre and size, perhaps with
// key points, or else the corners of an outline.
[[nodiscard]] std::vector<vision::Truth> ReadObjects(const std::string& path, int width, int height,
                                                     const vision::Task& task,
                                                     const ClassNumbers& numbers);

// 255 stands for no class, and becomes -1.
[[nodiscard]] std::vector<int16_t> ReadClassMap(const std::string& path, int width, int height,
                                                const ClassNumbers& numbers);

// An object with that outline, which is a list of x and y in pixels.
[[nodiscard]] vision::Truth Outlined(int class_id, const std::vector<double>& outline);

}  // namespace dpuforge::data
