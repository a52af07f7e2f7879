#include "data/coco_data.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/text.h"
#include "data/label_files.h"
#include "vision/masks.h"

namespace dpuforge::data {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

struct Entry {
  std::string path;
  int width = 0;  // 0 if it is not stated.
  int height = 0;
  std::vector<Json> objects = {};
};

template <class Body>
auto InFile(const std::string& path, const Body& body) {
  return WithContext(path, [&] {
    try {
      return body();
    } catch (const Json::exception& error) {
      throw Error("it is not in COCO's format, with images, annotations and categories ({})",
                  error.what());
    }
  });
}

// A character holds 5 bits of a signed number, and a sixth if more follow. From the fourth run on,
// the number is the difference from the run before the last.
std::vector<int64_t> UnpackRuns(const std::string& text) {
  std::vector<int64_t> runs;
  int64_t value = 0;
  for (int shift = 0; const char letter : text) {
    const int64_t bits = letter - '0';
    if (shift > 30) throw Error("a mask's runs are damaged");
    value += (bits & 31) << shift;
    shift += 5;
    if ((bits & 32) != 0) continue;
    if ((bits & 16) != 0) value -= int64_t{1} << shift;
    runs.push_back(std::exchange(value, 0) + (runs.size() > 2 ? runs.end()[-2] : 0));
    shift = 0;
  }
  return runs;
}

vision::Truth TruthOf(const Json& object, int width, int height, const std::string& task,
                      const ClassNumbers& numbers) {
  const Json outline = object.value("segmentation", Json::array());
  const int class_id = numbers(object.at("category_id"));
  vision::Truth truth = {class_id, {}};
  if (outline.is_array() && outline.size() == 1) truth = Outlined(class_id, outline[0]);
  const std::array<double, 4> box = object.at("bbox");
  truth.box = {box[0], box[1], box[0] + box[2], box[1] + box[3]};
  const Json crowd = object.value("iscrowd", Json(0));
  truth.crowd = crowd != 0 && crowd != false;
  if (task != "segment" || outline.empty()) return truth;
  if (outline.is_array()) {
    truth.mask = vision::FromPolygons(outline, width, height);
  } else {
    const Json& counts = outline.at("counts");
    truth.mask = vision::FromRuns(
        counts.is_string() ? UnpackRuns(counts) : counts.get<std::vector<int64_t>>(), width,
        height);
  }
  return truth;
}

// "annotations/instances_val2017.json" describes "val2017" or "images/val2017".
fs::path FolderOfPictures(const fs::path& file, const std::string& picture) {
  const std::string stem = file.stem();
  const std::string split = stem.substr(stem.rfind('_') + 1);
  for (const fs::path& base : {file.parent_path(), file.parent_path() / ".."}) {
    for (const fs::path& folder :
         {base, base / split, base / "images" / split, base / "images", base / "data"}) {
      if (std::error_code ignored; fs::exists(folder / picture, ignored)) return folder;
    }
  }
  throw Error(
      "its picture '{}' is not beside it; give the pictures' folder as --data, and this file as "
      "--labels",
      picture);
}

}  // namespace

Annotations ReadCoco(const std::string& path, const std::string& folder, const Classes& classes) {
  const std::string text = ReadText(path, kMaxFileBytes);
  Annotations annotations;
  const auto entries = std::make_shared<std::map<std::string, Entry>>();
  ClassNumbers numbers = {{}, classes.count};
  InFile(path, [&] {
    // Deeper values are of no use here, and copying them would recurse.
    Json root = Json::parse(text, [](int depth, Json::parse_event_t, Json&) { return depth < 8; });
    std::map<Json, Entry> by_id;
    fs::path base = folder;
    for (const Json& image : root.at("images")) {
      std::string name = image.at("file_name");
      std::ranges::replace(name, '\\', '/');
      if (by_id.empty() && folder.empty()) base = FolderOfPictures(path, name);
      if (!by_id
               .emplace(image.at("id"),
                        Entry{base / name, image.value("width", 0), image.value("height", 0)})
               .second)
        throw Error("two pictures have the id {}", image["id"].dump());
    }
    if (by_id.empty()) throw Error("it lists no pictures");
    for (Json& object : root.at("annotations")) {
      if (const auto entry = by_id.find(object.at("image_id")); entry != by_id.end())
        entry->second.objects.push_back(std::move(object));
    }
    std::map<int64_t, std::string> names;
    for (const Json& category : root.at("categories"))
      names[category.at("id")] = category.value("name", "");
    numbers.matched = MatchClasses(names, classes);
    for (auto& [id, entry] : by_id) {
      annotations.pictures.push_back(entry.path);
      if (!entries->emplace(annotations.pictures.back(), std::move(entry)).second)
        throw Error("it lists '{}' twice", annotations.pictures.back());
    }
  });
  if (!classes.task.finds_objects()) return annotations;
  annotations.objects = [=, task = classes.task.kind](const std::string& picture, int width,
                                                      int height) {
    return InFile(path, [&] {
      const auto found = entries->find(picture);
      if (found == entries->end()) throw Error("it does not list '{}'", picture);
      const Entry& entry = found->second;
      if (entry.width != 0 && std::pair(entry.width, entry.height) != std::pair(width, height)) {
        throw Error(
            "it gives the picture {}x{} pixels, but upright that has {}x{}; label it as it is "
            "shown",
            entry.width, entry.height, width, height);
      }
      std::vector<vision::Truth> truths;
      truths.reserve(entry.objects.size());
      for (const Json& object : entry.objects)
        truths.push_back(TruthOf(object, width, height, task, numbers));
      return truths;
    });
  };
  return annotations;
}

}  // namespace dpuforge::data
