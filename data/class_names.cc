#include "data/class_names.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "data/file_names.h"
#include "data/yolo_data.h"
#include "vision/head.h"

namespace dpuforge::data {

Classes::Classes(const xir::Graph& model) : task(vision::TaskOf(model)) {
  if (!task.kind.empty()) count = vision::Head(task, SignatureOf(model)).classes();
  for (int i = 0; const std::string& name : task.names) numbers.emplace(Composed(name), i++);
}

void RecordTask(xir::Graph& model, vision::Task given, const std::string& names_path) {
  if (names_path.empty()) return vision::RecordTask(model, given);
  std::vector<std::string>& names = given.names;
  if (IsYamlName(names_path)) {
    names = NamesInYaml(names_path);
  } else {
    const std::string text = ReadText(names_path);
    for (const std::string_view line : Split(text, "\n")) {
      if (!Trim(line).empty()) names.emplace_back(Trim(line));
    }
  }
  if (names.empty()) throw Error("'{}' has no class names", names_path);
  vision::RecordTask(model, {given.kind, given.head, {}, given.keypoints});
  // NumPy's heading. A class may be called "#" too.
  const int count = Classes(model).count;
  while (std::ssize(names) > std::max(count, 1) && names[0].starts_with("# "))
    names.erase(names.begin());
  WithContext(names_path, [&] { vision::RecordTask(model, given); });
}

std::map<int64_t, int> MatchClasses(const std::map<int64_t, std::string>& numbered,
                                    const Classes& classes) {
  std::multimap<std::string, int> known;
  for (const auto& [name, number] : classes.numbers) known.emplace(Folded(name), number);
  std::map<int64_t, int> by_name;
  std::map<int64_t, int> by_number;
  // COCO's numbers have gaps, which most models close.
  const bool closed = std::ssize(numbered) == classes.count;
  for (const auto& [number, name] : numbered) {
    if (known.count(Folded(name)) == 1) by_name[number] = known.find(Folded(name))->second;
    const int64_t own = closed ? std::ssize(by_number) : number;
    by_number[number] = own >= 0 && own < (classes.count > 0 ? classes.count : INT32_MAX)
                            ? static_cast<int>(own)
                            : -1;
  }
  for (const auto& [number, own] : by_name) {
    if (by_number[number] != own) return by_name;
  }
  std::erase_if(by_number, [](const auto& entry) { return entry.second < 0; });
  return by_number;
}

}  // namespace dpuforge::data
