#include "quantizer/prepare/token_gains.h"

#include <algorithm>

#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "quantizer/prepare/streams.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {
namespace {

bool IgnoresGains(const xir::Op& reader) {
  if (reader.type() == "scaled-layer-norm") return true;
  return (reader.type() == "reshape" || reader.type() == "strided_slice") &&
         reader.shape().back() == reader.input().shape().back() &&
         std::ranges::all_of(reader.users(),
                             [](const xir::Op* user) { return IgnoresGains(*user); });
}

}  // namespace

std::vector<xir::Op*> SumsOfTokens(xir::Op& first) {
  if (first.type() != "add" || RunningSumOf(first) != nullptr) return {};
  std::vector<xir::Op*> sums;
  for (xir::Op* sum = &first; sum != nullptr;) {
    std::vector<xir::Op*> others = sum->users();
    std::erase_if(others, [](const xir::Op* user) { return IgnoresGains(*user); });
    if (!IsUnconfigured(*sum) || &sum->input(0) == &sum->input(1) || others.size() > 1 ||
        (others.size() == 1 && RunningSumOf(*others[0]) != sum))
      return {};
    sums.push_back(sum);
    sum = others.empty() ? nullptr : others[0];
  }
  return sums;
}

void GainTokens(xir::Graph& graph, const TokenGains& gains) {
  for (const auto& [name, of_tokens] : gains) {
    xir::Op* first = graph.Find(name);
    const std::vector<xir::Op*> sums =
        first != nullptr ? SumsOfTokens(*first) : std::vector<xir::Op*>();
    if (sums.empty() ||
        std::ssize(of_tokens) * first->shape().back() != first->output().elements() ||
        !std::ranges::all_of(of_tokens, [](float x) { return x >= 1 && x <= kMaxTokenGain; }))
      throw Error("the gains of the tokens of '{}' do not fit the model; run calib mode again",
                  name);
    xir::Shape shape = first->shape();
    shape.back() = 1;
    for (const xir::Op* before = nullptr; xir::Op* sum : sums) {
      Builder builder(graph, *sum);
      for (xir::Op* operand : Operands(*sum)) {
        if (operand == before) continue;
        xir::Graph::ReplaceInput(
            *sum, *operand, builder.Apply("mul", {operand, &builder.Floats(shape, of_tokens)}));
      }
      before = sum;
    }
  }
  if (!gains.empty()) RemoveDeadOps(graph);
}

}  // namespace dpuforge::quantizer
