#include "quantizer/prepare/head_scales.h"

#include <algorithm>
#include <cmath>

#include "op_registry/attributes.h"
#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "quantizer/prepare/config.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {
namespace {

xir::Op* OnlyReader(const xir::Op& op) {
  xir::Op* user = op.only_user();
  return user != nullptr && user->type() == "reshape" ? OnlyReader(*user) : user;
}

}  // namespace

bool HasScalableHeads(const xir::Op& product) {
  if (product.type() != "head-matmul" || !IsTransposed(product, 1) ||
      &BeforeReshape(product.input(0)) == &BeforeReshape(product.input(1)))
    return false;
  const xir::Op* softmax = OnlyReader(product);
  return softmax != nullptr && softmax->type() == "attention-softmax" && softmax->rank() > 1 &&
         std::ranges::equal(std::span(softmax->shape()).last(2),
                            std::span(product.shape()).last(2)) &&
         std::ranges::all_of(product.inputs(), [&](xir::Op* operand) {
           const xir::Op& layer = BeforeReshape(*operand);
           return HasWeights(layer) && !WhyFloatOnly(layer) && IsUnconfigured(layer) &&
                  OnlyReader(layer) == &product && layer.shape().back() == operand->shape().back();
         });
}

void ScaleHeads(xir::Graph& graph, const HeadScales& scales) {
  for (const auto& [name, of_heads] : scales) {
    const xir::Op* product = graph.Find(name);
    if (product == nullptr || !HasScalableHeads(*product) ||
        std::ssize(of_heads) != product->attr<int>("heads") ||
        !std::ranges::all_of(of_heads, [](float x) { return std::isnormal(x) && x > 0 && x <= 1; }))
      throw Error("the scales of the heads of '{}' do not fit the model; run calib mode again",
                  name);
    std::vector<float> factors;
    for (const float scale : of_heads) {
      factors.insert(factors.end(), product->input().shape().back() / of_heads.size(),
                     1 / std::sqrt(scale));
    }
    for (xir::Op* operand : Operands(*product)) {
      xir::Op& layer = BeforeReshape(*operand);
      Rescale(graph, layer, std::vector<float>(layer.input().shape().back(), 1), factors);
    }
    OnlyReader(*product)->attrs().Set("scales", of_heads);
  }
  if (!scales.empty()) RemoveDeadOps(graph);
}

bool IsScaled(const xir::Op& tensor, const HeadScales& scales) {
  const xir::Op* reader = OnlyReader(tensor);
  return scales.contains(tensor.name()) || (reader != nullptr && scales.contains(reader->name()));
}

}  // namespace dpuforge::quantizer
