#include "cli/pictures.h"

#include <algorithm>
#include <cmath>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include "base/file.h"
#include "base/text.h"
#include "cli/program.h"

DEFINE_string(mean, "",
              "Subtracted from a picture after the division: one value, or one per channel.");
DEFINE_string(std, "", "Divides a picture after the subtraction: one value, or one per channel.");
DEFINE_double(divisor, 255, "Divides a picture's values of 0 to 255 first.");
DEFINE_bool(bgr, false, "The model takes blue, green, red instead of red, green, blue.");
DEFINE_string(
    fit, "",
    "'crop' takes a picture's central 87.5%, as is usual for classifiers, and is their default; "
    "'stretch' takes all of it. A picture of the input's size is taken as it is.");

namespace dpuforge::cli {

namespace {

std::vector<double> ParseList(const char* flag, const std::string& text) {
  std::vector<double> values;
  for (const std::string_view item : Split(text, ", []()"))
    values.push_back(ParseNumber<double>(item).value_or(NAN));
  if ((values.size() != 1 && values.size() != 3) ||
      !std::ranges::all_of(values, [](double v) { return std::isfinite(v); })) {
    throw UsageError("--{} cannot be '{}'; give one number, or three such as 0.485,0.456,0.406",
                     flag, text);
  }
  return values;
}

// libtiff multiplies the colours by a fourth channel, which the other decoders just drop.
bool IsTranslucentTiff(std::string_view bytes, const cv::Mat& encoded) {
  if (!bytes.starts_with("II") && !bytes.starts_with("MM")) return false;
  const cv::Mat all = cv::imdecode(encoded, cv::IMREAD_UNCHANGED);
  return all.type() == CV_8UC4 && cv::mean(all)[3] < UINT8_MAX - 1e-6;
}

cv::Mat Decode(const std::string& path, bool grey) {
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  std::string bytes = ReadFile(path);
  // The decoder would fill in the rest of a JPEG that is cut short, and say nothing.
  const bool cut_short = bytes.starts_with("\xFF\xD8") &&
                         bytes.find("\xFF\xD9", bytes.rfind("\xFF\xDA")) == std::string::npos;
  cv::Mat picture;
  try {
    if (!bytes.empty() && !cut_short) {
      const cv::Mat encoded(1, static_cast<int>(bytes.size()), CV_8U, bytes.data());
      if (IsTranslucentTiff(bytes, encoded))
        throw Error("'{}' is a TIFF with transparency; save it as PNG, or without that", path);
      picture = cv::imdecode(encoded, grey ? cv::IMREAD_GRAYSCALE : cv::IMREAD_COLOR);
    }
  } catch (const cv::Exception& error) {
    throw Error("cannot decode '{}': {}", path, error.err);
  }
  if (picture.empty())
    throw Error("'{}' is not a picture, or it is damaged or cut short; remove or replace it", path);
  return picture;
}

Pixels PixelsOf(const cv::Mat& picture) {
  return {picture.data, picture.cols, picture.rows, picture.channels(),
          static_cast<int64_t>(picture.step[0])};
}

}  // namespace

std::vector<std::string> PreprocessingFlags() { return {"mean", "std", "divisor", "bgr", "fit"}; }

Preprocessing ChoosePreprocessing(const Signature& signature, const std::string& recorded) {
  Preprocessing chosen;
  if (IsClassifier(signature)) chosen.fit = "crop";
  if (!recorded.empty()) chosen = Preprocessing::FromJson(recorded);
  if (IsGiven("mean")) chosen.mean = ParseList("mean", FLAGS_mean);
  if (IsGiven("std")) chosen.std = ParseList("std", FLAGS_std);
  if (IsGiven("divisor")) chosen.divisor = FLAGS_divisor;
  if (IsGiven("bgr")) chosen.bgr = FLAGS_bgr;
  if (IsGiven("fit")) chosen.fit = FLAGS_fit;
  chosen.Check();
  return chosen;
}

bool IsClassifier(const Signature& signature) {
  const xir::Shape& shape = signature.outputs[0].shape;
  return signature.outputs.size() == 1 && shape.size() >= 2 && shape[0] == 1 &&
         signature.outputs[0].op->data_type() == xir::kFloat32 &&
         std::ranges::count_if(shape, [](int extent) { return extent > 1; }) == 1;
}

bool IsPictureName(const std::string& path) {
  const std::vector<std::string_view> known =
      Split(".jpg .jpeg .jpe .jfif .png .bmp .webp .tif .tiff .ppm .pgm", " ");
  return std::ranges::count(known, Extension(path)) > 0;
}

Array PictureToInput(const Pixels& pixels, const Port& input, const Preprocessing& preprocessing) {
  const PictureFormat format(input);
  const PictureWindow part = WindowOf(pixels.width, pixels.height, format, preprocessing);
  cv::Mat picture = cv::Mat(pixels.height, pixels.width, CV_8UC(pixels.channels),
                            const_cast<uint8_t*>(pixels.data),
                            pixels.row_bytes)(cv::Rect(part.x, part.y, part.width, part.height));
  if (pixels.channels != format.channels)
    cv::cvtColor(picture, picture, format.channels == 1 ? cv::COLOR_BGR2GRAY : cv::COLOR_GRAY2BGR);
  if (const cv::Size size(format.width, format.height); picture.size() != size) {
    const bool average = preprocessing.fit == "crop" && picture.cols > size.width;
    cv::resize(picture, picture, size, 0, 0, average ? cv::INTER_AREA : cv::INTER_LINEAR);
  }
  return Normalise(PixelsOf(picture), input, preprocessing);
}

Array LoadPicture(const std::string& path, const Port& input, const Preprocessing& preprocessing) {
  const cv::Mat picture = Decode(path, PictureFormat(input).channels == 1);
  return PictureToInput(PixelsOf(picture), input, preprocessing);
}

}  // namespace dpuforge::cli
