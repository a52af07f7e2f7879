#include "cli/dpuforge/selection.h"

#include <glog/logging.h>

#include "base/text.h"
#include "cli/common/program.h"
#include "cli/common/progress.h"
#include "cli/data/pictures.h"

DEFINE_string(data, "",
              "A folder of pictures or .npy files, or one such file. For several inputs, one each, "
              "with commas between.");
DEFINE_string(labels, "",
              "A table with the columns file and label. Only the samples that it names are used.");
DEFINE_string(split, "", "Use only the rows of --labels that have this in their column 'split'.");
DEFINE_uint32(subset_len, 0, "Use only this many samples, evenly spread; 0 means all.");

namespace dpuforge::cli {
namespace {

std::vector<std::string> Paths(const Signature& signature) {
  if (signature.inputs.size() == 1) return {FLAGS_data};
  const std::vector<std::string_view> paths = Split(FLAGS_data, ",");
  return {paths.begin(), paths.end()};
}

}  // namespace

std::vector<std::string> SelectionFlags() {
  std::vector<std::string> flags = PreprocessingFlags();
  flags.insert(flags.begin(), {"data", "labels", "split", "class_names", "subset_len"});
  return flags;
}

bool HasData() {
  if (!FLAGS_labels.empty()) RequireData();
  return !FLAGS_data.empty();
}

void RequireData() {
  if (FLAGS_data.empty())
    throw UsageError("--data is missing; give a folder of pictures or .npy files");
}

Selection::Selection(const Signature& signature, const Preprocessing& preprocessing,
                     bool by_folders)
    : data_(Paths(signature), signature.inputs, preprocessing) {
  const Classes classes = ClassesOf(signature);
  if (!FLAGS_split.empty() && FLAGS_labels.empty()) throw UsageError("--split needs --labels");
  if (!FLAGS_labels.empty()) samples_ = MatchLabels(FLAGS_labels, FLAGS_split, data_, classes);
  if (FLAGS_labels.empty() && by_folders) samples_ = LabelsFromFolders(data_, classes);
  labelled_ = classes.count > 0 && !samples_.empty();
  if (samples_.empty()) {
    for (size_t i = 0; i < data_.size(); ++i) samples_.push_back({i, -1});
  }
  if (samples_.size() < data_.size() && FLAGS_split.empty()) {
    LOG(WARNING) << "note: left out " << data_.size() - samples_.size()
                 << " samples that have no label";
  }
  if (FLAGS_subset_len == 0 || FLAGS_subset_len >= samples_.size()) return;
  for (size_t i = 0; i < FLAGS_subset_len; ++i)
    samples_[i] = samples_[i * samples_.size() / FLAGS_subset_len];
  samples_.resize(FLAGS_subset_len);
}

Selection Selection::ForCalibration(const Signature& signature) {
  Selection selection(signature, ChoosePreprocessing(signature, ""), false);
  const bool described = IsPreprocessingGiven();
  if (described && !selection.data_.has_pictures()) {
    LOG(WARNING) << "note: .npy data is used as it is; the preprocessing flags are only recorded, "
                    "for pictures";
  }
  if (described || selection.data_.has_pictures())
    selection.to_record_ = selection.data_.FixDepth(selection.samples_[0].sample).ToJson();
  return selection;
}

Selection Selection::ForTest(const Signature& signature, const std::string& recorded) {
  if (!FLAGS_labels.empty() && !IsClassifier(signature) && FLAGS_split.empty())
    throw UsageError("--labels needs a classifier, whose one output has a score for each class");
  const Preprocessing preprocessing = ChoosePreprocessing(signature, recorded);
  if (!recorded.empty() && preprocessing != Preprocessing::FromJson(recorded)) {
    throw UsageError(
        "the model was calibrated with the preprocessing {}; leave those flags out, or run calib "
        "mode again",
        recorded);
  }
  Selection selection(signature, preprocessing, true);
  if (recorded.empty() && selection.data_.has_pictures()) RequirePreprocessing();
  return selection;
}

void Selection::ForEach(
    const std::string& activity,
    const std::function<void(std::span<const ArrayView>, int label)>& visit) const {
  const Progress progress(activity, samples_.size());
  for (size_t i = 0; i < samples_.size(); ++i) {
    progress.Show(i);
    const std::vector<Array> inputs = data_.Load(samples_[i].sample);
    WithContext(data_.name(samples_[i].sample), [&] { visit(ViewsOf(inputs), samples_[i].label); });
  }
}

}  // namespace dpuforge::cli
