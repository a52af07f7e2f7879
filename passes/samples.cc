#include "passes/samples.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/text.h"
#include "op_registry/attributes.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/registry.h"
#include "passes/passes.h"

namespace dpuforge::passes {
namespace {

using Found = std::optional<SampleAxis>;

// The axes of its first operand that the op works along.
xir::Ints WorkedAxes(const xir::Op& op) {
  if (op.type() == "pad" || op.type() == "strided_slice") return {};
  const auto found = op.attrs().values().find("axis");
  const auto* list =
      found != op.attrs().values().end() ? std::get_if<xir::Ints>(&found->second) : nullptr;
  xir::Ints axes = list != nullptr ? *list : xir::Ints{op.attr("axis", -1)};
  for (int& axis : axes) axis = NormalizeAxis(axis, Operands(op)[0]->rank());
  return axes;
}

bool IsUntouched(const xir::Op& op, int axis) {
  if (op.type() == "pad") {
    const auto& pads = op.attr<xir::Ints>("paddings");
    return pads.at(size_t{2} * axis) == 0 && pads.at(size_t{2} * axis + 1) == 0;
  }
  if (op.type() == "strided_slice")
    return op.rank() == op.input().rank() && op.attr<xir::Ints>("strides").at(axis) == 1;
  return std::ranges::count(WorkedAxes(op), axis) == 0;
}

// The axis of the result that runs along with `axis` of an operand, or -1 if there is none.
int ResultAxis(const xir::Op& op, size_t index, const xir::Op& operand, int axis) {
  const std::string& type = op.type();
  const OpDef* def = FindOpDef(type);
  const int aligned = axis + op.rank() - operand.rank();
  const auto where = [](bool condition, int result) { return condition ? result : -1; };
  if (def == nullptr || type == "grid-sample") return where(axis == 0, 0);
  if (def->layout == Layout::kAny || type == "broadcast") return aligned;
  if (type == "transpose") return InverseOrder(OrderOf(op))[axis];
  if (type == "layer_norm") return where(index == 0 && axis < op.rank() - 1, axis);
  if (type == "recurrence") return where((index == 0 || index == 3) && aligned == 1, 1);
  if (type == "matmul") {
    if (index > 1 || axis < operand.rank() - 2) return aligned;
    const bool swapped = op.attr(index == 0 ? "transpose_a" : "transpose_b", false);
    const bool row = (axis == operand.rank() - 2) != swapped;
    return index == 0 ? where(row, op.rank() - 2) : where(!row, op.rank() - 1);
  }
  if (type == "take") {
    const int taken = WorkedAxes(op)[0];
    return index == 0 ? where(axis != taken, axis) : where(operand.rank() == 1, taken);
  }
  if (type == "gather-elements" && index == 1) return aligned;
  if (type == "gather-elements" || type == "scatter-elements")
    return where(IsUntouched(op, aligned), aligned);
  if (def->layout == Layout::kFixed) return where(index == 0 && axis == 0, 0);
  if (def->layout != Layout::kAxes || !IsUntouched(op, axis)) return -1;
  if (op.rank() == operand.rank()) return axis;
  return axis - static_cast<int>(
                    std::ranges::count_if(WorkedAxes(op), [&](int gone) { return gone < axis; }));
}

class Follower {
 public:
  explicit Follower(int samples) : samples_(samples) {}

  SampleFlow Follow(const xir::Graph& graph) {
    for (const Port& port : SignatureOf(graph).inputs) {
      if (port.shape.empty() || port.shape[0] != samples_) continue;
      flow_.axes[port.op] = {port.order.empty() ? 0 : InverseOrder(port.order)[0]};
    }
    for (const xir::Op& op : graph) {
      if (Visit(op)) continue;
      const bool indexed = op.type() == "scatter-elements" ||
                           ((op.type() == "take" || op.type() == "gather-elements") &&
                            !IsConstant(*Operands(op)[1]));
      const bool opaque = indexed || FindOpDef(op.type()) == nullptr;
      return {opaque ? SampleFlow::Verdict::kUnknown : SampleFlow::Verdict::kMixed};
    }
    return std::move(flow_);
  }

 private:
  // What a loop over the samples has computed of one. Equal recipes are equal computations.
  struct Single {
    int sample;
    const xir::Op* recipe;
  };

  bool Visit(const xir::Op& op) {
    const std::vector<xir::Op*> operands = Operands(op);
    const auto any_in = [&](const auto& map) {
      return std::ranges::any_of(operands, [&](const xir::Op* x) { return map.contains(x); });
    };
    const bool whole = any_in(flow_.axes);
    if (any_in(singles_)) return !whole && !IsOutput(op) && VisitSingles(op, operands);
    if (!whole) {
      flow_.scales = flow_.scales && (IsConstant(op) || flow_.axes.contains(&op));
      return true;
    }
    const OpDef* def = FindOpDef(op.type());
    if (def == nullptr || op.type() == "strided-view") flow_.scales = false;
    Found found = def != nullptr && def->is_view() ? Reshaped(op)
                  : op.type() == "strided-view"    ? Strided(op)
                                                   : Alongside(op, operands);
    if (!found) {
      flow_.scales = false;
      if (TakeSingle(op)) return true;
      found = AlongSamples(op, operands);
    }
    if (found) flow_.axes[&op] = *found;
    return found.has_value();
  }

  // Where the samples lie in `op`, if they follow each other after `stride` elements.
  [[nodiscard]] Found AtStride(const xir::Op& op, int64_t stride) const {
    const Strides strides = DenseStrides(op.shape());
    for (int axis = 0; axis < op.rank(); ++axis) {
      if (stride % strides[axis] == 0 &&
          strides[axis] * op.shape()[axis] % (stride * samples_) == 0)
        return SampleAxis{axis, static_cast<int>(stride / strides[axis])};
    }
    return std::nullopt;
  }

  [[nodiscard]] Found Reshaped(const xir::Op& op) const {
    const auto at = flow_.axes.find(&op.input());
    if (at == flow_.axes.end()) return std::nullopt;
    return AtStride(op, DenseStrides(op.input().shape())[at->second.axis] * at->second.inner);
  }

  // One axis must walk the axis of the samples, and the others must never step across it.
  [[nodiscard]] Found Strided(const xir::Op& op) const {
    const SampleAxis at = flow_.axes.at(&op.input());
    const int64_t stride = DenseStrides(op.input().shape())[at.axis];
    const int extent = op.input().shape()[at.axis];
    const auto& steps = op.attr<Strides>("steps");
    int64_t low = op.attr<int64_t>("offset") % (stride * extent);
    int64_t high = low;
    Found found;
    for (int axis = 0; axis < op.rank(); ++axis) {
      if (!found && steps[axis] == stride && op.shape()[axis] == extent) {
        found = {axis, at.inner};
      } else if (steps[axis] % (stride * extent) != 0) {
        (steps[axis] < 0 ? low : high) += steps[axis] * (op.shape()[axis] - 1);
      }
    }
    return low >= 0 && high < stride ? found : std::nullopt;
  }

  // For an op that works along other axes than that of the samples.
  Found Alongside(const xir::Op& op, const std::vector<xir::Op*>& operands) {
    Found found;
    for (size_t i = 0; i < operands.size(); ++i) {
      const auto entry = flow_.axes.find(operands[i]);
      if (entry == flow_.axes.end()) continue;
      const SampleAxis& from = entry->second;
      const SampleAxis to = {ResultAxis(op, i, *operands[i], from.axis), from.inner};
      if (to.axis < 0 || (found && *found != to) ||
          op.shape()[to.axis] != operands[i]->shape()[from.axis]) {
        return std::nullopt;
      }
      found = to;
    }
    if (!found || FindOpDef(op.type()) == nullptr) return found;
    for (size_t i = 0; i < operands.size(); ++i) {
      for (int axis = 0; !flow_.axes.contains(operands[i]) && axis < operands[i]->rank(); ++axis) {
        if (operands[i]->shape()[axis] == 1 || ResultAxis(op, i, *operands[i], axis) != found->axis)
          continue;
        if (!RepeatsForSamples(*operands[i], {axis, found->inner}, samples_)) return std::nullopt;
        flow_.scales = false;
      }
    }
    return found;
  }

  // The first row of a slice that cuts one run out of `axis` and nothing else.
  static std::optional<int> RunStart(const xir::Op& op, int axis) {
    if (op.type() != "strided_slice" || op.rank() != op.input().rank()) return std::nullopt;
    xir::Shape shape = op.input().shape();
    shape[axis] = op.shape()[axis];
    const int begin = op.attr<xir::Ints>("begin").at(axis);
    const bool plain = shape == op.shape() && begin >= 0 &&
                       op.attr<xir::Ints>("strides") == xir::Ints(op.rank(), 1);
    return plain ? std::optional(begin) : std::nullopt;
  }

  // For an op that works along the axis of the samples, but on whole batches or within samples.
  [[nodiscard]] Found AlongSamples(const xir::Op& op, const std::vector<xir::Op*>& operands) const {
    const auto is_alike = [&](const xir::Op* operand, const SampleAxis& at) {
      return flow_.axes.contains(operand) && flow_.axes.at(operand) == at;
    };
    if (op.type() == "scatter-elements") return Scattered(op, operands);
    if (!flow_.axes.contains(operands[0])) return std::nullopt;
    const SampleAxis at = flow_.axes.at(operands[0]);
    const int batch = at.inner * samples_;
    if (const std::optional<int> start = RunStart(op, at.axis))
      return *start % batch == 0 && op.shape()[at.axis] % batch == 0 ? Found(at) : std::nullopt;
    if (op.type() == "concat" &&
        std::ranges::all_of(operands, [&](const xir::Op* x) { return is_alike(x, at); })) {
      return at;
    }
    if (op.type() == "take" && StaysInSamples(*operands[1], at.inner))
      return SampleAxis{at.axis, op.shape()[at.axis] / samples_};
    return std::nullopt;
  }

  // A write through a strided view is a scatter into the flattened tensor.
  [[nodiscard]] Found Scattered(const xir::Op& op, const std::vector<xir::Op*>& operands) const {
    const auto by_sample = [&](const xir::Op* x) {
      const SampleAxis at = {0, x->shape()[0] / samples_};
      if (x->rank() != 1 || at.inner == 0) return false;
      return flow_.axes.contains(x) ? flow_.axes.at(x) == at : RepeatsForSamples(*x, at, samples_);
    };
    const int inner = op.shape()[0] / samples_;
    if (by_sample(operands[0]) && by_sample(operands[2]) && StaysInSamples(*operands[1], inner))
      return SampleAxis{0, inner};
    return std::nullopt;
  }

  // Whether the indices name the same places in each sample of `inner` rows, one after the other.
  [[nodiscard]] bool StaysInSamples(const xir::Op& indices, int inner) const {
    if (!IsConstant(indices) || indices.output().elements() % samples_ != 0) return false;
    const std::vector<double> list = ConstantNumbers(indices);
    const size_t count = list.size() / samples_;
    for (size_t i = 0; i < list.size(); ++i) {
      if (i < count ? list[i] < 0 || list[i] >= inner : list[i] != list[i - count] + inner)
        return false;
    }
    return true;
  }

  bool TakeSingle(const xir::Op& op) {
    if (op.type() != "strided_slice") return false;
    const SampleAxis at = flow_.axes.at(&op.input());
    const std::optional<int> start = RunStart(op, at.axis);
    if (!start || *start % at.inner != 0 || op.shape()[at.axis] != at.inner ||
        op.input().shape()[at.axis] != at.inner * samples_) {
      return false;
    }
    singles_[&op] = {*start / at.inner, &op.input()};
    return true;
  }

  bool VisitSingles(const xir::Op& op, const std::vector<xir::Op*>& operands) {
    std::vector<std::pair<const xir::Op*, uint64_t>> ingredients;
    xir::Ints samples;
    for (const xir::Op* operand : operands) {
      if (const auto single = singles_.find(operand); single != singles_.end()) {
        samples.push_back(single->second.sample);
        ingredients.emplace_back(single->second.recipe, 0);
      } else if (IsConstant(*operand)) {
        ingredients.emplace_back(nullptr, Digest(ConstantBytes(*operand).view()));
      } else {
        ingredients.emplace_back(operand, 0);
      }
    }
    if (std::ranges::count(samples, samples[0]) == std::ssize(samples)) {
      std::vector<const xir::Op*>& alike = recipes_[ingredients];
      const auto twin = std::ranges::find_if(
          alike, [&](const xir::Op* other) { return ComputeAlike(op, *other); });
      singles_[&op] = {samples[0], twin != alike.end() ? *twin : alike.emplace_back(&op)};
      return true;
    }
    if (op.type() != "concat" || samples != IdentityOrder(samples_) ||
        std::ranges::count(ingredients, ingredients[0]) != std::ssize(ingredients)) {
      return false;
    }
    const int axis = WorkedAxes(op)[0];
    flow_.axes[&op] = {axis, operands[0]->shape()[axis]};
    return true;
  }

  int samples_;
  SampleFlow flow_;
  std::unordered_map<const xir::Op*, Single> singles_;
  std::map<std::vector<std::pair<const xir::Op*, uint64_t>>, std::vector<const xir::Op*>> recipes_;
};

}  // namespace

bool RepeatsForSamples(const xir::Op& op, const SampleAxis& at, int samples) {
  if (!IsConstant(op))
    return op.type() == "broadcast" && op.input().rank() == op.rank() &&
           op.input().shape()[at.axis] == 1;
  if (op.shape()[at.axis] % (int64_t{at.inner} * samples) != 0) return false;
  const std::string_view bytes = ConstantBytes(op).view();
  const size_t run =
      bytes.size() / op.output().elements() * DenseStrides(op.shape())[at.axis] * at.inner;
  for (size_t i = 0; i < bytes.size() / run; ++i) {
    if (bytes.substr(i * run, run) != bytes.substr((i - i % samples) * run, run)) return false;
  }
  return true;
}

SampleFlow FollowSamples(const xir::Graph& graph, int samples) {
  return Follower(samples).Follow(graph);
}

}  // namespace dpuforge::passes
