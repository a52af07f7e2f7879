#include "quantizer/tune/tail.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "op_registry/model/signature.h"
#include "quantizer/positions/positions.h"
#include "quantizer/positions/solver.h"
#include "quantizer/tune/judge.h"

namespace dpuforge::quantizer {
namespace {

constexpr int64_t kValuesPerTrial = 1 << 23;  // That the tail computes; it bounds the samples used.

// The layers, and all that they need.
std::unordered_set<const xir::Op*> BodyOf(const Model& model) {
  Ops ends;
  for (const Point& point : model.plan.points) ends.push_back(point.tensor);
  const Ops body = Cone(ends, [](const xir::Op&) { return false; }).ops;
  return {body.begin(), body.end()};
}

}  // namespace

Ops TailInputs(const Model& model) {
  const auto body = BodyOf(model);
  const Cone tail(Results(model.graph(), model.plan).parts(), [&](const xir::Op& op) {
    return IsInput(op) || (body.contains(&op) && !IsConstant(op));
  });
  return tail.ops.empty() || !model.config.for_dpu() ? Ops() : tail.inputs;
}

void ChooseTailPositions(const Model& model, const std::vector<const Sample*>& samples, int threads,
                         QuantInfo& info) {
  const Ops inputs = TailInputs(model);
  std::unordered_map<const xir::Op*, size_t> slots;
  for (const xir::Op* input : inputs) slots.emplace(input, slots.size());
  std::unordered_map<const xir::Op*, Ops> reached;  // The results that depend on each input.
  const auto is_input = [&](const xir::Op& op) { return slots.contains(&op); };
  for (const xir::Op* result :
       inputs.empty() ? Ops() : Results(model.graph(), model.plan).parts()) {
    for (const xir::Op* input : Cone({result}, is_input).inputs) reached[input].push_back(result);
  }
  const auto body = BodyOf(model);
  for (const Point& point : model.plan.points) {
    if (!reached.contains(point.tensor) || !point.layer || !IsFreeToMove(model, point) ||
        std::ranges::any_of(point.tensor->users(),
                            [&](const xir::Op* user) { return body.contains(user); })) {
      continue;
    }
    const Cone cone(reached[point.tensor], is_input);
    if (cone.ops.empty()) continue;
    int64_t values = 0;
    for (const xir::Op* op : cone.ops) values += op->output().elements();
    std::vector<Sample> parts(std::clamp<size_t>(kValuesPerTrial / values, 1, samples.size()));
    std::vector<const Sample*> used;
    for (Sample& part : parts) {
      for (const xir::Op* input : cone.inputs)
        part.push_back((*samples[used.size()])[slots[input]]);
      used.push_back(&part);
    }
    const xir::Graph tail = Excerpt(cone.inputs, reached[point.tensor]);
    const Judge judge(tail, used, threads);
    const size_t slot = std::ranges::find(cone.inputs, point.tensor) - cone.inputs.begin();
    int& best = info.activations.at(point.key);
    const auto error_at = [&](int position) {
      const double scale = std::ldexp(1.0, position);
      return judge
          .Measure(tail,
                   [&](Sample& sample) {
                     for (float& x : sample[slot].values<float>())
                       x = static_cast<float>(dpu::Quantize(x, scale) / scale);
                   })
          .Sum();
    };
    // A finer one must be clearly better, as other data may saturate it.
    constexpr double kFinerBy = 0.8;
    const int start = best;
    double least = error_at(start);
    for (const int position : {start - 1, start + 1, start + 2}) {
      if (position > best + 1) break;
      const double error = error_at(position);
      if (!(error < least * (position > start ? kFinerBy : 1))) continue;
      least = error;
      best = position;
    }
  }
  SolvePositions(model.plan, info);
}

}  // namespace dpuforge::quantizer
