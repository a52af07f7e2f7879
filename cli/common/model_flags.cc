#include "cli/common/model_flags.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/text.h"
#include "cli/common/program.h"
#include "data/class_names.h"
#include "vision/head.h"

DEFINE_string(mean, "",
              "Subtracted from a picture after the division: one value, or one per channel.");
DEFINE_string(std, "", "Divides a picture after the subtraction: one value, or one per channel.");
DEFINE_double(divisor, 255, "Divides a picture's values first. The default is for 8-bit ones.");
DEFINE_int32(bits, 0,
             "The depth of the pictures that --divisor is for: 8, 16, or 32 for floats. 0 is any "
             "that it suits.");
DEFINE_bool(bgr, false, "The model takes blue, green, red instead of red, green, blue.");
DEFINE_string(fit, "",
              "'stretch', the default, scales all of a picture to the input's size; 'crop' keeps "
              "its proportions and takes its centre; 'letterbox' keeps them and pads both sides, "
              "and 'corner' only the right and the bottom.");
DEFINE_double(crop, dpuforge::vision::Preprocessing::kUsualCrop,
              "The share of the shorter side that --fit=crop keeps, such as 224 of 256 pixels.");
DEFINE_string(task, "", "What the model does: classify, detect, obb, segment, pose or semantic.");
DEFINE_string(head, "",
              "How its outputs hold the objects: yolov5, yolov8, yolox, boxes, ssd or tflite.");
DEFINE_string(
    keypoints, "",
    "For --task=pose: the number of key points, and 2 or 3 values for each, such as 17,3.");
DEFINE_string(class_names, "",
              "A text file with one class name on each line, from class 0 on, or a data.yaml.");
DEFINE_string(confidence, "",
              "The score that a detection must exceed: 0.25 in a run, and 0.001 in an evaluation.");
DEFINE_string(iou, "",
              "The overlap above which a better box suppresses another. The head has a usual one.");
DEFINE_uint32(max_detections, dpuforge::PredictOptions().max_detections,
              "The most detections in one picture.");
DEFINE_string(backend, "auto",
              "What runs the DPU subgraphs: 'xrt' or 'vivado' is the hardware, 'host' computes "
              "their operators, 'sim' executes their machine code. 'auto' is the hardware if there "
              "is any, and otherwise 'host'.");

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

bool ChangesScale() {
  return IsGiven("mean") || IsGiven("std") || (IsGiven("divisor") && FLAGS_divisor != 1);
}

}  // namespace

std::vector<std::string> PreprocessingFlags() {
  return {"mean", "std", "divisor", "bits", "bgr", "fit", "crop"};
}

bool IsPreprocessingGiven() {
  return std::ranges::any_of(PreprocessingFlags(),
                             [](const std::string& flag) { return IsGiven(flag.c_str()); });
}

void RequirePreprocessing() {
  if (IsPreprocessingGiven()) return;
  throw UsageError(
      "the model records no preprocessing, so say how pictures were prepared in training, with "
      "--mean, --std, --divisor, --bgr, --fit and --crop; --divisor=255 alone gives RGB from 0 to "
      "1. Quantizing with these flags, or with preprocessing= in Python, records them");
}

bool IsNormalisingGiven() { return ChangesScale() || FLAGS_bgr; }

vision::Preprocessing ChoosePreprocessing(const xir::Graph& model) {
  const Signature signature = SignatureOf(model);
  const auto takes_bytes = [](const Port& input) { return input.op->data_type() == xir::kUint8; };
  if (ChangesScale() && std::ranges::all_of(signature.inputs, takes_bytes))
    throw UsageError("the model takes bytes as they are; leave out --mean, --std and --divisor");
  vision::Preprocessing chosen = vision::Preprocessing::BaseFor(model, ChangesScale());
  if (IsGiven("mean")) chosen.mean = ParseList("mean", FLAGS_mean);
  if (IsGiven("std")) chosen.std = ParseList("std", FLAGS_std);
  if (IsGiven("divisor") && FLAGS_divisor != chosen.divisor) {
    chosen.divisor = FLAGS_divisor;
    chosen.bits = 0;
  }
  if (IsGiven("bits")) chosen.bits = FLAGS_bits;
  if (IsGiven("bgr")) chosen.bgr = FLAGS_bgr;
  chosen.ChooseFit(IsGiven("fit") ? std::optional(FLAGS_fit) : std::nullopt,
                   IsGiven("crop") ? std::optional(FLAGS_crop) : std::nullopt);
  chosen.Check();
  return chosen;
}

std::vector<std::string> TaskFlags() { return {"task", "head", "keypoints", "class_names"}; }

void ApplyTaskFlags(xir::Graph& model) {
  vision::Task given = {ToLower(FLAGS_task), ToLower(FLAGS_head)};
  for (const std::string_view number : Split(FLAGS_keypoints, ",x []()"))
    given.keypoints.push_back(ParseNumber<int>(number).value_or(0));
  data::RecordTask(model, given, FLAGS_class_names);
}

PredictOptions PredictOptionsFromFlags(PredictOptions usual) {
  const auto share = [](const char* flag, const std::string& text) {
    const std::optional<float> value = ParseNumber<float>(Trim(text));
    if (!value)
      throw UsageError("--{} cannot be '{}'; give a share from 0 to 1, such as 0.5", flag, text);
    return *value;
  };
  if (IsGiven("confidence")) usual.confidence = share("confidence", FLAGS_confidence);
  if (IsGiven("iou")) usual.iou = share("iou", FLAGS_iou);
  usual.max_detections = FLAGS_max_detections;
  vision::CheckOptions(usual);
  return usual;
}

}  // namespace dpuforge::cli
