#include "quantizer/tune/results.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "op_registry/model/signature.h"
#include "op_registry/registry.h"

namespace dpuforge::quantizer {
namespace {

using OpSet = std::unordered_set<const xir::Op*>;

// The integers that are made of floats, and all that follows from them up to the next layer.
OpSet Choices(const xir::Graph& graph, const OpSet& heads) {
  OpSet chosen;
  for (const xir::Op& op : graph) {
    const auto passes_on = [&](const xir::Op* source) {
      return chosen.contains(source) ||
             (op.data_type() != xir::kFloat32 && source->data_type() == xir::kFloat32 &&
              !IsConstant(*source));
    };
    if (!heads.contains(&op) && std::ranges::any_of(op.producers(), passes_on)) chosen.insert(&op);
  }
  return chosen;
}

// Their rows have no fixed places, so two models cannot be compared on them.
OpSet BehindCounts(const xir::Graph& graph) {
  OpSet behind;
  for (const xir::Op& op : graph) {
    if (IsCount(op) ||
        std::ranges::any_of(op.producers(), [&](const xir::Op* x) { return behind.contains(x); }))
      behind.insert(&op);
  }
  return behind;
}

// A channel that is constant, or mostly off, has no size of its own.
std::vector<size_t> BandsOf(const TensorStatistics& seen, int channels) {
  constexpr double kWidth = 16 * 16;  // Between the variances of two bands.
  constexpr double kLeastVariance = 1e-6;
  constexpr double kEnoughValues = 8;
  double most = 0;
  for (int c = 0; c < channels; ++c) most = std::max(most, seen.Variance(c));
  std::vector<size_t> bands(channels);
  for (int c = 0; seen.values_per_channel() >= kEnoughValues && c < channels; ++c) {
    if (4 * seen.ShareNotZero(c) >= 1 &&
        seen.Variance(c) > kLeastVariance * std::pow(seen.Mean(c), 2))
      bands[c] = static_cast<size_t>(std::log(most / seen.Variance(c)) / std::log(kWidth));
  }
  return bands;
}

// The operand whose channels `op` has, each value by itself.
const xir::Op* ElementwiseSource(const xir::Op& op) {
  const OpDef* def = FindOpDef(op.type());
  if (def == nullptr || def->layout != Layout::kAny) return nullptr;
  for (const xir::Op* operand : op.producers()) {
    if (!IsConstant(*operand) && operand->shape() == op.shape()) return operand;
  }
  return nullptr;
}

}  // namespace

Results::Results(const xir::Graph& graph, const Int8Plan& plan,
                 std::span<const TensorStatistics> statistics) {
  OpSet heads;
  std::unordered_map<const xir::Op*, size_t> tails;
  for (const Int8Layer& layer : plan.layers) {
    heads.insert(layer.ops.head);
    tails[layer.ops.tail] = layer.output;
  }
  const OpSet chosen = Choices(graph, heads);
  const OpSet counted = BehindCounts(graph);
  std::unordered_map<const xir::Op*, size_t> places;
  const auto place = [&](const xir::Op* op) {
    const auto [entry, is_new] = places.try_emplace(op, ops.size());
    if (is_new) ops.push_back(op);
    return entry->second;
  };
  const std::vector<Port> ports = SignatureOf(graph).outputs;
  for (const Port& port : ports) {
    Output& output = outputs.emplace_back(Output{port.name, {}, std::nullopt});
    OpSet seen;
    for (Ops open = {&port.op->input()}; !open.empty();) {
      const xir::Op* op = open.back();
      open.pop_back();
      if (!seen.insert(op).second || IsConstant(*op)) continue;
      const bool piece = counted.contains(port.op) && op->type() == "strided_slice";
      if (piece || chosen.contains(op) || op->type() == "reshape" || op->type() == "transpose" ||
          (op->type() == "concat" && !heads.contains(op))) {
        std::ranges::copy(op->producers(), std::back_inserter(open));
      } else {
        output.parts.push_back(place(op));
      }
    }
    if (output.parts.empty()) output.parts.push_back(place(&port.op->input()));
  }
  part_count = ops.size();
  for (size_t i = 0; i < ports.size(); ++i) {
    if (const xir::Op* value = &ports[i].op->input();
        chosen.contains(value) && !counted.contains(value))
      outputs[i].chosen = place(value);
  }
  for (const xir::Op* op : ops) {
    if (statistics.empty() || chosen.contains(op)) op = nullptr;
    while (op != nullptr && !tails.contains(op)) op = ElementwiseSource(*op);
    bands.push_back(op != nullptr ? BandsOf(statistics[tails[op]], op->shape().back())
                                  : std::vector<size_t>(1));
  }
}

}  // namespace dpuforge::quantizer
