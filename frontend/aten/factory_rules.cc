// Operators that make a tensor from numbers alone. Their results are constants.
#include <algorithm>
#include <cmath>

#include "frontend/aten/rules.h"

namespace dpuforge::frontend::aten {
namespace {

Results Fill(const Node& n, const Value& value) {
  return ExpandTo(Cast(Reshape(value, {}), n.result_type()),
                  n.Has("size") ? n.ExtentList("size") : n.self().extents());
}

Rule Filling(std::string_view names, int64_t value) {
  return {names, [value](const Node& n) { return Fill(n, Whole(n.builder(), value)); }};
}

// Computed in double, as PyTorch does.
Value Sequence(const Node& n, int64_t count, const std::function<double(double)>& element) {
  std::vector<float> reals(CheckedCount(count));
  for (int i = 0; i < count; ++i) reals[i] = static_cast<float>(element(i));
  return Floats(n.builder(), {static_cast<int>(count)}, reals);
}

Results Range(const Node& n) {
  const double start = n.Real("start", 0);
  const double step = n.Real("step", 1);
  if (const Value end = n.Tensor("end"); !end.is_constant() && !end.is_float() && step == 1) {
    const Value first = Whole(n.builder(), n.Int("start", 0));
    return Arange(n.builder(), ExtentOf(end - first)) + first;
  }
  const double steps = std::ceil((n.Real("end") - start) / step);
  if (std::isnan(steps) || steps < 0 || steps >= 1e18)
    throw Error("its step does not lead to its end");
  const int recorded = n.results().at(0).shape.at(0);
  const int64_t count = recorded >= 0 ? recorded : static_cast<int64_t>(steps);
  if (n.result_type() == xir::kFloat32)
    return Sequence(n, count, [&](double i) { return start + i * step; });
  return Arange(n.builder(), count) * Whole(n.builder(), n.Int("step", 1)) +
         Whole(n.builder(), n.Int("start", 0));
}

Results Linspace(const Node& n) {
  const bool whole = n.result_type() != xir::kFloat32;
  const double start = whole ? std::trunc(n.Real("start")) : n.Real("start");
  const double end = whole ? std::trunc(n.Real("end")) : n.Real("end");
  const double last = std::max(n.Real("steps") - 1, 1.0);
  return Sequence(n, n.Int("steps"), [&](double i) { return std::lerp(start, end, i / last); });
}

}  // namespace

std::vector<Rule> FactoryRules() {
  return {
      Filling("zeros zeros_like new_zeros zero empty.memory_format empty_like new_empty "
              "empty_strided new_empty_strided empty_permuted",
              0),
      Filling("ones ones_like new_ones", 1),
      {"full full_like new_full", [](const Node& n) { return Fill(n, n.Tensor("fill_value")); }},
      {"fill.Scalar fill.Tensor", [](const Node& n) { return Fill(n, n.Tensor("value")); }},
      {"scalar_tensor", [](const Node& n) { return n.self(); }},
      {"arange arange.start arange.start_step", Range},
      {"linspace", Linspace},
      {"eye eye.m",
       [](const Node& n) {
         return Equal(Unsqueeze(Arange(n.builder(), n.Int("n")), 1),
                      Arange(n.builder(), n.Int("m", n.Int("n"))));
       }},
  };
}

}  // namespace dpuforge::frontend::aten
