// Matrix products, attention and recurrent layers.
#include <numeric>

#include "frontend/algebra/products.h"
#include "frontend/aten/rules.h"

namespace dpuforge::frontend::aten {
namespace {

Value Positional(const Node& n, size_t index) { return n.Tensor(n.arguments().at(index).name); }

Results Tensordot(const Node& n) {
  const Value a = n.self();
  const Value b = n.Tensor("other");
  std::string left(a.rank(), ' ');
  std::string right(b.rank(), ' ');
  std::iota(left.begin(), left.end(), 'A');
  std::iota(right.begin(), right.end(), 'a');
  const Ints paired = n.IntList("dims_other");
  for (size_t i = 0; const int axis : n.IntList("dims_self"))
    right.at(b.Axis(paired.at(i++))) = left.at(a.Axis(axis));
  return Einsum(left + "," + right, {a, b});
}

Results Bilinear(const Node& n) {
  const Value product =
      Einsum("...i,oij,...j->...o", {n.Tensor("input1"), n.Tensor("weight"), n.Tensor("input2")});
  return n.Has("bias") ? product + n.Tensor("bias") : product;
}

Results ScaledAttention(const Node& n) {
  if (n.Real("dropout_p", 0) > 0) throw Unsupported("it is random");
  return Attention(n.Tensor("query"), n.Tensor("key"), n.Tensor("value"),
                   {n.OptionalTensor("attn_mask"), n.Flag("is_causal"),
                    n.Has("scale") ? std::optional(n.Real("scale")) : std::nullopt});
}

Rule Recurrent(std::string_view names, const char* cell) {
  return {
      names, [cell](const Node& n) {
        const Values parameters = n.Tensors("params");
        const Values first = n.Tensors("hx");  // Each is [layers * directions, batch, features].
        const int directions = n.Flag("bidirectional") ? 2 : 1;
        const int units = first.at(0).size(0);
        const size_t each = parameters.size() / std::max(units, 1);
        const auto time_first = [&](const Value& x) {
          return n.Flag("batch_first") ? SwapAxes(x, 0, 1) : x;
        };
        Value x = time_first(n.self());
        std::vector<Values> last(first.size());
        Values outputs;
        for (int unit = 0; unit < units; ++unit) {
          const auto parameter = [&](size_t i) { return parameters.at(unit * each + i); };
          RecurrentLayer layer = {cell, unit % directions == 1, parameter(0), parameter(1)};
          if (n.Flag("has_biases"))
            std::tie(layer.input_bias, layer.state_bias) = std::pair(parameter(2), parameter(3));
          if (each % 2 == 1) layer.projection = parameter(each - 1);
          Values state;
          for (const Value& part : first) state.push_back(Select(part, 0, unit));
          const Values results = Recur(layer, x, state);
          for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[i + 1]);
          outputs.push_back(results[0]);
          if (std::ssize(outputs) == directions) x = Concat(std::exchange(outputs, {}), -1);
        }
        Results results = time_first(x);
        for (const Values& parts : last) results.push_back(Stack(parts, 0));
        return results;
      }};
}

Rule OneStep(std::string_view names, const char* cell) {
  return {names, [cell](const Node& n) {
            const RecurrentLayer layer = {cell,
                                          false,
                                          n.Tensor("w_ih"),
                                          n.Tensor("w_hh"),
                                          n.OptionalTensor("b_ih"),
                                          n.OptionalTensor("b_hh")};
            const Values results = Recur(layer, Unsqueeze(n.self(), 0), n.Tensors("hx"));
            return Values(results.begin() + 1, results.end());
          }};
}

}  // namespace

std::vector<Rule> MatrixRules() {
  return {
      {"linear",
       [](const Node& n) {
         return Linear(n.self(), n.Tensor("weight"), n.OptionalTensor("bias"));
       }},
      {"matmul linalg_matmul mm bmm mv dot vdot",
       [](const Node& n) { return Matmul(n.self(), Positional(n, 1)); }},
      {"addmm addmv baddbmm",
       [](const Node& n) {
         return ScaledMatmul(Positional(n, 1), Positional(n, 2), n.self(), n.Real("alpha", 1),
                             n.Real("beta", 1));
       }},
      {"addbmm",
       [](const Node& n) {
         const Value left = Flatten(SwapAxes(Positional(n, 1), 0, 1), 1, 2);
         return ScaledMatmul(left, Flatten(Positional(n, 2), 0, 1), n.self(), n.Real("alpha", 1),
                             n.Real("beta", 1));
       }},
      {"outer ger", [](const Node& n) { return Unsqueeze(n.self(), 1) * Positional(n, 1); }},
      {"einsum", [](const Node& n) { return Einsum(n.Text("equation", ""), n.Tensors("tensors")); },
       Aliasing::kWhereNothingIsSummed},
      {"tensordot", Tensordot},
      {"bilinear", Bilinear},
      {"scaled_dot_product_attention", ScaledAttention},
      Recurrent("lstm.input", "LSTM"),
      Recurrent("gru.input", "GRU"),
      Recurrent("rnn_tanh.input", "TANH"),
      Recurrent("rnn_relu.input", "RELU"),
      OneStep("lstm_cell", "LSTM"),
      OneStep("gru_cell", "GRU"),
      OneStep("rnn_tanh_cell", "TANH"),
      OneStep("rnn_relu_cell", "RELU"),
  };
}

}  // namespace dpuforge::frontend::aten
