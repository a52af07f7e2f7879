// Usage: detect MODEL PICTURE DRAWING
#include <dpuforge/runner.h>

#include <iostream>
#include <opencv2/imgcodecs.hpp>

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: detect MODEL PICTURE DRAWING");
  dpuforge::Runner runner(argv[1]);
  const cv::Mat picture = cv::imread(argv[2]);

  const dpuforge::Prediction found =
      runner.Predict(picture.data, picture.cols, picture.rows, 3, picture.step);
  for (const dpuforge::Detection& object : found.detections) {
    const auto [x0, y0, x1, y1] = object.box;
    std::cout << object.name << ' ' << object.score << " from " << x0 << ' ' << y0 << " to " << x1
              << ' ' << y1 << '\n';
  }

  dpuforge::Draw(found, picture.data, picture.step);
  if (!cv::imwrite(argv[3], picture)) throw std::runtime_error("cannot write the drawing");
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
