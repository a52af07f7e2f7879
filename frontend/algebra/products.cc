#include "frontend/algebra/products.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "frontend/algebra/counted.h"
#include "frontend/algebra/statistics.h"

namespace dpuforge::frontend {
namespace {

Value Multiply(const Values& operands, bool transpose_b) {
  return Apply("matmul", operands, {{"transpose_a", false}, {"transpose_b", transpose_b}});
}

// An operand of `einsum`, with a letter for each axis.
struct Term {
  Value value;
  std::string labels;

  [[nodiscard]] bool Has(char label) const { return labels.find(label) != std::string::npos; }

  // With the axes in the order of `wanted`, and length 1 for those that it lacks.
  [[nodiscard]] Value Arranged(const std::string& wanted) const {
    Ints order;
    Shape shape;
    for (const char label : wanted) {
      if (Has(label)) order.push_back(static_cast<int>(labels.find(label)));
      shape.push_back(Has(label) ? value.size(order.back()) : 1);
    }
    return Reshape(Permute(value, order), shape);
  }

  void SumAllBut(const std::string& needed) {
    for (int axis = value.rank() - 1; axis >= 0; --axis) {
      if (needed.find(labels[axis]) != std::string::npos) continue;
      value = Reduce("reduction_sum", value, {axis}, false);
      labels.erase(axis, 1);
    }
  }
};

// The axes under an ellipsis get the labels 1, 2, ... from the right, which sort before letters.
std::string Spell(std::string_view text, int rank) {
  std::string labels(text);
  if (const size_t dots = labels.find("..."); dots != std::string::npos) {
    labels.erase(dots, 3);
    for (char label = 1; std::ssize(labels) < rank; ++label) labels.insert(dots, 1, label);
  }
  if (std::ssize(labels) != rank) throw Error("'{}' does not name {} axes", text, rank);
  return labels;
}

Term MakeTerm(std::string_view text, const Value& value) {
  Term term = {value, Spell(text, value.rank())};
  for (size_t i = 0; i < term.labels.size();) {
    const size_t twin = term.labels.find(term.labels[i], i + 1);
    if (twin == std::string::npos) {
      ++i;
      continue;
    }
    term.value = Diagonal(term.value, 0, static_cast<int64_t>(i), static_cast<int64_t>(twin));
    term.labels += term.labels[i];
    term.labels.erase(twin, 1).erase(i, 1);
  }
  return term;
}

Term Contract(Term a, Term b, const std::string& needed) {
  a.SumAllBut(needed + b.labels);
  b.SumAllBut(needed + a.labels);
  std::string stack;
  std::string rows;
  std::string depth;
  std::string columns;
  for (const char label : a.labels)
    (!b.Has(label) ? rows : needed.find(label) != std::string::npos ? stack : depth) += label;
  std::ranges::copy_if(b.labels, std::back_inserter(columns),
                       [&](char label) { return !a.Has(label); });
  const auto count = [](const std::string& labels) { return static_cast<int>(labels.size()); };
  Value left = a.Arranged(stack + rows + depth);
  Value right = b.Arranged(stack + columns + depth);
  const auto extents = [](const Value& x, int first, int number) {
    return Shape(x.shape().begin() + first, x.shape().begin() + first + number);
  };
  const Shape summed = BroadcastShape(extents(left, count(stack + rows), count(depth)),
                                      extents(right, count(stack + columns), count(depth)));
  Shape result = BroadcastShape(extents(left, 0, count(stack)), extents(right, 0, count(stack)));
  for (auto [x, own] : {std::pair(&left, count(rows)), std::pair(&right, count(columns))}) {
    std::ranges::copy(extents(*x, count(stack), own), std::back_inserter(result));
    Shape matrices = extents(*x, 0, count(stack));
    matrices.insert(matrices.end(), {-1, static_cast<int>(xir::ElementCount(summed))});
    *x = Reshape(Expand(*x, summed), matrices);
  }
  return {Reshape(Matmul(left, SwapAxes(right, -1, -2)), result), stack + rows + columns};
}

}  // namespace

Value Linear(const Value& x, const Value& weights, const OptionalValue& bias) {
  if (weights.rank() == 1) return Squeeze(Linear(x, Unsqueeze(weights, 0), bias), {-1});
  if (x.rank() == 1) return Squeeze(Linear(Unsqueeze(x, 0), weights, bias), {0});
  if (x.is_counted() || weights.is_counted()) {
    const Value product = counted::Multiply(
        x, weights, [](const Value& a, const Value& b) { return Linear(a, b, std::nullopt); });
    return bias ? product + *bias : product;
  }
  if (bias && (bias->shape() != Shape{weights.size(0)} || !x.is_float() || x.empty()))
    return Linear(x, weights, std::nullopt) + *bias;
  if (!x.is_float() || x.empty()) return Matmul(x, SwapAxes(weights, 0, 1));
  return Multiply(bias ? Values{x, weights, *bias} : Values{x, weights}, true);
}

Value Matmul(const Value& a, const Value& b) {
  if (b.rank() == 1) return Squeeze(Matmul(a, Unsqueeze(b, 1)), {-1});
  if (a.rank() == 1) return Squeeze(Matmul(Unsqueeze(a, 0), b), {-2});
  if (a.is_counted() || b.is_counted()) {
    return counted::Multiply(a, SwapAxes(b, -1, -2), [](const Value& left, const Value& right) {
      return Matmul(left, SwapAxes(right, -1, -2));
    });
  }
  if (!a.is_float() || a.empty() || b.empty())  // Integers must stay exact.
    return Reduce("reduction_sum", Unsqueeze(a, -1) * Unsqueeze(b, -3), {-2}, false);
  if (b.rank() == 2 && b.is_constant()) return Linear(a, SwapAxes(b, 0, 1), std::nullopt);
  // Attention transposes its keys, which the product can read as they are.
  const Value swapped = SwapAxes(b, -1, -2);
  const bool was_transposed = !b.is_constant() && swapped.op().type() != "transpose";
  return Multiply({a, was_transposed ? swapped : b}, was_transposed);
}

Value ScaledMatmul(const Value& a, const Value& b, const OptionalValue& c, double alpha,
                   double beta) {
  const auto scaled = [](const Value& x, double factor) {
    return factor == 1 ? x : x * Cast(Scalar(x.builder(), factor), x.type());
  };
  const Value product = scaled(Matmul(a, b), alpha);
  return c && beta != 0 ? product + scaled(*c, beta) : product;
}

Value Einsum(const std::string& equation, const Values& operands) {
  std::string text = equation;
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::vector<Term> terms;
  std::string all;
  for (size_t start = 0; const Value& operand : operands) {
    const size_t end = std::min({text.find(',', start), arrow, text.size()});
    if (start > end) throw Error("'{}' does not have {} terms", equation, operands.size());
    terms.push_back(MakeTerm(std::string_view(text).substr(start, end - start), operand));
    all += Spell(std::string_view(text).substr(start, end - start), operand.rank());
    start = end + 1;
  }
  int hidden = 0;  // Axes under the ellipsis.
  for (const char label : all) hidden = std::max(hidden, label <= xir::kMaxRank ? label : 0);
  std::string output = "...";
  for (char label = 'A'; label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  if (arrow != std::string::npos) output = text.substr(arrow + 2);
  output = Spell(output, static_cast<int>(output.size()) +
                             (output.find("...") != std::string::npos ? hidden - 3 : 0));

  Term result = terms.at(0);
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = Contract(result, terms[i], needed);
  }
  result.SumAllBut(output);
  return result.Arranged(output);
}

Value SafeSoftmax(const Value& x, int64_t axis) {
  const Value nothing =
      Equal(Reduce("reduction_max", x, {x.Axis(axis)}, true), Scalar(x.builder(), -INFINITY));
  return Where(nothing, Scalar(x.builder(), 0), AlongAxis("softmax", x, axis));
}

Value Attention(const Value& query, const Value& key, const Value& value,
                const AttentionOptions& options) {
  Builder& builder = query.builder();
  const auto shared = [&](const Value& x) {
    const bool grouped =
        x.rank() > 2 && query.rank() > 2 && x.size(-3) > 1 && query.size(-3) > x.size(-3);
    return grouped ? RepeatEach(x, -3, query.size(-3) / x.size(-3)) : x;
  };
  const Value hidden = Scalar(builder, -INFINITY);
  Value scores =
      Multiply({query, shared(key)}, true) * options.scale.value_or(1 / std::sqrt(query.size(-1)));
  if (options.causal)
    scores = Where(Arange(builder, key.size(-2)) <= Unsqueeze(Arange(builder, query.size(-2)), 1),
                   scores, hidden);
  if (!options.mask) return Matmul(AlongAxis("softmax", scores, -1), shared(value));
  scores = options.mask->type() == xir::kBool ? Where(*options.mask, scores, hidden)
                                              : scores + *options.mask;
  return Matmul(SafeSoftmax(scores, -1), shared(value));
}

Values Recur(const RecurrentLayer& layer, const Value& x, const Values& state) {
  const Ints reversed = layer.reverse ? Ints{0} : Ints();
  const Value zeros = Expand(Scalar(x.builder(), 0), {layer.state_weights.size(0)});
  Values operands = {Flip(Linear(x, layer.input_weights, layer.input_bias), reversed),
                     layer.state_weights, layer.state_bias.value_or(zeros), Concat(state, -1)};
  if (layer.projection) operands.push_back(*layer.projection);
  xir::Attrs attrs = {{"cell", layer.cell}};
  if (layer.cell_limit > 0) attrs.Set("cell_limit", layer.cell_limit);
  const Value states = Apply("recurrence", operands, attrs);
  Ints widths;
  for (const Value& part : state) widths.push_back(part.size(-1));
  Values results = Split(Select(states, 0, -1), -1, widths);
  results.insert(results.begin(), Flip(Slice(states, -1, 0, widths[0]), reversed));
  return results;
}

}  // namespace dpuforge::frontend
