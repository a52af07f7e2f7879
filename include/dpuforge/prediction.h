// What a model finds in a picture. It is installed as <dpuforge/prediction.h>, and needs C++17.
//
// Places are in the picture's own pixels, counted from its top left corner.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace dpuforge {

struct Keypoint {
  float x;
  float y;
  float score;  // 1 if the model gives none.
};

// A window of the picture, with a byte for each pixel: 1 inside the object and 0 outside.
struct Mask {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;
  std::vector<uint8_t> pixels = {};
};

struct Detection {
  std::array<float, 4> box = {};  // x0, y0, x1, y1. Of a rotated box, the upright one around it.
  float score = 0;
  int class_id = 0;
  std::string name = {};  // The class number as text, if the model has no names.
  // x, y, width, height, and an angle in radians that turns the x axis towards the y axis.
  std::optional<std::array<float, 5>> rotated = {};
  std::optional<Mask> mask = {};
  std::vector<Keypoint> keypoints = {};
};

struct ClassScore {
  int class_id;
  float score;
  std::string name;
};

// The model's task fills one of the three lists.
struct Prediction {
  int width = 0;  // Of the picture.
  int height = 0;
  std::vector<Detection> detections = {};  // By falling score.
  std::vector<ClassScore> top = {};        // Likewise.
  std::vector<int16_t> class_map = {};     // Row by row; -1 where the model has seen nothing.

  // How long the steps took. The network's time includes any wait for a free frame.
  double prepare_ms = 0;
  double network_ms = 0;
  double decode_ms = 0;
};

struct PredictOptions {
  float confidence = 0.25F;  // A detection's score must be above this.
  // A box goes if a better one of its class overlaps it by more than this. Without a value, it is
  // the head's usual one, and a model that ends in its own suppression is taken as it is.
  std::optional<float> iou = {};
  size_t max_detections = 300;
  size_t top = 5;  // Of a classifier.
};

}  // namespace dpuforge
