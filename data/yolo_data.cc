#include "data/yolo_data.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "data/label_files.h"

namespace dpuforge::data {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxYamlBytes = int64_t{16} << 20;

template <class Read>
auto WithYaml(const std::string& path, const Read& read) {
  const std::string text = ReadText(path, kMaxYamlBytes);
  return WithContext(path, [&] {
    try {
      const YAML::Node root = YAML::Load(text);
      if (!root.IsMap())
        throw Error("it is not a data.yaml, which has lines such as 'val: images/val'");
      return read(root);
    } catch (const YAML::Exception& error) {
      throw Error("line {} is not understood ({})", error.mark.line + 1, error.msg);
    }
  });
}

bool Has(const YAML::Node& root, const std::string& key) {
  return root[key] && !root[key].IsNull();
}

std::map<int64_t, std::string> NumberedNames(const YAML::Node& root) {
  std::map<int64_t, std::string> names;
  if (!Has(root, "names")) {
    for (int i = 0; i < std::min(root["nc"].as<int>(0), INT16_MAX); ++i) names[i] = "";
    return names;
  }
  for (const auto& entry : root["names"]) {
    const bool keyed = root["names"].IsMap();
    const int64_t number = keyed ? entry.first.as<int64_t>() : std::ssize(names);
    if (!names.emplace(number, ValidUtf8((keyed ? entry.second : entry).as<std::string>())).second)
      throw Error("it names class {} twice", number);
  }
  return names;
}

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

fs::path WithSlashes(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return path;
}

// `path:` often names a folder on another machine, or one beside the file's own. Roboflow writes
// "../" before folders that lie beside the file.
fs::path Find(const fs::path& folder, const YAML::Node& root, const std::string& entry) {
  const fs::path base = WithSlashes(Has(root, "path") ? root["path"].as<std::string>() : "");
  const fs::path name = WithSlashes(entry);
  const fs::path nearer =
      name.string().starts_with("../") ? fs::path(name.string().substr(3)) : name;
  for (const fs::path& path : {folder / base / name, folder / name, folder / nearer,
                               folder / ".." / base / name, base / name}) {
    if (Exists(path)) return path;
  }
  throw Error("it names '{}', but there is no '{}'; correct its `path`", entry,
              (folder / base / name).string());
}

std::vector<std::string> ListedPictures(const fs::path& list) {
  std::vector<std::string> pictures;
  const std::string text = ReadText(list);
  for (const std::string_view line : Split(text, "\n")) {
    if (Trim(line).empty()) continue;
    const fs::path name = WithSlashes(std::string(Trim(line)));
    const fs::path beside = (list.parent_path() / name).lexically_normal();
    pictures.push_back(Exists(beside) || !Exists(name) ? beside : name);
  }
  return pictures;
}

// The path with `folder` in place of its last part that is "images", or else as it is.
fs::path Beside(const std::string& picture, const std::string& folder) {
  std::string path = fs::absolute(picture).lexically_normal().string() + "/";
  if (const size_t at = ToLower(path).rfind("/images/"); at != std::string::npos)
    path.replace(at + 1, 6, folder);
  path.pop_back();
  return path;
}

void SetLabels(Annotations& annotations, const Classes& classes, const ClassNumbers& numbers,
               const std::function<fs::path(const std::string&)>& place) {
  if (classes.task.kind == "semantic") {
    annotations.class_map = [=](const std::string& picture, int width, int height) {
      return ReadClassMap(place(picture).replace_extension(".png"), width, height, numbers);
    };
  } else if (classes.task.finds_objects()) {
    annotations.objects = [=, task = classes.task](const std::string& picture, int width,
                                                   int height) {
      const fs::path file = place(picture).replace_extension(".txt");
      return Exists(file) ? ReadObjects(file, width, height, task, numbers)
                          : std::vector<vision::Truth>();
    };
  }
}

}  // namespace

bool IsYamlName(const std::string& path) {
  return Extension(path) == ".yaml" || Extension(path) == ".yml";
}

std::vector<std::string> NamesInYaml(const std::string& path) {
  return WithYaml(path, [](const YAML::Node& root) {
    std::vector<std::string> names;
    if (!Has(root, "names")) return names;
    for (const auto& [number, name] : NumberedNames(root)) {
      if (number != std::ssize(names)) throw Error("its names lack class {}", names.size());
      names.push_back(name);
    }
    return names;
  });
}

Annotations ReadYaml(const std::string& path, const std::vector<std::string>& splits,
                     const Classes& classes) {
  return WithYaml(path, [&](const YAML::Node& root) {
    const auto split =
        std::ranges::find_if(splits, [&](const std::string& key) { return Has(root, key); });
    if (split == splits.end())
      throw Error("it has no line '{}:' that names pictures; choose another with --split",
                  splits[0]);
    const YAML::Node entries = root[*split];
    Annotations annotations;
    for (const std::string& entry : entries.IsSequence() ? entries.as<std::vector<std::string>>()
                                                         : std::vector{entries.as<std::string>()}) {
      const fs::path found = Find(fs::path(path).parent_path(), root, entry);
      std::ranges::copy(
          Extension(found) == ".txt" ? ListedPictures(found) : std::vector{found.string()},
          std::back_inserter(annotations.pictures));
    }
    if (annotations.pictures.empty()) throw Error("its '{}' has no pictures", *split);
    ClassNumbers numbers = {{}, classes.count};
    if (const auto named = NumberedNames(root); !named.empty())
      numbers.matched = MatchClasses(named, classes);
    const bool maps = classes.task.kind == "semantic";
    if (maps && Has(root, "label_mapping")) {
      numbers.matched.emplace();
      for (const auto& entry : root["label_mapping"])
        (*numbers.matched)[entry.first.as<int64_t>()] = entry.second.as<int>(-1);
    }
    const std::string folder = maps ? root["masks_dir"].as<std::string>("masks") : "labels";
    SetLabels(annotations, classes, numbers,
              [folder](const std::string& picture) { return Beside(picture, folder); });
    return annotations;
  });
}

Annotations WithLabelFolder(const std::string& pictures, const std::string& folder,
                            const Classes& classes) {
  Annotations annotations = {{pictures}};
  const ClassNumbers numbers = {{}, classes.count};
  std::error_code ignored;
  if (!folder.empty()) {
    const fs::path root =
        fs::is_directory(pictures, ignored) ? fs::path(pictures) : fs::path(pictures).parent_path();
    SetLabels(annotations, classes, numbers, [=](const std::string& picture) {
      return folder / fs::path(picture).lexically_relative(root);
    });
    return annotations;
  }
  const std::string usual = classes.task.kind == "semantic" ? "masks" : "labels";
  if (const fs::path beside = Beside(pictures, usual);
      Exists(beside) && !fs::equivalent(beside, pictures, ignored))
    SetLabels(annotations, classes, numbers,
              [usual](const std::string& picture) { return Beside(picture, usual); });
  return annotations;
}

}  // namespace dpuforge::data
