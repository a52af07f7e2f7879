#include "cli/data/pictures.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/text.h"
#include "cli/common/program.h"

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
              "its proportions and takes its centre.");
DEFINE_double(crop, dpuforge::Preprocessing::kUsualCrop,
              "The share of the shorter side that --fit=crop keeps, such as 224 of 256 pixels.");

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

Preprocessing ChoosePreprocessing(const Signature& signature, const std::string& recorded) {
  const auto takes_bytes = [](const Port& input) { return input.op->data_type() == xir::kUint8; };
  if (ChangesScale() && std::ranges::all_of(signature.inputs, takes_bytes))
    throw UsageError("the model takes bytes as they are; leave out --mean, --std and --divisor");
  Preprocessing chosen = recorded.empty() ? Preprocessing() : Preprocessing::FromJson(recorded);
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

}  // namespace dpuforge::cli
