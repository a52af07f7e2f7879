// Matrix products, recurrent layers and attention.
#include <algorithm>

#include "frontend/algebra/indexing.h"
#include "frontend/algebra/products.h"
#include "frontend/onnx/rules.h"

namespace dpuforge::frontend::onnx {
namespace {

Results Gemm(const Node& n) {
  const auto operand = [&](size_t index, const char* flag) {
    return n.Flag(flag) ? SwapAxes(n.Input(index), -2, -1) : n.Input(index);
  };
  return ScaledMatmul(operand(0, "transA"), operand(1, "transB"), n.OptionalInput(2),
                      n.Real("alpha", 1), n.Real("beta", 1));
}

std::string CellOf(const Node& n, const std::string& type) {
  const xir::Strings usual = type == "LSTM"  ? xir::Strings{"Sigmoid", "Tanh", "Tanh"}
                             : type == "GRU" ? xir::Strings{"Sigmoid", "Tanh"}
                                             : xir::Strings{"Tanh"};
  const xir::Strings given = n.attrs.Get("activations", usual);
  if (type == "TANH" && std::ranges::count(given, "Relu") == std::ssize(given)) return "RELU";
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] != usual[i % usual.size()])
      throw Unsupported("it has other activations than the usual ones");
  }
  return type == "GRU" && !n.Flag("linear_before_reset") ? "GRU_RESET_FIRST" : type;
}

// `gates` lists ONNX's gates in PyTorch's order.
Rule Recurrent(std::string_view names, const char* type, const Wholes& gates) {
  return {
      names, [=](const Node& n) {
        const auto time_first = [&](const Value& x) {
          return n.Flag("layout") ? SwapAxes(x, 0, 1) : x;
        };
        const Value x = time_first(n.x());
        const OptionalValue lengths = n.OptionalInput(4);
        const bool whole =
            !lengths || (lengths->is_constant() &&
                         std::ranges::count(WholesOf(*lengths), x.size(0)) == lengths->elements());
        if (!whole || n.Has("clip") || n.Flag("input_forget") || n.OptionalInput(7))
          throw Unsupported("it has sequence lengths, clipping, coupled gates or peepholes");
        const int hidden = n.Input(2).size(-1);
        const Value zeros = Expand(Scalar(n.builder, 0), {n.Input(1).size(0), x.size(1), hidden});
        std::vector<Values> results(gates.size() == 4 ? 3 : 2);
        for (int direction = 0; direction < n.Input(1).size(0); ++direction) {
          const auto reordered = [&](const Value& stacked) {
            return Flatten(Take(Unflatten(stacked, 0, {-1, hidden}), 0, gates), 0, 1);
          };
          RecurrentLayer layer = {CellOf(n, type),
                                  direction == 1 || n.Text("direction", "") == "reverse",
                                  reordered(Select(n.Input(1), 0, direction)),
                                  reordered(Select(n.Input(2), 0, direction))};
          if (const OptionalValue biases = n.OptionalInput(3)) {
            const Value both = Reshape(Select(*biases, 0, direction), {2, -1});
            layer.input_bias = reordered(Select(both, 0, 0));
            layer.state_bias = reordered(Select(both, 0, 1));
          }
          Values state;
          for (size_t i = 1; i < results.size(); ++i)
            state.push_back(
                Select(n.OptionalInput(4 + i) ? time_first(n.Input(4 + i)) : zeros, 0, direction));
          for (size_t i = 0; const Value& result : Recur(layer, x, state))
            results[i++].push_back(result);
        }
        Results stacked =
            n.Flag("layout") ? MoveAxis(Stack(results[0], 1), 2, 0) : Stack(results[0], 1);
        for (size_t i = 1; i < results.size(); ++i)
          stacked.push_back(time_first(Stack(results[i], 0)));
        return stacked;
      }};
}

Results Attend(const Node& n) {
  bool plain = n.inputs.size() <= 4 && n.output_count == 1;
  for (const auto& [name, value] : n.attrs.values()) {
    const bool known = name == "scale" || name == "is_causal" || name.ends_with("_num_heads") ||
                       name == "softmax_precision" || name == "qk_matmul_output_mode";
    plain = plain && (known || (name == "softcap" && n.Real(name, 0) == 0));
  }
  const auto heads = [&](size_t index, const char* count) {
    const Value x = n.Input(index);
    return x.rank() == 3 ? SwapAxes(Unflatten(x, 2, {CheckedCount(n.Int(count)), -1}), 1, 2) : x;
  };
  const OptionalValue mask = n.OptionalInput(3);
  if (!plain || (mask && mask->size(-1) != n.Input(1).size(-2)))
    throw Unsupported("it has a cache, a window or a cap");
  const Value result =
      Attention(heads(0, "q_num_heads"), heads(1, "kv_num_heads"), heads(2, "kv_num_heads"),
                {mask, n.Flag("is_causal"),
                 n.Has("scale") ? std::optional(n.Real("scale", 1)) : std::nullopt});
  return n.x().rank() == 3 ? Flatten(SwapAxes(result, 1, 2), 2, 3) : result;
}

Results RotaryEmbedding(const Node& n) {
  const Value x = n.x().rank() == 3 ? Unflatten(n.x(), 2, {CheckedCount(n.Int("num_heads")), -1})
                                    : SwapAxes(n.x(), 1, 2);
  const int64_t width =
      n.Int("rotary_embedding_dim", 0) > 0 ? n.Int("rotary_embedding_dim") : x.size(3);
  const auto table = [&](size_t index) {
    return Unsqueeze(n.OptionalInput(3) ? Take(n.Input(index), 0, n.Input(3)) : n.Input(index), 2);
  };
  const int pair_axis = n.Flag("interleaved") ? 4 : 3;
  const Values parts = Unbind(
      Unflatten(Slice(x, 3, 0, width), 3, pair_axis == 4 ? Shape{-1, 2} : Shape{2, -1}), pair_axis);
  const Value turned =
      Stack({table(1) * parts[0] - table(2) * parts[1], table(2) * parts[0] + table(1) * parts[1]},
            pair_axis);
  const Value result = Concat({Flatten(turned, 3, 4), Slice(x, 3, width, INT32_MAX)}, 3);
  return n.x().rank() == 3 ? Flatten(result, 2, 3) : SwapAxes(result, 1, 2);
}

}  // namespace

std::vector<Rule> SequenceModelRules() {
  return {
      {"MatMul", [](const Node& n) { return Matmul(n.x(), n.Input(1)); }},
      {"Gemm", Gemm},
      {"Einsum", [](const Node& n) { return Einsum(n.Text("equation", ""), n.AllInputs()); }},
      Recurrent("LSTM", "LSTM", {0, 2, 3, 1}),
      Recurrent("GRU", "GRU", {1, 0, 2}),
      Recurrent("RNN", "TANH", {0}),
      {"Attention", Attend},
      {"RotaryEmbedding", RotaryEmbedding},
  };
}

}  // namespace dpuforge::frontend::onnx
