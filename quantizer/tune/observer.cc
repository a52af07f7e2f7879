#include "quantizer/tune/observer.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "op_registry/registry.h"
#include "quantizer/tune/tail.h"

namespace dpuforge::quantizer {
namespace {

constexpr size_t kTailSamples = 256;
constexpr int64_t kTailBytes = int64_t{64} << 20;

// The largest magnitude of a float input.
float PeakOf(const Port& port, const ArrayView& batch) {
  if (batch.type != xir::kFloat32) return 0;
  float peak = 0;
  bool finite = true;
  for (const float x :
       std::span(static_cast<const float*>(batch.data), xir::ElementCount(batch.shape))) {
    peak = std::max(peak, std::abs(x));
    finite &= std::isfinite(x);
  }
  if (finite) return peak;
  throw Error("input '{}' holds NaN or infinity, which cannot be calibrated; clean the data",
              port.name);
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

}  // namespace

Observer::Observer(const Model& model, Ports ports, Reservoir kept, int threads)
    : session_(ports == Ports::kOfUser ? model.graph()
                                       : Excerpt(InputsOf(model.graph()), OutputsOf(model.graph())),
               {.backend = "host", .threads = threads}),
      total_{{}, std::move(kept), Reservoir(kTailSamples, kTailBytes)} {
  session_.CheckRunnable();
  for (const Point& point : model.plan.points)
    blank_points_.emplace_back(point.tensor->shape(), model.SchemeOf(point).combines_extremes(),
                               point.feeds_curve);
  total_ = Blank();
  const Ops inputs = InputsOf(model.graph());
  const Ops own_inputs = InputsOf(session_.graph());
  const auto role = [&](const xir::Op* op) -> Role& {
    return roles_[IsInput(*op) ? own_inputs[std::ranges::find(inputs, op) - inputs.begin()]
                               : session_.graph().Find(op->name())];
  };
  for (size_t i = 0; const Point& point : model.plan.points) role(point.tensor).point = i++;
  for (size_t i = 0; const xir::Op* input : inputs) role(input).input = i++;
  for (const xir::Op* input : TailInputs(model)) role(input).tail = tail_inputs_++;
}

Observations Observer::Blank() const {
  const std::scoped_lock lock(mutex_);
  return {blank_points_, total_.inputs.EmptyLike(), total_.tails.EmptyLike(),
          std::vector<float>(session_.signature().inputs.size())};
}

void Observer::Add(Observations seen) {
  const std::scoped_lock lock(mutex_);
  total_.Merge(std::move(seen));
}

Observations Observer::Look(std::span<const ArrayView> batch, std::vector<Array>& outputs) {
  const std::vector<Port>& ports = session_.signature().inputs;
  Observations seen = Blank();
  seen.samples = runtime::CountSamples(ports, batch);
  for (size_t i = 0; i < ports.size(); ++i) seen.input_peaks[i] = PeakOf(ports[i], batch[i]);
  Sample inputs(ports.size());
  Sample tail(tail_inputs_);
  size_t missing = inputs.size() + tail.size();
  outputs = session_.Run(batch, [&](const xir::Op& op, const void* data) {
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
  return seen;
}

Observations ObserveAgain(const Model& model, const Model& earlier, const Observations& seen,
                          int threads) {
  const Structure& now = model.structure;
  const Structure& before = earlier.structure;
  // All of a gate's peaks are needed, while a step in float changes few tensors, and by little.
  const bool stretches = now.gate_ranges != before.gate_ranges;
  const bool rewrites = now.rules != before.rules || now.token_gains != before.token_gains ||
                        now.saturations != before.saturations;
  const bool scales = now.head_scales != before.head_scales;
  const size_t count = stretches || rewrites ? 256 : scales ? 32 : 64;
  Observations again = seen;
  if (stretches || rewrites || scales || now.float_steps != before.float_steps) {
    Observer observer(model, Observer::Ports::kOfGraph, seen.inputs.Emptied(), threads);
    std::vector<Array> outputs;
    for (const Sample* sample : seen.inputs.First(count))
      observer.Add(observer.Look(ViewsOf(*sample), outputs));
    again.points = std::move(observer.total().points);
    again.tails = std::move(observer.total().tails);
  } else {
    again.points.resize(model.plan.points.size(), TensorStatistics({1}, false));
  }
  if (rewrites) return again;  // A name may now stand for other values.
  std::map<std::string, size_t> known;
  for (const Point& point : earlier.plan.points) known.emplace(point.key, known.size());
  for (size_t i = 0; i < model.plan.points.size(); ++i) {
    const Point& point = model.plan.points[i];
    const xir::Op& tensor = *point.tensor;
    const auto found = known.find(IsCut(tensor) ? BeforeReshape(tensor.input()).name() : point.key);
    if (found != known.end() && !(stretches && IsStretched(tensor, now.gate_ranges)) &&
        !(scales && IsScaled(tensor, now.head_scales)))
      again.points[i] = seen.points[found->second].WithChannels(point.channels());
  }
  return again;
}

}  // namespace dpuforge::quantizer
