#include "quantizer/calibrator.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/text.h"
#include "op_registry/registry.h"
#include "quantizer/equalize.h"
#include "quantizer/finetune.h"
#include "quantizer/judge.h"
#include "quantizer/quantize.h"
#include "quantizer/rounding.h"
#include "quantizer/tail.h"

namespace dpuforge::quantizer {
namespace {

constexpr size_t kJudgedSamples = 32;
constexpr size_t kTuningSamples = 512;
constexpr size_t kTailSamples = 256;
constexpr int64_t kKeptBytes = int64_t{64} << 20;
constexpr int64_t kTuningBytes = int64_t{384} << 20;
constexpr int kSamplesPerOutlier = 50;
// Saturation is rare, so the few judged samples may not show what it costs.
constexpr double kOutlierMarginDb = 1;

void RequireFinite(std::span<const Port> ports, std::span<const ArrayView> batch) {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (batch[i].type != xir::kFloat32) continue;
    const std::span values(static_cast<const float*>(batch[i].data),
                           xir::ElementCount(batch[i].shape));
    if (std::ranges::count_if(values, [](float x) { return !std::isfinite(x); }) == 0) continue;
    throw Error("input '{}' holds NaN or infinity, which cannot be calibrated; clean the data",
                ports[i].name);
  }
}

Array CopyOf(const xir::Op& op, const void* data) {
  Array array(op.shape(), op.data_type());
  std::memcpy(array.data.data(), data, array.data.size());
  return array;
}

uint64_t DigestOf(const Sample& sample) {
  uint64_t digest = 0;
  for (const Array& array : sample) digest = digest * 31 + std::hash<std::string>()(array.data);
  return digest;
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
      model_(source_, options.config),
      session_(model_.graph(), {.threads = options.threads}),
      total_{{},
             options.finetune ? Reservoir(kTuningSamples, kTuningBytes)
                              : Reservoir(kJudgedSamples, kKeptBytes),
             Reservoir(kTailSamples, kKeptBytes)} {
  if (options.finetune && !options.config.for_dpu())
    throw Error("fine-tuning needs \"target_device\": \"DPU\"");
  session_.CheckRunnable();
  for (const Point& point : model_.plan.points)
    blank_points_.emplace_back(point.tensor->shape(), model_.SchemeOf(point).combines_extremes());
  total_ = Blank();
  const auto role = [&](const xir::Op* op) -> Role& {
    return roles_[session_.graph().Find(op->name())];
  };
  for (size_t i = 0; const Point& point : model_.plan.points) role(point.tensor).point = i++;
  for (size_t i = 0; const xir::Op* input : InputsOf(model_.graph())) role(input).input = i++;
  for (const xir::Op* input : TailInputs(model_)) role(input).tail = tail_inputs_++;
}

Observations Calibrator::Blank() const {
  const std::scoped_lock lock(mutex_);
  return {blank_points_, total_.inputs.EmptyLike(), total_.tails.EmptyLike()};
}

std::vector<Array> Calibrator::Observe(std::span<const ArrayView> batch) {
  const std::vector<Port>& ports = session_.signature().inputs;
  Observations seen = Blank();
  seen.samples = runtime::CountSamples(ports, batch);
  RequireFinite(ports, batch);
  Sample inputs(ports.size());
  Sample tail(tail_inputs_);
  size_t missing = inputs.size() + tail.size();
  std::vector<Array> outputs = session_.Run(batch, [&](const xir::Op& op, const void* data) {
    const auto found = roles_.find(&op);
    if (found == roles_.end()) return;
    const Role& role = found->second;
    if (role.point && !seen.points[*role.point].Add(static_cast<const float*>(data))) {
      throw Error(
          "{} gives NaN or infinity on this data, which cannot be calibrated; check the weights "
          "and the data's scale",
          Where(op));
    }
    if (role.input) inputs[*role.input] = CopyOf(op, data);
    if (role.tail) tail[*role.tail] = CopyOf(op, data);
    missing -= (role.input ? 1 : 0) + (role.tail ? 1 : 0);
    if (missing > 0) return;
    const uint64_t digest = DigestOf(inputs);
    seen.inputs.Add(digest, std::exchange(inputs, Sample(inputs.size())));
    seen.tails.Add(digest, std::exchange(tail, Sample(tail.size())));
    missing = inputs.size() + tail.size();
  });
  const std::scoped_lock lock(mutex_);
  total_.Merge(std::move(seen));
  return outputs;
}

std::string Calibrator::Serialize() {
  const std::scoped_lock lock(mutex_);
  return fmt::format("{:016x}", model_.digest) + total_.Serialize();
}

void Calibrator::Merge(std::string_view serialized) {
  const std::string digest = fmt::format("{:016x}", model_.digest);
  if (!serialized.starts_with(digest))
    throw Error("the processes calibrate different models; give each the same weights");
  Observations other = Blank();
  other.Parse(serialized.substr(digest.size()));
  const std::scoped_lock lock(mutex_);
  total_.Merge(std::move(other));
}

QuantInfo Calibrator::Finish(const ProgressReport& progress) const {
  const std::scoped_lock lock(mutex_);
  if (total_.samples == 0)
    throw Error("calibration has seen no data; run the model on some samples first");
  const std::vector<const Sample*> judged = samples(kJudgedSamples);
  QuantInfo info = model_.config.for_dpu() ? ChooseBest(judged, progress)
                                           : PlainPositions(model_, total_.points);
  info.samples = total_.samples;
  NoteChanges(judged, info);
  return info;
}

QuantInfo Calibrator::ChooseBest(const std::vector<const Sample*>& samples,
                                 const ProgressReport& progress) const {
  QuantInfo plain = PlainPositions(model_, total_.points);
  if (model_.plan.layers.empty()) return plain;
  ChooseTailPositions(model_, total_.tails.First(), options_.threads, plain);
  const Ops results = ResultsOf(model_.graph(), model_.plan);
  const Judge judge(Excerpt(InputsOf(model_.graph()), results), samples, options_.threads);
  QuantInfo best = plain;
  double highest = -INFINITY;
  const auto offer = [&](QuantInfo candidate, double margin_db = 0) {
    const double snr = judge.Measure(Quantized(model_, candidate).ExcerptOf(results)).SnrDb();

    if (!(snr > highest + margin_db)) return;
    highest = snr;
    best = std::move(candidate);
  };
  const bool corrects = model_.config.Flag("include_bias_corr");
  const auto offer_corrected = [&](QuantInfo candidate, double margin_db = 0) {
    if (corrects) AddInputStatistics(model_, total_.points, candidate);
    offer(std::move(candidate), margin_db);
  };
  offer(plain);
  if (corrects) offer_corrected(plain);
  if (model_.config.Flag("include_cle")) {
    const int outliers = static_cast<int>(
        std::min<int64_t>(total_.samples / kSamplesPerOutlier, TensorStatistics::kPeaks - 1));
    offer_corrected(Equalize(model_, total_.points, plain, 0));
    if (outliers > 0)
      offer_corrected(Equalize(model_, total_.points, plain, outliers), kOutlierMarginDb);
  }
  if (options_.finetune)
    offer(Finetune(model_, best, total_.inputs.First(), options_.threads, progress));
  return best;
}

void Calibrator::NoteChanges(const std::vector<const Sample*>& samples, QuantInfo& info) const {
  const std::vector<std::string>& substitutions = model_.prepared.substitutions;
  const std::string converted = ConvertedScales(model_, info);
  if (substitutions.empty() && converted.empty()) return;
  std::optional<Judge> judge;
  if (SamePorts(SignatureOf(source_), SignatureOf(model_.graph())))
    judge.emplace(Excerpt(InputsOf(source_), OutputsOf(source_)), samples, options_.threads);
  const auto note = [&](const std::string& change, xir::Graph changed) {
    if (!judge) return info.notes.push_back(change);
    const double snr = judge->Measure(std::move(changed)).SnrDb();
    info.notes.push_back(
        fmt::format("{}; against the model as given, the outputs have a "
                    "signal-to-noise ratio of {:.1f} dB",
                    change, snr));
  };
  const Ops outputs = OutputsOf(model_.graph());
  if (!substitutions.empty())
    note("replaced " + Join(substitutions, ", "), Excerpt(InputsOf(model_.graph()), outputs));
  if (!converted.empty()) note(converted, Quantized(model_, info).ExcerptOf(outputs));
}

}  // namespace dpuforge::quantizer
