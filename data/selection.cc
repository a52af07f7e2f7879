#include "data/selection.h"

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "data/coco_data.h"
#include "data/note.h"
#include "data/yolo_data.h"

namespace dpuforge::data {
namespace {

namespace fs = std::filesystem;
using Purpose = Selection::Purpose;

constexpr size_t kUsualCalibrationSize = 256;  // Out of a data set that was made for training.

bool IsFolder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool IsDescribed(const Choice& choice, const vision::Task& task) {
  return !choice.YamlFor(task).empty() || Extension(choice.data) == ".json" ||
         Extension(choice.labels) == ".json";
}

bool HasTable(const Choice& choice, const vision::Task& task) {
  return !choice.labels.empty() && !IsDescribed(choice, task) && !IsFolder(choice.labels);
}

// Ultralytics keeps a classifier's data in the folders train and val, each with the classes.
std::string SplitFolder(const std::string& folder, const std::vector<std::string>& splits) {
  for (const std::string& split : splits) {
    if (IsFolder(folder + "/train") && IsFolder(fs::path(folder) / split))
      return fs::path(folder) / split;
  }
  return folder;
}

Annotations Resolve(const Choice& choice, Purpose purpose, const Signature& signature,
                    const Classes& classes) {
  std::vector<std::string> splits = {"val", "valid", "validation"};
  if (purpose == Purpose::kCalibration) splits.insert(splits.begin(), "train");
  if (!choice.split.empty()) splits = {choice.split};
  if (const std::string yaml = choice.YamlFor(classes.task); !yaml.empty()) {
    if (!choice.labels.empty())
      throw UsageError("a data.yaml brings its own labels; leave out --labels");
    return ReadYaml(yaml, splits, classes);
  }
  if (!choice.split.empty() && !HasTable(choice, classes.task))
    throw UsageError("--split needs --labels with a table, or a data.yaml");
  if (Extension(choice.labels) == ".json") return ReadCoco(choice.labels, choice.data, classes);
  if (Extension(choice.data) == ".json") return ReadCoco(choice.data, "", classes);
  if (signature.inputs.size() != 1) {
    const std::vector<std::string_view> paths = Split(choice.data, ",");
    return {{paths.begin(), paths.end()}};
  }
  if (HasTable(choice, classes.task)) return {{choice.data}};
  const bool by_splits = classes.task.kind == "classify" && purpose == Purpose::kTest;
  return WithLabelFolder(by_splits ? SplitFolder(choice.data, splits) : choice.data, choice.labels,
                         classes);
}

}  // namespace

std::string Choice::YamlFor(const vision::Task& task) const {
  if (IsYamlName(data)) return data;
  const fs::path inside = fs::path(data) / "data.yaml";
  std::error_code ignored;
  return !task.kind.empty() && task.kind != "classify" && labels.empty() &&
                 fs::exists(inside, ignored)
             ? inside
             : "";
}

Selection::Selection(const Choice& choice, Purpose purpose, const xir::Graph& model,
                     const vision::Preprocessing& preprocessing)
    : classes_(model),
      annotations_(Resolve(choice, purpose, SignatureOf(model), classes_)),
      files_(annotations_.pictures, SignatureOf(model).inputs, preprocessing) {
  const bool classifies = classes_.task.kind == "classify";
  if (HasTable(choice, classes_.task)) {
    if (!classifies && purpose == Purpose::kTest && choice.split.empty()) {
      throw UsageError(
          "--labels needs a classifier, whose one output has a score for each class; for other "
          "tasks, give a COCO file or a folder of labels");
    }
    if (!classifies) classes_ = Classes();
    samples_ = MatchLabels(choice.labels, choice.split, files_, classes_);
  } else if (classifies && purpose == Purpose::kTest) {
    samples_ = LabelsFromFolders(files_, classes_);
  }
  labelled_ = (classifies && !samples_.empty()) || annotations_.objects || annotations_.class_map;
  if (samples_.empty()) {
    for (size_t i = 0; i < files_.size(); ++i) samples_.push_back({i, -1});
  }
  if (samples_.size() < files_.size() && choice.split.empty())
    Note("left out {} samples that have no label", files_.size() - samples_.size());
  const bool capped = purpose == Purpose::kCalibration && IsDescribed(choice, classes_.task);
  const size_t kept =
      choice.subset_len > 0 ? choice.subset_len : (capped ? kUsualCalibrationSize : SIZE_MAX);
  if (kept >= samples_.size()) return;
  for (size_t i = 0; i < kept; ++i) samples_[i] = samples_[i * samples_.size() / kept];
  samples_.resize(kept);
}

void Selection::ForEach(const ProgressReport& progress, Dataset::Form form,
                        const Visit& visit) const {
  for (size_t done = 0; const LabelledSample& entry : samples_) {
    if (progress) progress(done++, samples_.size());
    const Dataset::Sample sample = files_.Load(entry.sample, form);
    WithContext(files_.name(entry.sample), [&] { visit(sample, entry); });
  }
}

void AdoptClassNames(xir::Graph& model, const Choice& choice) {
  const Classes classes(model);
  const std::string yaml = choice.YamlFor(classes.task);
  if (yaml.empty() || !classes.task.names.empty() || classes.count == 0) return;
  const std::vector<std::string> names = NamesInYaml(yaml);
  if (std::ssize(names) == classes.count) vision::RecordTask(model, {.names = names});
}

}  // namespace dpuforge::data
