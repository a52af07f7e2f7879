#include "quantizer/calibrator.h"

#include <algorithm>

#include "base/text.h"
#include "op_registry/model/levels.h"
#include "quantizer/apply/quantize.h"
#include "quantizer/equalize/gate_ranges.h"
#include "quantizer/equalize/stream_cuts.h"
#include "quantizer/equalize/trade.h"
#include "quantizer/mend/repair.h"
#include "quantizer/mend/strays.h"
#include "quantizer/positions/positions.h"
#include "quantizer/positions/saturation_choice.h"
#include "quantizer/prepare/effect.h"
#include "quantizer/tune/copy_choice.h"
#include "quantizer/tune/head_choice.h"
#include "quantizer/tune/token_choice.h"

namespace dpuforge::quantizer {
namespace {

constexpr const char* kOnMadeUpData =
    " on the made-up inputs that stood in for data; quantize with real data to lessen the loss";

Reservoir KeptInputs(const Model& model, bool finetune) {
  if (finetune) return {512, int64_t{384} << 20};
  return {256, int64_t{IsSmall(model) ? 192 : 64} << 20};
}

bool SamePorts(const Signature& a, const Signature& b) {
  const auto same = [](const Port& x, const Port& y) {
    return x.order == y.order && x.op->shape() == y.op->shape();
  };
  return std::ranges::equal(a.inputs, b.inputs, same) &&
         std::ranges::equal(a.outputs, b.outputs, same);
}

}  // namespace

Calibrator::Calibrator(xir::Graph float_graph, const CalibrationOptions& options)
    : source_(std::move(float_graph)),
      options_(options),
      model_(source_, options.config, options.fixed_structure.value_or(Structure())),
      observer_(model_, Observer::Ports::kOfUser, KeptInputs(model_, options.finetune),
                options.threads) {
  if (options.finetune && !options.config.for_dpu())
    throw Error("fine-tuning needs \"target_device\": \"DPU\"");
  RequireEffect(source_, model_);
}

std::vector<Array> Calibrator::Observe(std::span<const ArrayView> batch) {
  std::vector<Array> outputs;
  const std::shared_lock lock(mutex_);
  observer_.Add(observer_.Look(batch, outputs));
  return outputs;
}

std::string Calibrator::Serialize() {
  const std::scoped_lock lock(mutex_);
  return model_.Identity() + observer_.total().Serialize();
}

void Calibrator::Merge(std::string_view serialized) {
  const std::string identity = model_.Identity();
  if (!serialized.starts_with(identity))
    throw Error("the processes calibrate different models; give each the same weights");
  const std::shared_lock lock(mutex_);
  Observations other = observer_.Blank();
  other.Parse(serialized.substr(identity.size()));
  observer_.Add(std::move(other));
}

QuantInfo Calibrator::Finish(const ProgressReport& progress) {
  const std::scoped_lock lock(mutex_);
  const Observations& all = observer_.total();
  if (all.samples == 0)
    throw Error("calibration has seen no data; run the model on some samples first");
  const int threads = options_.threads;
  const std::optional<WithoutStrays> clean = ObserveWithoutStrays(model_, all, threads);
  const Model* model = &model_;
  const Observations* seen = clean ? &clean->seen : &all;
  std::unique_ptr<Restructured> latest;
  const auto restructure = [&](auto Structure::* part, auto choice) {
    Structure structure = model->structure;
    structure.*part = std::move(choice);
    if (structure == model->structure) return;
    latest = std::make_unique<Restructured>(source_, *model, *seen, std::move(structure), threads);
    model = &latest->model;
    seen = &latest->seen;
  };
  const bool mends = !options_.fixed_structure;
  if (mends) {
    restructure(&Structure::saturations,
                ChooseSaturations(*model, seen->points, options_.is_made_up));
    restructure(&Structure::gate_ranges, ChooseGateRanges(*model, seen->points));
    restructure(&Structure::token_gains, ChooseTokenGains(*model, *seen, threads));
    restructure(&Structure::head_scales, ChooseHeadScales(*model, *seen, threads));
    restructure(&Structure::stream_cuts, ChooseStreamCuts(*model, seen->points));
    restructure(&Structure::copies, ChooseCopies(*model, *seen, threads));
  }
  Attempt first(*model, *seen, {mends, threads});
  const std::shared_ptr<OtherAttempt> repaired = mends ? Repair(source_, first, threads) : nullptr;
  Attempt& last = repaired ? repaired->attempt : first;
  options_.finetune ? last.Finetune(progress) : last.FinetuneIfPoor(progress);
  QuantInfo info = last.info();
  info.samples = all.samples;
  info.check = CheckOutputs(last, threads);
  if (clean)
    info.check.repairs.insert(info.check.repairs.begin(), clean->reasons.begin(),
                              clean->reasons.end());
  NoteChanges(last.model(), last.samples(), info);
  return info;
}

Analysis Calibrator::Analyze(const QuantInfo& info, const ProgressReport& progress) {
  const std::scoped_lock lock(mutex_);
  const Observations& all = observer_.total();
  const std::optional<WithoutStrays> clean = ObserveWithoutStrays(model_, all, options_.threads);
  const Model model(source_, info);
  const Observations& seen = clean ? clean->seen : all;
  return quantizer::Analyze(model, info, ObserveAgain(model, model_, seen, options_.threads),
                            options_.threads, progress);
}

void Calibrator::NoteChanges(const Model& model, const std::vector<const Sample*>& samples,
                             QuantInfo& info) const {
  const std::vector<std::string>& substitutions = model.prepared.substitutions;
  const std::string converted = ConvertedScales(model, info);
  if (substitutions.empty() && converted.empty()) return;
  std::optional<Judge> judge;
  if (SamePorts(SignatureOf(source_), SignatureOf(model.graph())))
    judge.emplace(Excerpt(InputsOf(source_), OutputsOf(source_)), samples, options_.threads);
  const auto note = [&](const std::string& change, xir::Graph changed) {
    if (!judge) return info.notes.push_back(change);
    RoundOutputsToLevels(SignatureOf(source_).outputs, changed);
    const double snr = judge->Measure(std::move(changed)).SnrDb();
    info.notes.push_back(
        fmt::format("{}; against the model as given, the outputs have a "
                    "signal-to-noise ratio of {:.1f} dB{}",
                    change, snr, options_.is_made_up ? kOnMadeUpData : ""));
  };
  const Ops outputs = OutputsOf(model.graph());
  if (!substitutions.empty())
    note("replaced " + Join(substitutions, ", "), Excerpt(InputsOf(model.graph()), outputs));
  if (!converted.empty()) note(converted, Quantized(model, info).ExcerptOf(outputs));
}

}  // namespace dpuforge::quantizer
