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

Calibrator::Calibrator(xir::Graph float_graph, int threads)
    : graph_(std::move(float_graph)),
      plan_(MakePlan(graph_)),
      session_(graph_, {.threads = threads}),
      histograms_(plan_.points.size()) {
  session_.CheckRunnable();
  for (size_t i = 0; i < plan_.points.size(); ++i)
    watched_[session_.graph().Find(plan_.points[i].tensor->name())] = i;
}

std::vector<Array> Calibrator::Observe(std::span<const ArrayView> batch) {
  const int samples = runtime::CountSamples(session_.signature().inputs, batch);
  RequireFinite(session_.signature().inputs, batch);
  std::vector<Histogram> seen(histograms_.size());
  std::vector<Array> outputs = session_.Run(batch, [&](const xir::Op& op, const void* data) {
    const auto point = watched_.find(&op);
    if (point == watched_.end() ||
        seen[point->second].Add(std::span(static_cast<const float*>(data), op.output().elements())))
      return;
    throw Error(
        "{} gives NaN or infinity on this data, which cannot be calibrated; check the weights and "
        "the data's scale",
        Where(op));
  });
  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < seen.size(); ++i) histograms_[i].Merge(seen[i]);
  samples_ += samples;
  return outputs;
}

QuantInfo Calibrator::Finish() const {
  const std::scoped_lock lock(mutex_);
  if (samples_ == 0)
    throw Error("calibration has seen no data; run the model on some samples first");
  QuantInfo info = {.parameters = {},
                    .activations = {},
                    .model_digest = ModelDigest(graph_),
                    .samples = samples_};
  for (size_t i = 0; i < plan_.points.size(); ++i) {
    const Point& point = plan_.points[i];
    info.activations[point.key] =
        IsInput(*point.tensor) ? histograms_[i].WidestPosition() : histograms_[i].BestPosition();
  }
  for (const Layer& layer : plan_.layers) {
    for (size_t i = 0; i < layer.parameters.size(); ++i)
      info.parameters[layer.parameters[i].key] = ParameterPosition(layer.parameters[i], i > 0);
  }
  ShareConcatPositions(plan_, info);
  SolvePositions(plan_, info);
  return info;
}

}  // namespace dpuforge::quantizer
