#include "vision/description.h"

#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "base/text.h"
#include "vision/masks.h"

namespace dpuforge::vision {
namespace {

using Json = nlohmann::ordered_json;

// The double with the float's shortest digits, which JSON then prints.
double Short(float value) { return ParseNumber<double>(fmt::format("{}", value)).value_or(value); }

Json Short(std::span<const float> values) {
  Json list = Json::array();
  for (const float value : values) list.push_back(Short(value));
  return list;
}

Json Describe(const Detection& detection, int width, int height) {
  Json json = {{"box", Short(detection.box)},
               {"score", Short(detection.score)},
               {"class", detection.class_id},
               {"name", detection.name}};
  if (detection.rotated) json["rotated"] = Short(*detection.rotated);
  for (const Keypoint& point : detection.keypoints)
    json["keypoints"].push_back(Short(std::array{point.x, point.y, point.score}));
  if (detection.mask)
    json["mask"] = {{"size", {height, width}}, {"counts", RunsOf(*detection.mask, width, height)}};
  return json;
}

Json Regions(const std::vector<int16_t>& class_map, const Task& task) {
  std::vector<int64_t> pixels(std::ranges::max(class_map) + 1);
  for (const int16_t class_id : class_map) {
    if (class_id >= 0) ++pixels[class_id];
  }
  Json regions = Json::array();
  for (int i = 0; i < std::ssize(pixels); ++i) {
    if (pixels[i] > 0)
      regions.push_back({{"class", i}, {"name", task.NameOf(i)}, {"pixels", pixels[i]}});
  }
  return regions;
}

double NumberAt(const Json& json) { return json.is_number() ? json.get<double>() : NAN; }

std::string PlaceOf(const Json& detection) {
  const bool rotated = detection.contains("rotated");
  const auto at = [&](size_t i) { return NumberAt(detection[rotated ? "rotated" : "box"][i]); };
  if (!rotated)
    return fmt::format("({:.0f}, {:.0f}) to ({:.0f}, {:.0f})", at(0), at(1), at(2), at(3));
  return fmt::format("{:.0f} x {:.0f} around ({:.0f}, {:.0f}), turned by {:.0f} degrees", at(2),
                     at(3), at(0), at(1), at(4) * 180 / std::numbers::pi);
}

}  // namespace

Json ToJson(const Prediction& prediction, const Task& task) {
  Json json = {{"width", prediction.width}, {"height", prediction.height}};
  if (task.kind == "semantic") {
    json["regions"] = Regions(prediction.class_map, task);
  } else if (task.finds_objects()) {
    Json& list = json["detections"] = Json::array();
    for (const Detection& detection : prediction.detections)
      list.push_back(Describe(detection, prediction.width, prediction.height));
  } else {
    Json& list = json["top"] = Json::array();
    for (const ClassScore& best : prediction.top) {
      list.push_back({{"class", best.class_id}, {"score", best.score}});
      if (!task.names.empty()) list.back()["name"] = best.name;
    }
  }
  return json;
}

std::string ToText(const Json& described) {
  const auto name = [](const Json& entry) { return Printable(entry.value("name", "")); };
  std::string text;
  for (const Json& best : described.value("top", Json::array()))
    text += fmt::format("  {:>5}  {:>10.4f}  {}\n", best["class"].get<int>(),
                        NumberAt(best["score"]), name(best));
  for (const Json& found : described.value("detections", Json::array()))
    text +=
        fmt::format("  {:.2f}  {:<14} {}\n", NumberAt(found["score"]), name(found), PlaceOf(found));
  for (const Json& region : described.value("regions", Json::array())) {
    const double area = described["width"].get<double>() * described["height"].get<double>();
    text +=
        fmt::format("  {:5.1f}%  {}\n", 100 * region["pixels"].get<double>() / area, name(region));
  }
  return text.empty() && described.contains("detections") ? "  nothing found\n" : text;
}

}  // namespace dpuforge::vision
