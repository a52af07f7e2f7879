// Matrix products, and the layers made of them.
#pragma once

#include <string>

#include "frontend/algebra/shapes.h"

namespace dpuforge::frontend {

// x * weights^T + bias.
Value Linear(const Value& x, const Value& weights, const OptionalValue& bias);
// NumPy's `matmul`.
Value Matmul(const Value& a, const Value& b);
// alpha * a * b + beta * c. With beta = 0, c is not read.
Value ScaledMatmul(const Value& a, const Value& b, const OptionalValue& c, double alpha,
                   double beta);
Value Einsum(const std::string& equation, const Values& operands);

struct AttentionOptions {
  OptionalValue mask = {};  // Added to the scores, or true where a key may be seen.
  bool causal = false;
  std::optional<double> scale = {};
};
// Of [..., heads, tokens, features]. Several query heads may share one of key and value.
Value Attention(const Value& query, const Value& key, const Value& value,
                const AttentionOptions& options);
// A softmax that gives 0, not NaN, where every element is minus infinity.
Value SafeSoftmax(const Value& x, int64_t axis);

// One direction of one recurrent layer. Gates are in PyTorch's order.
struct RecurrentLayer {
  std::string cell;  // As the `recurrence` op names it.
  bool reverse;
  Value input_weights;
  Value state_weights;
  OptionalValue input_bias = {};
  OptionalValue state_bias = {};
  OptionalValue projection = {};
  float cell_limit = 0;  // Of an LSTM's cell on either side, unless it is 0.
};
// `x` is [steps, batch, features]. `state` is the first output, and for an LSTM also the first
// cell. Returns the outputs of all steps, followed by the last state.
Values Recur(const RecurrentLayer& layer, const Value& x, const Values& state);

}  // namespace dpuforge::frontend
