#include "data/label_files.h"

#include <algorithm>
#include <cmath>

#include "base/file.h"
#include "base/text.h"
#include "data/decode.h"
#include "vision/masks.h"

namespace dpuforge::data {
namespace {

constexpr double kLargestShare = 1.5;  // A label may reach past the picture, but not by this much.

vision::Truth ReadLine(std::string_view line, int width, int height, const vision::Task& task,
                       const ClassNumbers& numbers) {
  std::vector<double> values;
  for (const std::string_view word : Split(line, " \t")) {
    values.push_back(ParseNumber<double>(word).value_or(NAN));
    if (!std::isfinite(values.back()) || std::abs(values.back()) > INT32_MAX)
      throw Error("'{}' is not a number; write numbers with a point, and spaces between", word);
  }
  if (values[0] != std::floor(values[0])) throw Error("the class cannot be {}", values[0]);
  const int class_id = numbers(static_cast<int64_t>(values[0]));
  values.erase(values.begin());
  if (values.size() < 4 || (values.size() % 2 != 0 && task.kind != "pose"))
    throw Error("a class needs the 4 numbers of a box after it, or pairs for an outline, not {}",
                values.size());
  if (task.kind == "pose") values.resize(4);
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i] - 0.5) > kLargestShare)
      throw Error("{} is not a share of the picture; divide pixels by its width or height",
                  values[i]);
    values[i] *= i % 2 == 0 ? width : height;
  }
  if (values.size() == 4) {
    return {class_id,
            {values[0] - values[2] / 2, values[1] - values[3] / 2, values[0] + values[2] / 2,
             values[1] + values[3] / 2}};
  }
  vision::Truth truth = Outlined(class_id, values);
  if (task.kind == "segment") truth.mask = vision::FromPolygons({values}, width, height);
  return truth;
}

}  // namespace

int ClassNumbers::operator()(int64_t number) const {
  if (matched && matched->contains(number)) return matched->at(number);
  if (!matched && number >= 0 && number < (count > 0 ? count : INT16_MAX))
    return static_cast<int>(number);
  throw Error("class {} is none of the model's{}; give both the same class names", number,
              count > 0 ? fmt::format(" {}", count) : "");
}

vision::Truth Outlined(int class_id, const std::vector<double>& outline) {
  std::vector<std::array<double, 2>> points;
  for (size_t i = 0; i + 1 < outline.size(); i += 2) points.push_back({outline[i], outline[i + 1]});
  vision::Truth truth = {class_id, Around(points)};
  if (points.size() == 4) std::ranges::copy(points, truth.rotated.emplace().begin());
  return truth;
}

std::vector<vision::Truth> ReadObjects(const std::string& path, int width, int height,
                                       const vision::Task& task, const ClassNumbers& numbers) {
  const std::string text = ReadText(path);
  std::vector<vision::Truth> truths;
  std::vector<std::string_view> seen;
  for (const std::string_view whole : Split(text, "\n")) {
    const std::string_view line = Trim(whole);
    if (line.empty() || std::ranges::count(seen, line) > 0)
      continue;  // Ultralytics drops repeats too.
    seen.push_back(line);
    try {
      truths.push_back(ReadLine(line, width, height, task, numbers));
    } catch (const Error& error) {
      const std::string before = text.substr(0, line.data() - text.data());
      throw Error("{}: line {}: {}", path, 1 + std::ranges::count(before, '\n'), error.what());
    }
  }
  return truths;
}

std::vector<int16_t> ReadClassMap(const std::string& path, int width, int height,
                                  const ClassNumbers& numbers) {
  const vision::Image image = DecodeClassNumbers(path);
  if (image.width != width || image.height != height)
    throw Error("'{}' has {}x{} pixels, but its picture has {}x{}", path, image.width, image.height,
                width, height);
  std::vector<int16_t> classes(int64_t{width} * height);
  const auto has = [&](int value) { return std::ranges::count(image.bytes, value) > 0; };
  if (numbers.count == 2 && image.bits == 8 &&
      !(numbers.matched && numbers.matched->contains(UINT8_MAX)) && has(UINT8_MAX) && !has(1))
    throw Error(
        "'{}' has 255 but no 1, which could be the object or no class; save the object as 1", path);
  WithContext(path, [&] {
    for (size_t i = 0; i < classes.size(); ++i) {
      const int stored = image.bits == 8 ? image.bytes[i]
                                         : reinterpret_cast<const uint16_t*>(image.bytes.data())[i];
      const bool unknown = stored == (1 << image.bits) - 1 &&
                           !(numbers.matched && numbers.matched->contains(stored));
      const int number = unknown ? -1 : numbers(stored);
      classes[i] = static_cast<int16_t>(number == UINT8_MAX && image.bits == 8 ? -1 : number);
    }
  });
  return classes;
}

}  // namespace dpuforge::data
