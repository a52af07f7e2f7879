#include "vision/ultralytics.h"

#include <utf8.h>

#include <algorithm>

#include "base/text.h"
#include "vision/preprocessing.h"
#include "vision/task.h"

namespace dpuforge::vision {
namespace {

// Takes what follows a backslash in Python's `repr` off `text`.
void TakeEscape(std::string_view& text, std::string& to) {
  const char kind = text[0];
  const size_t digits = kind == 'x' ? 2 : (kind == 'u' ? 4 : (kind == 'U' ? 8 : 0));
  const uint32_t code = ParseNumber<uint32_t>(text.substr(1, digits), 16).value_or(UINT32_MAX);
  text.remove_prefix(std::min(1 + digits, text.size()));
  if (digits == 0) {
    to += kind == 'n' ? '\n' : (kind == 't' ? '\t' : (kind == 'r' ? '\r' : kind));
  } else {
    const bool valid = code < 0xD800 || (code > 0xDFFF && code < 0x110000);
    utf8::unchecked::append(valid ? code : 0xFFFD, std::back_inserter(to));
  }
}

// The names in Python's text for a list, or for a dict from the class numbers. Empty if one is
// missing.
std::vector<std::string> NamesIn(std::string_view text) {
  std::map<size_t, std::string> names;
  for (size_t start = 0; (start = text.find_first_of("'\"")) != std::string_view::npos;) {
    const std::vector<std::string_view> before = Split(text.substr(0, start), "{[,: \n");
    const auto key = before.empty() ? names.size() : ParseNumber<size_t>(before.back());
    if (!key) return {};
    const char quote = text[start];
    text.remove_prefix(start + 1);
    std::string name;
    while (text.size() > 1 && text[0] != quote) {
      const char next = text[0];
      text.remove_prefix(1);
      next == '\\' ? TakeEscape(text, name) : name.push_back(next);
    }
    if (text.empty()) return {};
    text.remove_prefix(1);
    names[*key] = ValidUtf8(name);
  }
  std::vector<std::string> list;
  for (auto& [key, name] : names) {
    if (key != list.size()) return {};
    list.push_back(std::move(name));
  }
  return list;
}

xir::Ints NumbersIn(std::string_view list) {
  xir::Ints numbers;
  for (const std::string_view number : Split(list, "[](), "))
    numbers.push_back(ParseNumber<int>(number).value_or(0));
  return numbers;
}

std::string ValueOf(const Metadata& metadata, const char* key) {
  return metadata.contains(key) ? metadata.at(key) : "";
}

bool TryToRecord(xir::Graph& graph, const Task& task) {
  try {
    RecordTask(graph, task);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

xir::Shape UltralyticsInputShape(const Metadata& metadata) {
  const xir::Ints size = NumbersIn(ValueOf(metadata, "imgsz"));
  if (size.size() != 2 || !metadata.contains("stride") || std::ranges::min(size) < 1) return {};
  return {1, ParseNumber<int>(ValueOf(metadata, "channels")).value_or(3), size[0], size[1]};
}

void AdoptUltralyticsMetadata(const Metadata& metadata, xir::Graph& graph) {
  const auto value = [&](const char* key) { return ValueOf(metadata, key); };
  Task task = {.kind = value("task"), .names = NamesIn(value("names"))};
  if (task.names.empty() || !metadata.contains("stride")) return;
  // Its boxes are relative, and its pictures are stretched.
  const bool detr = value("head") == "RTDETRDecoder" ||
                    ToLower(value("description")).find("detr") != std::string::npos;
  if (detr) return graph.attrs.Set(kTaskAttr, Task{.names = task.names}.ToJson());
  Preprocessing preprocessing = {.fit = "letterbox"};
  if (task.kind == "classify") preprocessing.ChooseFit("crop", 1);
  if (!task.kind.empty()) graph.attrs.Set(kPreprocessingAttr, preprocessing.ToJson());
  if (task.kind == "pose") task.keypoints = NumbersIn(value("kpt_shape"));

  std::vector<std::string> heads = {"yolov8", "boxes"};  // Older files do not say which.
  if (value("end2end") == "True" || value("args").find("'nms': True") != std::string::npos)
    heads = {"boxes"};
  if (!task.finds_objects()) heads = {""};
  if (task.kind.empty()) {  // YOLOv5's own exporter.
    task.kind = SignatureOf(graph).outputs.size() == 2 ? "segment" : "detect";
    heads = {"yolov5"};
  }
  for (const std::string& head : heads) {
    task.head = head;
    if (TryToRecord(graph, task)) return;
  }
  graph.attrs.Set(kTaskAttr, Task{.names = task.names}.ToJson());
}

}  // namespace dpuforge::vision
