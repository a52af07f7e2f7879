#include "quantizer/positions/positions.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "quantizer/positions/ramp_fit.h"
#include "quantizer/positions/ranges.h"
#include "quantizer/positions/solver.h"
#include "quantizer/prepare/curves.h"
#include "quantizer/prepare/given_scales.h"

namespace dpuforge::quantizer {
namespace {

constexpr int kGuessedPosition = 4;
constexpr int kUsualRamps = 2;

int PositionFor(const Range& range, const Scheme& scheme) {
  return WidestPosition(range[0], range[1]) - (8 - scheme.bit_width);
}

Histogram HistogramOf(const Point& constant) {
  const std::span<const float> values = ConstantValues<float>(*constant.tensor);
  if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
    throw Error("'{}' holds NaN or infinity; the model is broken", constant.key);
  return Histogram(values);
}

int ParameterPosition(const Model& model, const Int8Layer& layer, size_t index) {
  const Histogram values = HistogramOf(layer.parameters[index]);
  const Scheme scheme = model.SchemeOf(layer, index);
  if (!scheme.is_automatic()) return PositionFor(RangeOf(values, scheme), scheme);
  if (model.prepared.had_scales) {
    if (const auto exact = ExactPosition(ConstantValues<float>(*layer.parameters[index].tensor)))
      return *exact;
  }
  // A saturated bias would shift a whole channel.
  return index > 0 ? WidestPosition(values.min(), values.max())
                   : values.BestPosition(scheme.bit_width);
}

// The position that disturbs least what a function of each value gives: a SiLU or a sigmoid hardly
// minds saturation on its flat side.
int PositionThrough(const xir::Op& function, const Histogram& values) {
  const std::vector<Histogram::Bin> bins = values.bins();
  const auto apply = [&](const auto& change) {
    std::vector<float> inputs;
    inputs.reserve(bins.size());
    for (const Histogram::Bin& bin : bins) inputs.push_back(static_cast<float>(change(bin.centre)));
    return ValuesOf(function, inputs);
  };
  const std::vector<float> exact = apply([](double x) { return x; });
  int best = WidestPosition(values.min(), values.max());
  double least = INFINITY;
  for (const int position : {best, best + 1, best + 2, best + 3}) {
    const double scale = std::ldexp(1.0, position);
    const std::vector<float> rounded =
        apply([&](double x) { return dpu::Quantize(x, scale) / scale; });
    double error = 0;
    for (size_t i = 0; i < bins.size(); ++i)
      error += bins[i].count * std::pow(double{rounded[i]} - exact[i], 2);
    if (error < least) best = position;
    least = std::min(least, error);
  }
  return best;
}

int ActivationPosition(const Model& model, const Point& point, const TensorStatistics& statistics) {
  const Histogram& values = statistics.histogram();
  const Scheme scheme = model.SchemeOf(point);
  if (const auto given = GivenScaleOf(*point.tensor); given && given->position)
    return *given->position;
  if (!scheme.is_automatic()) return PositionFor(RangeOf(statistics, scheme), scheme);
  // Pixels from 0 to 1 should not lose a bit for the sake of pure white.
  if (IsInput(*point.tensor)) return WidestPosition(values.min(), values.max() * 127 / 128);
  // A row of attention may yet be twice as sharp as any that was seen.
  if (point.tensor->type() == "attention-softmax") return WidestPosition(0, 2 * values.max());
  const xir::Op* reader = point.tensor->only_user();
  const OpDef* def = reader != nullptr ? FindOpDef(reader->type()) : nullptr;
  if ((point.leaves || point.feeds_curve) && def != nullptr && def->layout == Layout::kAny &&
      !def->is_view() && reader->producers().size() == 1 && reader->data_type() == xir::kFloat32) {
    return PositionThrough(*reader, values);
  }
  // The highest scores are the ones that a user looks at, and that a softmax picks.
  if (reader != nullptr && reader->type() == "reshape") reader = reader->only_user();
  const bool is_result =
      reader != nullptr && (IsOutput(*reader) || reader->type() == "attention-softmax");
  return is_result && values.max() > 0
             ? std::min(values.BestPosition(), WidestPosition(0, values.max()))
             : values.BestPosition();
}

QuantInfo Complete(const Model& model, QuantInfo info) {
  const Int8Plan& plan = model.plan;
  // A result that only a concat reads can be written straight into it, if the positions are equal.
  for (const Int8Layer& layer : std::views::reverse(plan.layers)) {
    for (const size_t input : layer.inputs) {
      const Point& point = plan.points[input];
      if (layer.joins() && point.tensor->only_user() != nullptr && IsFreeToMove(model, point))
        info.activations[point.key] = info.activations[plan.points[layer.output].key];
    }
    for (size_t i = 0; i < layer.parameters.size(); ++i)
      info.parameters[layer.parameters[i].key] = ParameterPosition(model, layer, i);
  }
  SolvePositions(plan, info);
  for (const Int8Layer& layer : plan.layers) {
    if (layer.curve() == nullptr) continue;
    info.ramps[layer.head().name()] =
        FitRamps(layer.head(), layer.curve()->is_ramp ? 1 : kUsualRamps, Profile(),
                 std::vector<float>(layer.head().shape().back(), 1),
                 info.activations.at(plan.points[layer.inputs[0]].key))
            .ramps;
  }
  return info;
}

QuantInfo Begin(const Model& model) {
  return {.model_digest = model.digest,
          .weight_sums = model.weight_sums,
          .structure = model.structure,
          .config = model.config.ToJson(),
          .notes = model.prepared.notes};
}

// A reshape or transpose on either side of the rounding changes no value.
std::optional<GivenScale> NearestGivenScale(const xir::Op& tensor) {
  const auto moves = [](const xir::Op* op) {
    return op != nullptr &&
           (op->type() == "reshape" || op->type() == "transpose" || FormTraitsOf(*op).keeps_scale);
  };
  // AMD's quantizers round a concat's result, and not those of its inputs that nothing else reads.
  const auto joins = [](const xir::Op* op) {
    return op != nullptr && FindForm(*op) != nullptr && FindForm(*op)->range == RangeRule::kJoins;
  };
  for (const xir::Op* op = &tensor; op == &tensor || moves(op) || joins(op); op = op->only_user()) {
    if (const auto given = GivenScaleOf(*op)) return given;
  }
  for (const xir::Op* op = &tensor; moves(op); op = &op->input()) {
    if (const auto given = GivenScaleOf(op->input())) return given;
  }
  return std::nullopt;
}

}  // namespace

bool IsFreeToMove(const Model& model, const Point& point) {
  const std::optional<GivenScale> given = GivenScaleOf(*point.tensor);
  return model.SchemeOf(point).is_automatic() && !(given && given->position);
}

bool KeepsWeights(const Model& model, const Int8Layer& layer) {
  if (layer.parameters.empty()) return false;
  const Scheme scheme = model.SchemeOf(layer, 0);
  return !scheme.is_automatic() || scheme.round_mode != "std_round" ||
         (model.prepared.had_scales &&
          ExactPosition(ConstantValues<float>(*layer.parameters[0].tensor)));
}

QuantInfo PlainPositions(const Model& model, std::span<const TensorStatistics> statistics) {
  QuantInfo info = Begin(model);
  for (size_t i = 0; const Point& point : model.plan.points) {
    if (model.config.for_dpu()) {
      info.activations[point.key] = ActivationPosition(model, point, statistics[i++]);
    } else {
      info.ranges[point.key] = RangeOf(statistics[i++], model.SchemeOf(point));
    }
  }
  return model.config.for_dpu() ? Complete(model, std::move(info)) : info;
}

bool HasEveryScale(const Model& model) {
  return std::ranges::all_of(model.plan.points, [&](const Point& point) {
    if (const std::optional<GivenScale> given = NearestGivenScale(*point.tensor))
      return given->position.has_value();
    return IsConstant(*point.tensor) ||
           (point.layer &&
            model.plan.layers[*point.layer].ops.form().range != RangeRule::kNeedsData);
  });
}

QuantInfo PositionsWithoutData(const Model& model) {
  const Int8Plan& plan = model.plan;
  QuantInfo info = Begin(model);
  for (const Point& point : plan.points) {
    int& position = info.activations[point.key] = kGuessedPosition;
    const Int8Layer* layer = point.layer ? &plan.layers[*point.layer] : nullptr;
    if (const std::optional<GivenScale> given = NearestGivenScale(*point.tensor)) {
      position = given->position.value_or(WidestPosition(given->low, given->high));
    } else if (IsConstant(*point.tensor)) {
      position = HistogramOf(point).BestPosition();
    } else if (layer != nullptr && layer->ops.form().range != RangeRule::kNeedsData) {
      position = kMaxPosition;
      for (const size_t input : layer->inputs)
        position = std::min(position, info.activations.at(plan.points[input].key));
    }
  }
  return Complete(model, std::move(info));
}

std::string ConvertedScales(const Model& model, const QuantInfo& info) {
  if (!model.prepared.had_scales || !model.config.for_dpu()) return "";
  int activations = 0;
  int weights = 0;
  for (const Point& point : model.plan.points) {
    const std::optional<GivenScale> given = GivenScaleOf(*point.tensor);
    activations += given && given->position != info.activations.at(point.key) ? 1 : 0;
  }
  for (const Int8Layer& layer : model.plan.layers)
    weights += !layer.parameters.empty() && !KeepsWeights(model, layer) ? 1 : 0;
  if (activations + weights == 0) return "";
  return fmt::format(
      "the scales of {} activations and {} layers' weights are converted, as the DPU has one power "
      "of two for each tensor and no zero point",
      activations, weights);
}

}  // namespace dpuforge::quantizer
