// Usage: classify MODEL PICTURE...
#include <dpuforge/runner.h>

#include <algorithm>
#include <iostream>
#include <opencv2/imgcodecs.hpp>

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: classify MODEL PICTURE...");
  dpuforge::Runner runner(argv[1]);  // On the DPU if there is one, and otherwise on the CPU.
  std::cout << "backend " << runner.backend() << '\n';

  std::vector<dpuforge::Tensor> outputs;
  for (int i = 2; i < argc; ++i) {
    const cv::Mat picture = cv::imread(argv[i], cv::IMREAD_COLOR | cv::IMREAD_ANYDEPTH);
    if (picture.depth() != CV_8U) throw std::invalid_argument("this sample takes 8-bit pictures");
    runner.Run({runner.FromPicture(picture.data, picture.cols, picture.rows, 3, picture.step)},
               outputs);

    const float* scores = outputs[0].floats();
    const float* best = std::max_element(scores, scores + outputs[0].size());
    std::cout << argv[i] << ": class " << best - scores << ", score " << *best << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
