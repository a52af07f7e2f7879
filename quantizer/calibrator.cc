#include <algorithm>
#include <cmath>

#include "op_registry/registry.h"
#include "quantizer/quantizer.h"
#include "quantizer/solver.h"

namespace dpuforge::quantizer {
namespace {

int ParameterPosition(const Point& parameter, bool is_bias) {
  Histogram histogram;
  if (!histogram.Add(ConstantValues<float>(*parameter.tensor)))
    throw Error("'{}' holds NaN or infinity; the model is broken", parameter.key);
  // A saturated bias would shift a whole channel.
  return is_bias ? histogram.WidestPosition() : histogram.BestPosition();
}

// A result that only a concat reads can be written straight into it, if the positions are equal.
void ShareConcatPositions(const Plan& plan, QuantInfo& info) {
  for (auto layer = plan.layers.rbegin(); layer != plan.layers.rend(); ++layer) {
    if (layer->ops.head->type() != "concat") continue;
    for (const size_t input : layer->inputs) {
      const Point& point = plan.points[input];
      if (point.tensor->only_user() != nullptr)
        info.activations[point.key] = info.activations[plan.points[layer->output].key];
    }
  }
}

void RequireFinite(std::span<const Port> ports, std::span<const ArrayView> batch) {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (batch[i].type != xir::kFloat32) continue;
    const std::span values(static_cast<const float*>(batch[i].data),
                           xir::ElementCount(batch[i].shape));
    if (std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) continue;
    throw Error("input '{}' holds NaN or infinity, which cannot be calibrated; clean the data",
                ports[i].name);
  }
}

}  // namespace

Calibrator::Observations::Observations(const Plan& plan) : histograms(plan.points.size()) {
  for (size_t i = 0; i < plan.layers.size(); ++i) {
    const xir::Op& head = *plan.layers[i].ops.head;
    if (HasWeights(head)) moments.try_emplace(i, head.input().shape(), IsConvolution(head));
  }
}

Calibrator::Calibrator(xir::Graph float_graph, int threads)
    : graph_(std::move(float_graph)),
      plan_(MakePlan(graph_)),
      session_(graph_, {.threads = threads}),
      total_(plan_) {
  session_.CheckRunnable();
  const auto in_session = [&](size_t point) {
    return session_.graph().Find(plan_.points[point].tensor->name());
  };
  for (size_t i = 0; i < plan_.points.size(); ++i) points_[in_session(i)] = i;
  for (const auto& entry : total_.moments)
    readers_.emplace(in_session(plan_.layers[entry.first].inputs[0]), entry.first);
}

std::vector<Array> Calibrator::Observe(std::span<const ArrayView> batch) {
  const int samples = runtime::CountSamples(session_.signature().inputs, batch);
  RequireFinite(session_.signature().inputs, batch);
  Observations seen(plan_);
  std::vector<Array> outputs = session_.Run(batch, [&](const xir::Op& op, const void* data) {
    if (!points_.contains(&op)) return;
    const std::span values(static_cast<const float*>(data), op.output().elements());
    if (!seen.histograms[points_.at(&op)].Add(values)) {
      throw Error(
          "{} gives NaN or infinity on this data, which cannot be calibrated; check the weights "
          "and the data's scale",
          Where(op));
    }
    for (auto [reader, end] = readers_.equal_range(&op); reader != end; ++reader)
      seen.moments.at(reader->second).Add(values.data());
  });
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < seen.histograms.size(); ++i)
    total_.histograms[i].Merge(seen.histograms[i]);
  for (const auto& [layer, moments] : seen.moments) total_.moments.at(layer).Merge(moments);
  samples_ += samples;
  return outputs;
}

QuantInfo Calibrator::Finish() const {
  const std::scoped_lock lock(mutex_);
  if (samples_ == 0)
    throw Error("calibration has seen no data; run the model on some samples first");
  QuantInfo info = {.model_digest = ModelDigest(graph_), .samples = samples_};
  for (size_t i = 0; i < plan_.points.size(); ++i) {
    const Point& point = plan_.points[i];
    const Histogram& histogram = total_.histograms[i];
    info.activations[point.key] =
        IsInput(*point.tensor) ? histogram.WidestPosition() : histogram.BestPosition();
  }
  for (const auto& [index, moments] : total_.moments) {
    const Layer& layer = plan_.layers[index];
    info.statistics[layer.ops.head->name()] = moments.Finish();
    for (size_t i = 0; i < layer.parameters.size(); ++i)
      info.parameters[layer.parameters[i].key] = ParameterPosition(layer.parameters[i], i > 0);
  }
  ShareConcatPositions(plan_, info);
  SolvePositions(plan_, info);
  return info;
}

}  // namespace dpuforge::quantizer
