// Pictures whose objects or regions are known.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "vision/metrics.h"

namespace dpuforge::data {

struct Annotations {
  std::vector<std::string> pictures;  // Files or folders.
  // For a picture's path, width and height. They throw Error, naming the label's file, and are
  // empty if there are no such labels.
  std::function<std::vector<vision::Truth>(const std::string&, int, int)> objects = {};
  std::function<std::vector<int16_t>(const std::string&, int, int)> class_map = {};
};

}  // namespace dpuforge::data
