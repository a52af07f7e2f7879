#include "quantizer/prepare/gates.h"

#include <algorithm>
#include <cmath>

#include "op_registry/builder.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {
namespace {

constexpr float kClosed = -3;  // The input below which a hard sigmoid is 0.

bool HasFreeWeights(const xir::Op* op) { return HasWeights(*op) && IsUnconfigured(*op); }

// A dense layer's result is reshaped to a map, before the hard sigmoid or after it.
xir::Op& SourceOf(const xir::Op& gate) {
  xir::Op& input = gate.input();
  const bool reshapes = input.type() == "reshape" && input.only_user() != nullptr;
  return reshapes ? input.input() : input;
}

const xir::Op* OnlyUserPastReshape(const xir::Op& op) {
  const xir::Op* user = op.only_user();
  return user != nullptr && user->type() == "reshape" ? user->only_user() : user;
}

}  // namespace

bool IsStretchable(const xir::Op& gate) {
  if (gate.type() != "hard-sigmoid" || !IsUnconfigured(gate)) return false;
  const int channels = gate.shape().back();
  const xir::Op* product = OnlyUserPastReshape(gate);
  const xir::Op& source = SourceOf(gate);
  return HasFreeWeights(&source) && source.only_user() != nullptr &&
         source.shape().back() == channels && gate.output().elements() == channels &&
         product != nullptr && product->type() == "mul" && IsUnconfigured(*product) &&
         &product->input(0) != &product->input(1) &&
         std::ranges::all_of(product->inputs(),
                             [&](const xir::Op* x) { return x->shape().back() == channels; }) &&
         std::ranges::all_of(product->users(), HasFreeWeights);
}

void StretchGates(xir::Graph& graph, const GateRanges& ranges) {
  for (const auto& [name, ends] : ranges) {
    const xir::Op* gate = graph.Find(name);
    if (gate == nullptr || !IsStretchable(*gate) || std::ssize(ends) != gate->shape().back() ||
        !std::ranges::all_of(ends,
                             [](float end) { return std::isnormal(end) && end > 0 && end <= 1; }))
      throw Error("the ranges of the gate '{}' do not fit the model; run calib mode again", name);
    const auto ones = [](const xir::Op& tensor) {
      return std::vector<float>(tensor.shape().back(), 1);
    };
    std::vector<float> offsets;
    for (const float end : ends) offsets.push_back(kClosed * (1 - 1 / end));
    xir::Op& source = SourceOf(*gate);
    Rescale(graph, source, ones(source.input()), Inverses(ends), offsets);
    for (xir::Op* reader : std::vector(OnlyUserPastReshape(*gate)->users()))
      Rescale(graph, *reader, ends, ones(*reader));
  }
  if (!ranges.empty()) RemoveDeadOps(graph);
}

bool IsStretched(const xir::Op& tensor, const GateRanges& ranges) {
  const auto listed = [&](const xir::Op* op) {
    return op != nullptr && ranges.contains(op->name());
  };
  return listed(&tensor) || listed(OnlyUserPastReshape(tensor)) ||
         std::ranges::any_of(tensor.producers(), [&](const xir::Op* input) {
           return listed(input->type() == "reshape" ? &input->input() : input);
         });
}

}  // namespace dpuforge::quantizer
