// PyTorch gives a row of attention that is masked whole zeros in place of NaN.
#include <algorithm>
#include <cmath>

#include "op_registry/attributes.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/rewrite.h"
#include "passes/passes.h"

namespace dpuforge::passes {
namespace {

// Whether each row of a constant, along its last axis, has an element that passes the test.
template <class Test>
bool EachRowHas(const xir::Op& constant, const Test& test) {
  if (!IsConstant(constant)) return false;
  const std::vector<double> values = ConstantNumbers(constant);
  for (auto row = values.begin(); row != values.end(); row += constant.shape().back()) {
    if (std::none_of(row, row + constant.shape().back(), test)) return false;
  }
  return true;
}

bool AllAre(const xir::Op& constant, bool (*test)(double)) {
  return IsConstant(constant) && std::ranges::all_of(ConstantNumbers(constant), test);
}

bool IsFiniteNumber(double x) { return std::isfinite(x); }

// A product is infinite only if the model has overflowed.
bool IsFinite(xir::Op& tensor) {
  const xir::Op& op = BeforeReshape(tensor);
  if (op.type() == "matmul" || AllAre(op, IsFiniteNumber)) return true;
  if (op.type() == "div")
    return AllAre(op.input(1), [](double x) { return std::isnormal(x); }) && IsFinite(op.input(0));
  if (op.type() != "mul" && op.type() != "add") return false;
  const int side = IsConstant(op.input(0)) ? 1 : 0;
  return AllAre(op.input(1 - side), IsFiniteNumber) && IsFinite(op.input(side));
}

bool HasNoEmptyRow(xir::Op& scores) {
  if (scores.type() == "where") {
    return EachRowHas(scores.input(0), [](double keeps) { return keeps != 0; }) &&
           AllAre(scores.input(2), [](double x) { return x < INFINITY; }) &&
           IsFinite(scores.input(1));
  }
  if (scores.type() == "add" && AllAre(scores.input(1), [](double x) { return x < INFINITY; }))
    return EachRowHas(scores.input(1), IsFiniteNumber) && IsFinite(scores.input(0));
  return IsFinite(scores);
}

// It asks whether a row's largest score is minus infinity, or whether the softmax is NaN.
bool AsksForEmptyRows(const xir::Op& test, const xir::Op& softmax) {
  if (test.type() == "not-equal") return &test.input(0) == &softmax && &test.input(1) == &softmax;
  if (test.type() != "equal" ||
      !AllAre(test.input(1), [](double x) { return std::isinf(x) && x < 0; }))
    return false;
  const xir::Op& largest = test.input(0);
  return largest.type() == "reduction_max" && &largest.input() == &softmax.input() &&
         largest.attr<xir::Ints>("axis") == xir::Ints{AxisOf(softmax)};
}

xir::Op* DropGuard(xir::Op& op, Builder& /*builder*/) {
  if (op.type() != "where") return nullptr;
  xir::Op& softmax = op.input(2);
  const bool idle = softmax.type() == "softmax" && softmax.shape() == op.shape() &&
                    AxisOf(softmax) == softmax.rank() - 1 &&
                    AsksForEmptyRows(op.input(0), softmax) && HasNoEmptyRow(softmax.input());
  return idle ? &softmax : nullptr;
}

}  // namespace

void DropSoftmaxGuards(xir::Graph& graph) { Sweep(graph, {DropGuard}); }

}  // namespace dpuforge::passes
