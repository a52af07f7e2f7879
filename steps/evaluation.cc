#include "steps/evaluation.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "data/note.h"

namespace dpuforge::steps {
namespace {

using Json = nlohmann::ordered_json;
using Precision = vision::AveragePrecision;

// Adds up the figures of any task.
class Tally {
 public:
  Tally(const vision::Head& head, const data::Selection& selection)
      : head_(head),
        task_(head.task()),
        selection_(selection),
        main_(task_.kind == "obb" ? Precision::Of::kRotatedBoxes : Precision::Of::kBoxes) {}

  void Add(const Prediction& prediction, const data::LabelledSample& entry) {
    const data::Annotations& labels = selection_.annotations();
    const std::string& path = selection_.files().path(entry.sample);
    if (task_.finds_objects()) {
      const std::vector<vision::Truth> truths =
          labels.objects(path, prediction.width, prediction.height);
      main_.Add(prediction.detections, truths);
      if (task_.kind == "segment") masks_.Add(prediction.detections, truths);
    } else if (task_.kind == "semantic") {
      regions_.Add(prediction.class_map,
                   labels.class_map(path, prediction.width, prediction.height));
    } else if (entry.label >= head_.classes()) {
      throw Error("its label is {}, but the model's classes are 0 to {}", entry.label,
                  head_.classes() - 1);
    } else {
      first_ += prediction.top.at(0).class_id == entry.label ? 1 : 0;
      among_five_ += static_cast<double>(
          std::ranges::count(prediction.top, entry.label, &ClassScore::class_id));
    }
  }

  [[nodiscard]] Score Finish(const std::string& name) const {
    Score score = {name, task_.kind, selection_.size(), {}};
    std::map<int, double> classes;
    if (task_.finds_objects()) {
      const Precision::Result boxes = main_.Finish();
      score.figures = {{"map", boxes.map}, {"map50", boxes.map50}, {"map75", boxes.map75}};
      classes = boxes.of_classes;
    } else if (task_.kind == "semantic") {
      const vision::MeanOverlap::Result regions = regions_.Finish();
      score.figures = {{"miou", regions.miou}, {"pixel_accuracy", regions.pixel_accuracy}};
      classes = regions.of_classes;
    } else {
      const auto samples = static_cast<double>(score.samples);
      score.figures = {{"top1", first_ / samples}, {"top5", among_five_ / samples}};
    }
    if (task_.kind == "segment") {
      const Precision::Result masks = masks_.Finish();
      score.figures.insert(score.figures.end(),
                           {{"mask_map", masks.map}, {"mask_map50", masks.map50}});
    }
    for (const auto& [class_id, figure] : classes)
      score.classes.emplace_back(task_.NameOf(class_id), figure);
    return score;
  }

 private:
  const vision::Head& head_;
  const vision::Task& task_;
  const data::Selection& selection_;
  Precision main_;
  Precision masks_{Precision::Of::kMasks};
  vision::MeanOverlap regions_;
  double first_ = 0;
  double among_five_ = 0;
};

data::Selection SelectFor(const xir::Graph& model, const data::Choice& choice) {
  return {choice, data::Selection::Purpose::kTest, model,
          vision::Preprocessing::Of(model).value_or(vision::Preprocessing())};
}

Score Measure(Session& session, const std::string& name, const data::Selection& selection,
              PredictOptions options, const ProgressReport& progress) {
  if (selection.files().has_pictures()) (void)session.preprocessing();
  options.top = 5;
  Tally tally(*session.head(), selection);
  selection.ForEach(
      progress, data::Dataset::Form::kForSession, [&](const auto& sample, const auto& entry) {
        tally.Add(session.Predict(ViewsOf(sample.inputs), sample.placement, options), entry);
      });
  return tally.Finish(name);
}

std::string TitleOf(const std::string& key) {
  static const xir::Map<std::string> titles = {{"top1", "Top-1"},
                                               {"top5", "Top-5"},
                                               {"map", "mAP"},
                                               {"map50", "mAP50"},
                                               {"map75", "mAP75"},
                                               {"mask_map", "Mask mAP"},
                                               {"mask_map50", "Mask mAP50"},
                                               {"miou", "mIoU"},
                                               {"pixel_accuracy", "Pixels right"}};
  return titles.at(key);
}

}  // namespace

std::string ToJson(const std::vector<Score>& scores) {
  Json models = Json::array();
  for (const Score& score : scores) {
    Json own = {{"model", score.model}, {"task", score.task}, {"samples", score.samples}};
    for (const auto& [key, value] : score.figures) own[key] = value;
    for (const auto& [name, value] : score.classes)
      own["classes"].push_back({{"name", name}, {score.figures[0].first, value}});
    models.push_back(own);
  }
  Json all = scores.size() == 1 ? models[0] : Json::object();
  if (scores.size() > 1) all["models"] = models;
  return all.dump(2, ' ', false, Json::error_handler_t::replace);
}

std::string ToText(const std::vector<Score>& scores) {
  const auto width = [](const Score& score) { return std::max<size_t>(score.model.size(), 6); };
  std::string text = fmt::format("{:<18}", fmt::format("On {} samples", scores.at(0).samples));
  for (const Score& score : scores)
    text += fmt::format("  {:>{}}", Printable(score.model), width(score));
  for (size_t row = 0; row < scores[0].figures.size(); ++row) {
    text += fmt::format("\n{:<18}", "  " + TitleOf(scores[0].figures[row].first) + ", in %");
    for (const Score& score : scores)
      text += fmt::format("  {:>{}.2f}", 100 * score.figures.at(row).second, width(score));
  }
  return text + "\n";
}

void ShareDescriptions(std::vector<xir::Graph>& models) {
  for (xir::Graph& model : models) {
    for (const xir::Graph& other : models) {
      if (!model.attrs.Has(kPreprocessingAttr))
        model.attrs.CopyFrom(other.attrs, std::array{kPreprocessingAttr});
      const vision::Task own = vision::TaskOf(model);
      const vision::Task theirs = vision::TaskOf(other);
      if (theirs.kind.empty() || &model == &other) continue;
      if (own.kind.empty()) vision::RecordTask(model, theirs);
      if (!own.kind.empty() && own.kind != theirs.kind)
        throw UsageError("the models have the tasks '{}' and '{}'; evaluate them apart", own.kind,
                         theirs.kind);
    }
  }
}

Score Evaluate(Session& session, const std::string& name, const data::Choice& choice,
               const PredictOptions& options, const ProgressReport& progress) {
  vision::CheckOptions(options);
  WithContext(name, [&] {
    session.CheckHasTask();
    session.CheckRunnable();
  });
  const data::Selection selection = SelectFor(session.graph(), choice);
  if (!selection.labelled()) {
    throw Error("'{}' has no labels for the task '{}'; give {}", choice.data,
                session.head()->task().kind,
                session.head()->task().kind == "classify"
                    ? "a folder for each class, or --labels"
                    : "a data.yaml, a COCO file, or a folder of labels as --labels");
  }
  return Measure(session, name, selection, options, progress);
}

std::vector<Score> CompareIfLabelled(const xir::Graph& float_graph, const xir::Graph& quantized,
                                     const data::Choice& choice, int threads,
                                     const ProgressReport& progress) {
  if (vision::TaskOf(quantized).kind.empty()) return {};
  // The model is sound whatever is wrong with the labels, so that is no failure.
  try {
    const data::Selection selection = SelectFor(quantized, choice);
    if (!selection.labelled()) return {};
    std::vector<xir::Graph> models = {float_graph, quantized};
    models[0].attrs.CopyFrom(quantized.attrs, std::array{kPreprocessingAttr});
    std::vector<Score> scores;
    for (xir::Graph& model : models) {
      Session session(std::move(model), {.backend = "host", .threads = threads});
      scores.push_back(
          Measure(session, scores.empty() ? "float" : "int8", SelectFor(session.graph(), choice),
                  {.confidence = kEvaluationConfidence}, [&](size_t done, size_t total) {
                    if (progress) progress(scores.size() * total + done, 2 * total);
                  }));
    }
    return scores;
  } catch (const Error& error) {
    data::Note("the accuracy was not measured: {}", error.what());
    return {};
  }
}

}  // namespace dpuforge::steps
