#include "frontend/algebra/limits.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"
#include "op_registry/registry.h"

namespace dpuforge::frontend {
namespace {

constexpr int kMaxElements = 2 * xir::kMaxRank;  // Those of a list of paddings.
constexpr int kMaxDepth = 48;
constexpr Interval kAnything = {-INFINITY, INFINITY};

using Operands = std::span<const Interval>;

Interval Hull(std::initializer_list<double> values) {
  if (std::ranges::any_of(values, [](double x) { return std::isnan(x); })) return kAnything;
  return {std::min(values), std::max(values)};
}

Interval Truth(bool always, bool never) { return {always ? 1.0 : 0.0, never ? 0.0 : 1.0}; }

Interval Equality(Operands x) {
  return Truth(x[0].low == x[1].high && x[0].high == x[1].low,
               x[0].high < x[1].low || x[1].high < x[0].low);
}

template <double (*kRound)(double)>
Interval Quotient(Operands x) {
  if (x[1].low <= 0) return kAnything;
  return Hull({kRound(x[0].low / x[1].low), kRound(x[0].low / x[1].high),
               kRound(x[0].high / x[1].low), kRound(x[0].high / x[1].high)});
}

const xir::Map<Interval (*)(Operands)>& Arithmetic() {
  static const xir::Map<Interval (*)(Operands)> rules = {
      {"add", [](Operands x) { return Hull({x[0].low + x[1].low, x[0].high + x[1].high}); }},
      {"sub", [](Operands x) { return Hull({x[0].low - x[1].high, x[0].high - x[1].low}); }},
      {"mul",
       [](Operands x) {
         return Hull({x[0].low * x[1].low, x[0].low * x[1].high, x[0].high * x[1].low,
                      x[0].high * x[1].high});
       }},
      {"div", Quotient<std::trunc>},
      {"floor-div", Quotient<std::floor>},
      {"min",
       [](Operands x) {
         return Interval{std::min(x[0].low, x[1].low), std::min(x[0].high, x[1].high)};
       }},
      {"max",
       [](Operands x) {
         return Interval{std::max(x[0].low, x[1].low), std::max(x[0].high, x[1].high)};
       }},
      {"equal", Equality},
      {"less", [](Operands x) { return Truth(x[0].high < x[1].low, x[0].low >= x[1].high); }},
      {"less-equal", [](Operands x) { return Truth(x[0].high <= x[1].low, x[0].low > x[1].high); }},
      {"where", [](Operands x) {
         if (x[0].low == x[0].high) return x[x[0].low != 0 ? 1 : 2];
         return Hull({x[1].low, x[1].high, x[2].low, x[2].high});
       }}};
  return rules;
}

// Whether the op only rearranges its operands. Its indices, if it has any, are operand 1.
bool OnlyMoves(const xir::Op& op) {
  const std::string& type = op.type();
  if (op.data_type() != xir::kInt64) return false;
  if (type == "take" || type == "gather-elements" || type == "scatter-elements")
    return IsConstant(op.input(1)) && op.attr<std::string>("reduce", "none") == "none";
  return type == "concat" || type == "strided_slice" || type == "strided-view" ||
         type == "transpose" || type == "broadcast";
}

class Analysis {
 public:
  const std::vector<Interval>& Of(const xir::Op& op, int depth) {
    if (!known_.contains(&op)) {
      std::vector<Interval> found;
      const int64_t size = op.output().elements();
      if (size <= kMaxElements && op.data_type() != xir::kFloat32) {
        if (depth < kMaxDepth) found = Derive(op, depth + 1);
        if (found.empty())
          found.assign(size, op.data_type() == xir::kBool ? Interval{0, 1} : kAnything);
      }
      known_[&op] = std::move(found);
    }
    return known_[&op];
  }

  bool follows_count = false;

 private:
  // Empty if nothing follows from the op.
  std::vector<Interval> Derive(const xir::Op& op, int depth) {
    const std::string& type = op.type();
    if (IsConstant(op)) {
      std::vector<Interval> points;
      for (const double x : ConstantNumbers(op)) points.push_back({x, x});
      return points;
    }
    if (IsCount(op)) {
      follows_count = true;
      return {{0, type == "count" ? 1.0 * op.input().shape()[0] : op.attr<int>("bound")}};
    }
    if (type == "reshape") return Of(op.input(), depth);
    if (type == "cast") return Cast(op, depth);
    if (type == "reduction_sum" && op.input().type() == "cast" &&
        op.input().input().data_type() == xir::kBool) {
      const auto most = static_cast<double>(op.input().output().elements());
      return std::vector(op.output().elements(), Interval{0, most});
    }
    if (type == "reduction_min" || type == "reduction_max" || type == "reduction_product")
      return Folded(op, depth);
    if (const auto rule = Arithmetic().find(type); rule != Arithmetic().end())
      return Combined(op, rule->second, depth);
    return OnlyMoves(op) ? Moved(op, depth) : std::vector<Interval>();
  }

  std::vector<Interval> Cast(const xir::Op& op, int depth) {
    std::vector<Interval> values = Of(op.input(), depth);
    const double most =
        op.data_type() == xir::kInt64 ? INFINITY : (op.data_type() == xir::kInt32 ? INT32_MAX : 1);
    const auto fits = [&](const Interval& x) {
      return x.low >= (most > 1 ? -most : 0) && x.high <= most;
    };
    if (!std::ranges::all_of(values, fits)) values.clear();
    return values;
  }

  std::vector<Interval> Folded(const xir::Op& op, int depth) {
    const std::vector<Interval>& values = Of(op.input(), depth);
    if (values.empty() || op.output().elements() != 1) return {};
    const auto rule = Arithmetic().at(op.type() == "reduction_product" ? "mul"
                                      : op.type() == "reduction_min"   ? "min"
                                                                       : "max");
    Interval result = values[0];
    for (const Interval& next : std::span(values).subspan(1))
      result = rule(std::array{result, next});
    return {result};
  }

  std::vector<Interval> Combined(const xir::Op& op, Interval (*rule)(Operands), int depth) {
    std::vector<Interval> results(op.output().elements());
    for (size_t i = 0; i < results.size(); ++i) {
      std::vector<Interval> operands;
      for (const xir::Op* operand : op.inputs()) {
        const std::vector<Interval>& values = Of(*operand, depth);
        if (values.size() != 1 && values.size() != results.size()) return {};
        operands.push_back(values[i % values.size()]);
      }
      results[i] = rule(operands);
    }
    return results;
  }

  // The op's own kernel moves the elements' numbers.
  std::vector<Interval> Moved(const xir::Op& op, int depth) {
    std::vector<Interval> all;
    std::vector<std::vector<int64_t>> numbers(op.inputs().size());
    std::vector<const void*> inputs(numbers.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (i == 1 && op.type() != "concat") {
        inputs[i] = ConstantBytes(op.input(i)).view().data();
        continue;
      }
      for (const Interval& value : Of(op.input(i), depth)) {
        numbers[i].push_back(std::ssize(all));
        all.push_back(value);
      }
      if (numbers[i].empty()) return {};
      inputs[i] = numbers[i].data();
    }
    std::vector<int64_t> moved(op.output().elements());
    ThreadPool pool;
    FindOpDef(op.type())->prepare(op)({inputs, moved.data(), pool});
    std::vector<Interval> results(moved.size());
    std::ranges::transform(moved, results.begin(), [&](int64_t number) { return all[number]; });
    return results;
  }

  std::unordered_map<const xir::Op*, std::vector<Interval>> known_;
};

}  // namespace

Limits LimitsOf(const xir::Op& op) {
  Analysis analysis;
  std::vector<Interval> elements = analysis.Of(op, 0);
  return {std::move(elements), analysis.follows_count};
}

}  // namespace dpuforge::frontend
