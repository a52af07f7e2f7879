#include "vision/drawing.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>
#include <tuple>

#include "base/error.h"
#include "op_registry/numeric/boxes.h"
#include "vision/lettering.h"

namespace dpuforge::vision {
namespace {

using Colour = std::array<uint8_t, 3>;  // Blue, green and red.
using Point = std::array<double, 2>;

constexpr int kTint = 110;  // Of 255.
constexpr float kVisible = 0.5F;

// Neighbouring classes lie far apart on the circle of hues.
Colour ColourOf(int class_id) {
  Colour colour;
  for (int c = 0; c < 3; ++c) {
    const double hue = 2 * std::numbers::pi * (class_id * std::numbers::phi + c / 3.0 + 0.06);
    colour[c] = static_cast<uint8_t>(std::clamp(130 + 150 * std::cos(hue), 0.0, 255.0));
  }
  return colour;
}

template <class T>
Image InColour(const Pixels& pixels) {
  Image image(pixels.width, pixels.height, 3);
  const auto line = [&](int64_t y) {
    return std::span(reinterpret_cast<const T*>(pixels.data + y * pixels.row_bytes),
                     int64_t{pixels.width} * pixels.channels);
  };
  float low = 0;
  float high = sizeof(T) == 1 ? 255 : 1e-20F;
  for (int y = 0; sizeof(T) > 1 && y < pixels.height; ++y) {
    for (const float value : line(y)) {
      if (std::isfinite(value))
        std::tie(low, high) = std::pair(std::min(low, value), std::max(high, value));
    }
  }
  for (int y = 0; y < pixels.height; ++y) {
    for (uint8_t* out = image.row(y); const float value : line(y)) {
      const float level =
          std::isfinite(value) ? (value / 2 - low / 2) / (high / 2 - low / 2) * 255 : 0;
      out = std::fill_n(out, 3 / pixels.channels, static_cast<uint8_t>(std::lrint(level)));
    }
  }
  return image;
}

class Canvas {
 public:
  explicit Canvas(Image& image)
      : image_(image), pen_(std::max((image.width + image.height) / 500, 2)) {}

  void Blend(int x, int y, const Colour& colour, int cover) {
    if (x < 0 || y < 0 || x >= image_.width || y >= image_.height) return;
    uint8_t* pixel = image_.row(y) + int64_t{3} * x;
    for (int c = 0; c < 3; ++c)
      pixel[c] = static_cast<uint8_t>((pixel[c] * (255 - cover) + colour[c] * cover) / 255);
  }

  // `boldness` is in pens.
  void Dot(const Point& centre, int boldness, const Colour& colour) {
    const int size = boldness * pen_;
    if (!(std::abs(centre[0]) + std::abs(centre[1]) < INT32_MAX / 2)) return;
    const auto left = static_cast<int>(std::lrint(centre[0] - size / 2.0));
    const auto top = static_cast<int>(std::lrint(centre[1] - size / 2.0));
    for (int y = top; y < top + size; ++y) {
      for (int x = left; x < left + size; ++x) Blend(x, y, colour, 255);
    }
  }

  void Outline(const Corners& corners, const Colour& colour) {
    for (size_t i = 0; i < corners.size(); ++i) {
      const Point& from = corners[i];
      const Point& to = corners[(i + 1) % corners.size()];
      const double length = std::max(std::abs(to[0] - from[0]), std::abs(to[1] - from[1]));
      const int dots =
          1 + static_cast<int>(std::fmin(length, 4.0 * (image_.width + image_.height)));
      for (int dot = 0; dot <= dots; ++dot)
        Dot({std::lerp(from[0], to[0], 1.0 * dot / dots),
             std::lerp(from[1], to[1], 1.0 * dot / dots)},
            1, colour);
    }
  }

  [[nodiscard]] int line_height() const { return 5 + 5 * pen_; }

  // It is moved into the picture. A name that the font cannot show gets its class number too.
  void Label(const std::string& name, int class_id, float score, int x, int y) {
    const std::string number = FontHas(name) ? "" : fmt::format("{} ", class_id);
    const Image text =
        Letter(fmt::format("{}{} {:.2f}", number, name, score), line_height(), image_.width);
    const Colour colour = ColourOf(class_id);
    const bool light = colour[0] + 6 * colour[1] + 3 * colour[2] > 1300;
    x = std::clamp(x, 0, image_.width - text.width);
    y = std::max(y, 0);
    for (size_t i = 0; i < text.bytes.size(); ++i) {
      const auto [row, column] = std::div(static_cast<int>(i), text.width);
      Blend(x + column, y + row, colour, 255);
      Blend(x + column, y + row, light ? Colour{0, 0, 0} : Colour{255, 255, 255}, text.bytes[i]);
    }
  }

  void Shapes(const Detection& detection) {
    const Colour colour = ColourOf(detection.class_id);
    if (const std::optional<Mask>& mask = detection.mask) {
      for (int64_t i = 0; i < std::ssize(mask->pixels); ++i) {
        if (mask->pixels[i] != 0)
          Blend(mask->x + static_cast<int>(i % mask->width),
                mask->y + static_cast<int>(i / mask->width), colour, kTint);
      }
    }
    const auto [x0, y0, x1, y1] = detection.box;
    Outline(detection.rotated ? CornersOf(detection.rotated->data())
                              : Corners{{{x0, y0}, {x1, y0}, {x1, y1}, {x0, y1}}},
            colour);
    for (int k = 0; const Keypoint& point : detection.keypoints) {
      if (point.score > kVisible) Dot({point.x, point.y}, 3, ColourOf(k));
      ++k;
    }
  }

 private:
  Image& image_;
  int pen_;
};

}  // namespace

Image Draw(const Pixels& picture, const Prediction& prediction) {
  if (picture.width != prediction.width || picture.height != prediction.height) {
    throw Error("the picture has {}x{} pixels, but the prediction is of one with {}x{}",
                picture.width, picture.height, prediction.width, prediction.height);
  }
  Image image = picture.bits == 32      ? InColour<float>(picture)
                : picture.bits == 16    ? InColour<uint16_t>(picture)
                : picture.channels == 1 ? InColour<uint8_t>(picture)
                                        : Image(picture);
  Canvas canvas(image);
  std::vector<Colour> colours;
  for (int64_t i = 0; i < std::ssize(prediction.class_map); ++i) {
    const int class_id = prediction.class_map[i];
    while (std::ssize(colours) <= class_id)
      colours.push_back(ColourOf(static_cast<int>(colours.size())));
    if (class_id >= 0)
      canvas.Blend(static_cast<int>(i % image.width), static_cast<int>(i / image.width),
                   colours[class_id], kTint);
  }
  for (const Detection& detection : prediction.detections) canvas.Shapes(detection);
  // The best comes last, and so lies on top.
  for (const Detection& found : std::views::reverse(prediction.detections)) {
    canvas.Label(found.name, found.class_id, found.score, static_cast<int>(found.box[0]) - 1,
                 static_cast<int>(found.box[1]) - canvas.line_height());
  }
  for (int line = 0; const ClassScore& best : prediction.top)
    canvas.Label(best.name, best.class_id, best.score, 0, line++ * canvas.line_height());
  return image;
}

}  // namespace dpuforge::vision
