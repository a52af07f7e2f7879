#include "quantizer/mend/repair.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "op_registry/registry.h"
#include "quantizer/apply/partly_rounded.h"
#include "quantizer/positions/positions.h"

namespace dpuforge::quantizer {
namespace {

// A step in float costs the board much time, so it is only for a result that is ruined, and only if
// that step does far more harm than all before it.
constexpr double kSuddenDb = 10;
constexpr double kNearDb = 6;  // Above the result's final figure.
constexpr double kWeakDb = 12;
constexpr int kMaxRounds = 12;
constexpr size_t kProbedSamples = 8;

// The noise of many tensors adds up, so a deep network is sound at a lower figure.
double RuinedDb(const Int8Plan& plan) {
  return std::clamp(24 - 10 * std::log10(static_cast<double>(plan.points.size())), 6.0, 12.0);
}

struct Fall {
  size_t point;
  double from_db;
  double to_db;
};

// Rounds ever more of the tensors, in their order, and bisects for the one that takes the worst
// result near to its final figure. It gives up once the fall that is left is under `least_db`.
Fall FirstBadTensor(const Attempt& attempt, double least_db, int threads) {
  const Model& model = attempt.model();
  const std::span<const Miss> parts =
      std::span(attempt.errors().results).first(attempt.errors().parts);
  const size_t worst = std::ranges::max_element(parts, {}, &Miss::share) - parts.begin();
  const Quantized quantized(model, attempt.info());
  const Judge judge(model.graph(), attempt.results(), attempt.seen().inputs.First(kProbedSamples),
                    threads);
  const auto with_rounded = [&](size_t count) {
    const std::span<const Point> points = std::span(model.plan.points).first(count);
    const Errors errors = judge.Measure(
        PartlyRounded(model, attempt.info(), &quantized, points, attempt.results().ops));
    return DecibelsOf(errors.results[worst].share);
  };
  size_t good = 0;
  size_t bad = model.plan.points.size();
  Fall fall = {0, kExactDb, with_rounded(bad)};
  const double bar = fall.to_db + kNearDb;
  while (good + 1 < bad && fall.from_db - fall.to_db >= least_db) {
    const size_t middle = (good + bad) / 2;
    const double snr = with_rounded(middle);
    (snr < bar ? bad : good) = middle;
    (snr < bar ? fall.to_db : fall.from_db) = snr;
  }
  fall.point = good;
  return fall;
}

// The layer that gives the tensor, or else those that read it.
std::vector<const Int8Layer*> StepsAround(const Int8Plan& plan, size_t point) {
  if (const std::optional<size_t> layer = plan.points[point].layer) return {&plan.layers[*layer]};
  std::vector<const Int8Layer*> readers;
  for (const Int8Layer& layer : plan.layers) {
    if (std::ranges::count(layer.inputs, point) > 0) readers.push_back(&layer);
  }
  return readers;
}

// What the user or another quantizer has asked for must take effect.
bool MayStayFloat(const Model& model, const Int8Layer& layer) {
  return IsFreeToMove(model, model.plan.points[layer.output]) && !KeepsWeights(model, layer) &&
         (layer.parameters.empty() || model.SchemeOf(layer, 0).bit_width == 8);
}

std::string CauseOfNoise(const Attempt& attempt, int threads) {
  const Int8Plan& plan = attempt.model().plan;
  const Fall fall = FirstBadTensor(attempt, 0, threads);
  std::vector<std::string> names;
  for (const Int8Layer* layer : StepsAround(plan, fall.point))
    names.push_back(layer->head().name());
  return fmt::format(
      "The first bad tensor is that of {}: once it is rounded, {:.1f} dB are left. Check that the "
      "data is prepared as in training{}; then keep layers in float with keep_float, starting with "
      "'{}' (`dpuforge analyze` lists more), or train with QatProcessor.",
      Where(*plan.points[fall.point].tensor), fall.to_db,
      attempt.model().config.Flag("include_cle") ? "" : ", and turn include_cle on",
      Join(names, "', '"));
}

// In float, attention and normalisation leave a transformer's running sum exact too.
std::shared_ptr<OtherAttempt> KeepAttentionFloat(const xir::Graph& float_graph,
                                                 const Attempt& attempt) {
  const auto on_cpu = [](const Int8Layer& layer) { return layer.ops.form().traits.on_cpu; };
  const double before = attempt.errors().WorstDb();
  if (before >= kWeakDb || std::ranges::none_of(attempt.model().plan.layers, on_cpu))
    return nullptr;
  auto exact = std::make_shared<OtherAttempt>(float_graph, attempt,
                                              Structure{.rules = Rules::kFloatAttention});
  return exact->attempt.errors().WorstDb() > before + kNearDb ? exact : nullptr;
}

std::shared_ptr<OtherAttempt> KeepRuinousStepsFloat(const xir::Graph& float_graph,
                                                    const Attempt& attempt, int threads) {
  std::shared_ptr<OtherAttempt> latest;
  std::shared_ptr<OtherAttempt> best;
  for (int round = 0; round < kMaxRounds; ++round) {
    const Attempt& last = latest ? latest->attempt : attempt;
    const Model& model = last.model();
    if (model.plan.points.empty() || last.errors().WorstDb() >= RuinedDb(model.plan)) break;
    const Fall fall = FirstBadTensor(last, kSuddenDb, threads);
    const std::vector<const Int8Layer*> layers = StepsAround(model.plan, fall.point);
    if (fall.from_db - fall.to_db < kSuddenDb ||
        !std::ranges::all_of(
            layers, [&](const Int8Layer* layer) { return MayStayFloat(model, *layer); }))
      break;
    Structure structure = model.structure;
    for (const Int8Layer* layer : layers) {
      structure.float_steps[layer->head().name()] =
          fmt::format("with '{}' as int8, an output has only {:.1f} dB",
                      model.plan.points[fall.point].key, fall.to_db);
    }
    latest = std::make_shared<OtherAttempt>(float_graph, last, structure);
    const Errors& before = (best ? best->attempt : attempt).errors();
    if (latest->attempt.errors().Sum() * 4 < before.Sum()) best = latest;
  }
  return best;
}

}  // namespace

std::shared_ptr<OtherAttempt> Repair(const xir::Graph& float_graph, const Attempt& attempt,
                                     int threads) {
  const Config& config = attempt.model().config;
  if (!config.for_dpu() || !config.Flag("include_cle")) return nullptr;
  const std::shared_ptr<OtherAttempt> exact = KeepAttentionFloat(float_graph, attempt);
  const std::shared_ptr<OtherAttempt> mended =
      KeepRuinousStepsFloat(float_graph, exact ? exact->attempt : attempt, threads);
  return mended ? mended : exact;
}

Check CheckOutputs(const Attempt& attempt, int threads) {
  Check check = attempt.info().check;
  check.samples = std::ssize(attempt.samples());
  if (attempt.options().mends && attempt.model().structure.rules == Rules::kFloatAttention) {
    check.repairs.push_back(fmt::format(
        "attention and normalisation stay in float: as int8, they leave an output under {} dB",
        kWeakDb));
  }
  for (const auto& [name, reason] : attempt.model().structure.float_steps)
    check.repairs.push_back(fmt::format("'{}' stays in float: {}", name, reason));
  const std::vector<Miss>& misses = attempt.errors().results;
  // Another target's scheme is an experiment, whose result the user wants to see.
  const bool refuses = attempt.model().config.for_dpu() && !attempt.model().plan.points.empty();
  for (const Results::Output& output : attempt.results().outputs) {
    double worst = 0;
    for (const size_t part : output.parts) worst = std::max(worst, misses[part].lenient_share);
    OutputCheck& figures = check.outputs.emplace_back(OutputCheck{output.name, DecibelsOf(worst)});
    figures.is_noise = refuses && figures.snr_db < kNoiseDb;
    const std::optional<size_t> chosen = output.chosen;
    if (!chosen) continue;
    if (!figures.is_noise) figures.snr_db = DecibelsOf(misses[*chosen].share);
    if (attempt.results().ops[*chosen]->data_type() != xir::kFloat32)
      figures.agreement = misses[*chosen].equal;
  }
  if (std::ranges::any_of(check.outputs, &OutputCheck::is_noise))
    check.cause = CauseOfNoise(attempt, threads);
  return check;
}

}  // namespace dpuforge::quantizer
