#include "cli/pictures.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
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

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Preprocessing, mean, std, divisor, bgr, fit)

namespace {

constexpr double kCropShare = 0.875;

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

void Check(const Preprocessing& p) {
  if (p.fit != "crop" && p.fit != "stretch")
    throw UsageError("--fit cannot be '{}'; give crop or stretch", p.fit);
  if (p.mean.empty() || p.std.empty() || std::ranges::min(p.std) <= 0 || p.divisor <= 0 ||
      !std::isfinite(p.divisor)) {
    throw UsageError("--std and --divisor must be positive");
  }
  if (std::ranges::max(p.mean) > 255 / p.divisor) {
    throw UsageError(
        "--mean is {}, but pixels are divided by {} first; add --divisor=1 if mean and std are on "
        "the scale of 0 to 255",
        std::ranges::max(p.mean), p.divisor);
  }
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
      picture = cv::imdecode(cv::Mat(1, static_cast<int>(bytes.size()), CV_8U, bytes.data()),
                             grey ? cv::IMREAD_GRAYSCALE : cv::IMREAD_COLOR);
    }
  } catch (const cv::Exception& error) {
    throw Error("cannot decode '{}': {}", path, error.err);
  }
  if (picture.empty())
    throw Error("'{}' is not a picture, or it is damaged or cut short; remove or replace it", path);
  return picture;
}

cv::Mat Fit(cv::Mat picture, cv::Size size, bool crop) {
  if (picture.size() == size) return picture;
  if (crop) {
    const double scale =
        kCropShare * std::min(1.0 * picture.cols / size.width, 1.0 * picture.rows / size.height);
    const cv::Size kept(std::max(1, cvRound(size.width * scale)),
                        std::max(1, cvRound(size.height * scale)));
    picture = picture(cv::Rect(
        cv::Point((picture.cols - kept.width) / 2, (picture.rows - kept.height) / 2), kept));
  }
  cv::Mat fitted;
  cv::resize(picture, fitted, size, 0, 0,
             crop && picture.cols > size.width ? cv::INTER_AREA : cv::INTER_LINEAR);
  return fitted;
}

}  // namespace

std::string Preprocessing::ToJson() const { return nlohmann::json(*this).dump(); }

std::vector<std::string> PreprocessingFlags() { return {"mean", "std", "divisor", "bgr", "fit"}; }

Preprocessing ChoosePreprocessing(const Signature& signature, const std::string& recorded) {
  Preprocessing chosen;
  if (IsClassifier(signature)) chosen.fit = "crop";
  try {
    if (!recorded.empty()) chosen = nlohmann::json::parse(recorded);
  } catch (const nlohmann::json::exception& error) {
    throw Error("the recorded preprocessing is damaged ({})", error.what());
  }
  if (IsGiven("mean")) chosen.mean = ParseList("mean", FLAGS_mean);
  if (IsGiven("std")) chosen.std = ParseList("std", FLAGS_std);
  if (IsGiven("divisor")) chosen.divisor = FLAGS_divisor;
  if (IsGiven("bgr")) chosen.bgr = FLAGS_bgr;
  if (IsGiven("fit")) chosen.fit = FLAGS_fit;
  Check(chosen);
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
      Split(".jpg .jpeg .jpe .png .bmp .webp .tif .tiff .ppm .pgm", " ");
  return std::ranges::count(known, Extension(path)) > 0;
}

Array LoadPicture(const std::string& path, const Port& input, const Preprocessing& preprocessing) {
  const xir::Shape& shape = input.shape;
  const auto is_colour_axis = [&](int axis) {
    return shape.size() == 4 && shape[0] == 1 && (shape[axis] == 1 || shape[axis] == 3);
  };
  const bool planar = is_colour_axis(1);
  const bool raw = input.op->data_type() == xir::kUint8;
  if ((!planar && !is_colour_axis(3)) || (!raw && !input.dtype.starts_with("float"))) {
    throw Error("input '{}' is {} of shape {}, which is not a picture; give .npy files", input.name,
                input.dtype, ListText(shape));
  }
  const int channels = shape[planar ? 1 : 3];
  if (std::cmp_greater(std::max(preprocessing.mean.size(), preprocessing.std.size()), channels)) {
    throw UsageError("the model takes grey pictures; give one value for --mean and --std");
  }
  const cv::Mat picture =
      Fit(Decode(path, channels == 1), {shape[planar ? 3 : 2], shape[planar ? 2 : 1]},
          preprocessing.fit == "crop");

  Array array(shape, raw ? xir::kUint8 : xir::kFloat32);
  const int pixels = picture.rows * picture.cols;
  for (int c = 0; c < channels; ++c) {
    // In float32 and in this order, as PyTorch's usual transforms do it.
    const auto divisor = static_cast<float>(preprocessing.divisor);
    const auto mean = static_cast<float>(preprocessing.mean[c % preprocessing.mean.size()]);
    const auto deviation = static_cast<float>(preprocessing.std[c % preprocessing.std.size()]);
    const uint8_t* plane = picture.data + (preprocessing.bgr ? c : channels - 1 - c);
    for (int i = 0; i < pixels; ++i) {
      const uint8_t value = plane[i / picture.cols * picture.step[0] + i % picture.cols * channels];
      const int at = planar ? c * pixels + i : i * channels + c;
      if (raw) {
        array.values<uint8_t>()[at] = value;
      } else {
        array.values<float>()[at] = (static_cast<float>(value) / divisor - mean) / deviation;
      }
    }
  }
  return array;
}

}  // namespace dpuforge::cli
