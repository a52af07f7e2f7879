#include "runtime/cell_graph.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "op_registry/attributes.h"
#include "op_registry/builder.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/registry.h"

namespace dpuforge::runtime {
namespace {

constexpr int kCells = CellGraph::kCells;
constexpr int kMaxOps = 400;
constexpr size_t kMaxLevels = 32;
constexpr int64_t kExactFloats = 1 << 24;  // Places travel through the kernels as floats.

using Floats = std::vector<float>;

bool IsMove(const xir::Op& op) {
  return op.type() == "reshape" || op.type() == "transpose" || op.type() == "strided_slice" ||
         op.type() == "identity";
}

Floats Computed(const xir::Op& op, const std::vector<const Floats*>& operands) {
  const OpDef& def = *FindOpDef(op.type());
  if (def.is_view()) return *operands[0];
  std::vector<const void*> inputs(operands.size());
  std::ranges::transform(operands, inputs.begin(), [](const Floats* x) { return x->data(); });
  Floats result(op.output().elements());
  ThreadPool pool;
  def.prepare(op)({inputs, result.data(), pool});
  return result;
}

// How a tensor holds the cells: cell c is number c - `shift` along the `axes`, which it counts
// through with the last one fastest.
struct View {
  xir::Ints axes;
  int shift = 0;

  [[nodiscard]] bool Has(int axis) const { return std::ranges::count(axes, axis) > 0; }
  [[nodiscard]] xir::Shape Small(xir::Shape shape) const {
    for (const int axis : axes) shape[axis] = axis == axes.back() ? kCells : 1;
    return shape;
  }
};

// The same cells before a reshape, if they lie along neighbouring axes on both sides.
std::optional<View> BeforeReshape(const xir::Op& op, const View& view) {
  const xir::Shape& to = op.shape();
  const int64_t outer = xir::ElementCount(std::span(to).first(view.axes[0]));
  const int64_t cells = xir::ElementCount(Permuted(to, view.axes));
  if (!std::ranges::is_sorted(view.axes) ||
      outer * cells != xir::ElementCount(std::span(to).first(view.axes.back() + 1)))
    return std::nullopt;
  View before = {{}, view.shift};
  int64_t passed = 1;
  for (int axis = 0; const int extent : op.input().shape()) {
    if (extent > 1 && passed >= outer && passed < outer * cells) before.axes.push_back(axis);
    if (before.axes.size() == 1 && before.axes[0] == axis && passed != outer) return std::nullopt;
    passed *= extent;
    ++axis;
  }
  if (xir::ElementCount(Permuted(op.input().shape(), before.axes)) != cells || before.axes.empty())
    return std::nullopt;
  return before;
}

// Builds the graph of the cells from `first` to `end`, which it lowers to where their level ends.
class Tracer {
 public:
  Tracer(CellGraph& level, int first, int& end)
      : level_(level), builder_(level.graph, Origin{"cell"}), first_(first), end_(end) {}

  // Null if the op mixes cells, or is not known not to.
  xir::Op* Trace(const xir::Op& op, const View& view) {
    const auto key = std::tuple(&op, view.axes, view.shift);
    if (const auto found = traced_.find(key); found != traced_.end()) return found->second;
    if (++visits_ > kMaxOps || op.data_type() != xir::kFloat32) return nullptr;
    const xir::Op* origin = &op;
    for (int moves = 0; IsMove(*origin) && moves < kMaxOps; ++moves) origin = &origin->input();
    if (IsMove(*origin)) return nullptr;
    const bool is_source = origin->type() == "fix2float" || IsConstant(*origin);
    return traced_[key] = is_source ? AddSource(op, *origin, op.shape(), view) : Rebuild(op, view);
  }

 private:
  xir::Op* Rebuild(const xir::Op& op, const View& view) {
    const std::string& type = op.type();
    const OpDef* def = FindOpDef(type);
    if (def == nullptr || def->args.empty()) return nullptr;
    if (def->is_view()) {
      const std::optional<View> before = BeforeReshape(op, view);
      xir::Op* input = before ? Trace(op.input(), *before) : nullptr;
      return input != nullptr ? &builder_.Reshape(*input, view.Small(op.shape())) : nullptr;
    }
    if (type == "transpose")
      return Copy(op, {Trace(op.input(), {Permuted(OrderOf(op), view.axes), view.shift})});
    if (type == "strided_slice") return Sliced(op, view);
    if (type == "concat" && AxisOf(op) == view.axes[0]) return Piece(op, view);
    const bool across = (type == "concat" || type == "softmax") && !view.Has(AxisOf(op));
    if (!across && def->layout != Layout::kAny && !IsPointwiseConvolution(op, view)) return nullptr;
    std::vector<xir::Op*> operands;
    for (const xir::Op* operand : Operands(op)) {
      const bool parameter = type == "conv2d" && !operands.empty();
      operands.push_back(parameter ? Whole(*operand) : Operand(op, *operand, view));
    }
    return Copy(op, operands);
  }

  static bool IsPointwiseConvolution(const xir::Op& op, const View& view) {
    if (op.type() != "conv2d" || view.Has(3)) return false;
    const xir::Shape& weights = op.input(0, "weights").shape();
    return weights[1] * weights[2] == 1 && op.attr<xir::Ints>("stride") == xir::Ints{1, 1} &&
           std::equal(op.shape().begin(), op.shape().end() - 1, op.input().shape().begin());
  }

  xir::Op* Whole(const xir::Op& op) {
    return IsConstant(op) && op.data_type() == xir::kFloat32
               ? &builder_.Constant(op.shape(), op.data_type(), ConstantBytes(op))
               : nullptr;
  }

  // Only a constant may be broadcast over cells.
  xir::Op* Operand(const xir::Op& op, const xir::Op& operand, const View& view) {
    xir::Shape shape = operand.shape();
    shape.insert(shape.begin(), op.rank() - operand.rank(), 1);
    if (xir::ElementCount(Permuted(shape, view.axes)) == 1) return Whole(operand);
    const bool full = Permuted(shape, view.axes) == Permuted(op.shape(), view.axes);
    if (full && operand.rank() == op.rank()) return Trace(operand, view);
    for (const int axis : view.axes) shape[axis] = op.shape()[axis];
    return IsConstant(operand) && operand.data_type() == xir::kFloat32
               ? AddSource(operand, operand, shape, view)
               : nullptr;
  }

  xir::Op* Copy(const xir::Op& op, const std::vector<xir::Op*>& operands) {
    return std::ranges::count(operands, nullptr) > 0
               ? nullptr
               : &builder_.Add(op.type(), operands, op.attrs());
  }

  xir::Op* Sliced(const xir::Op& op, const View& view) {
    if (op.rank() != op.input().rank() || op.attr("begin_mask", 0) + op.attr("end_mask", 0) != 0)
      return nullptr;
    xir::Attrs attrs = op.attrs();
    auto end = op.attr<xir::Ints>("end");
    for (const int axis : view.axes) {
      if (op.shape()[axis] != op.input().shape()[axis] || op.attr<xir::Ints>("begin").at(axis) != 0)
        return nullptr;
      end.at(axis) = view.Small(op.shape())[axis];
    }
    attrs.Set("end", end);
    xir::Op* input = Trace(op.input(), view);
    return input != nullptr ? &builder_.Add(op.type(), {input}, attrs) : nullptr;
  }

  xir::Op* Piece(const xir::Op& concat, View view) {
    for (const xir::Op* piece : concat.inputs()) {
      const int stop =
          view.shift + static_cast<int>(xir::ElementCount(Permuted(piece->shape(), view.axes)));
      if (first_ < stop) {
        end_ = std::min(end_, stop);
        return Trace(*piece, view);
      }
      view.shift = stop;
    }
    return nullptr;
  }

  // The place in its source of each element of a tensor that is only moved from there.
  static Floats Places(const xir::Op& op) {
    if (IsMove(op)) {
      const Floats before = Places(op.input());
      return Computed(op, {&before});
    }
    Floats places(op.output().elements());
    std::iota(places.begin(), places.end(), 0.0F);
    return places;
  }

  // `op` is only moved from `origin`, and is broadcast to `shape`.
  xir::Op* AddSource(const xir::Op& op, const xir::Op& origin, const xir::Shape& shape,
                     const View& view) {
    if (origin.output().elements() > kExactFloats) return nullptr;
    const bool fixed = !IsConstant(origin);
    const Floats places = Places(op);
    const Strides strides = BroadcastStrides(op.shape(), shape);
    const auto steps_to = [&](const xir::Ints& axes, int64_t number) {
      int64_t steps = 0;
      for (size_t i = axes.size(); i-- > 0; number /= shape[axes[i]])
        steps += number % shape[axes[i]] * strides[axes[i]];
      return steps;
    };
    xir::Ints others = IdentityOrder(static_cast<int>(shape.size()));
    std::erase_if(others, [&](int axis) { return view.Has(axis); });
    std::vector<int64_t> value_steps(xir::ElementCount(Permuted(shape, others)));
    for (int64_t j = 0; j < std::ssize(value_steps); ++j) value_steps[j] = steps_to(others, j);

    const xir::Shape small = view.Small(shape);
    CellSource source = {fixed ? &origin.input() : &origin,
                         fixed ? std::ldexp(1.0F, -PositionOf(origin.input())) : 0,
                         {},
                         {},
                         AxisSplit(small, view.axes.back()).inner};
    for (int cell = first_; cell < end_; ++cell) {
      const float* own = &places[steps_to(view.axes, cell - view.shift)];
      source.cells.push_back(static_cast<int>(*own));
      for (size_t j = 0; j < value_steps.size(); ++j) {
        const auto place = static_cast<int>(own[value_steps[j]] - *own);
        if (cell == first_) source.values.push_back(place);
        if (source.values[j] != place) return nullptr;
      }
    }
    xir::Op& input =
        builder_.Add("data", {}, {{"shape", small}, {"data_type", xir::kFloat32.name()}});
    level_.sources.push_back(std::move(source));
    level_.inputs.push_back(&input);
    return &input;
  }

  CellGraph& level_;
  Builder builder_;
  int first_;
  int& end_;
  int visits_ = 0;
  std::map<std::tuple<const xir::Op*, xir::Ints, int>, xir::Op*> traced_;
};

// The result of a level's graph. `input` gives the elements of each source's input, and `other`
// those of an op that is no source.
template <class Input, class Other>
Floats Propagated(const CellGraph& level, const Input& input, const Other& other) {
  std::map<const xir::Op*, Floats> values;
  for (size_t s = 0; s < level.inputs.size(); ++s) {
    Floats& own = values[level.inputs[s]];
    for (int64_t i = 0; i < level.inputs[s]->output().elements(); ++i) own.push_back(input(s, i));
  }
  for (const xir::Op& op : level.graph) {
    std::vector<const Floats*> operands;
    for (const xir::Op* operand : Operands(op)) operands.push_back(&values[operand]);
    if (!IsInput(op)) values[&op] = other(op, operands);
  }
  return values[level.result];
}

// Whether the gates follow from neighbouring bytes, each from its own alone.
bool FindGates(CellGraph& level, const vision::Grid& grid) {
  const auto at = [&](int gate, int cell) {
    const int64_t value = grid.first_gate + gate;
    return (value / level.inner * kCells + cell) * level.inner + value % level.inner;
  };
  const auto count = static_cast<int64_t>(level.sources.size());
  const Floats origins = Propagated(
      level,
      [&](size_t s, int64_t i) {
        const int64_t inner = level.sources[s].inner;
        const int64_t value = i / inner / kCells * inner + i % inner;
        return static_cast<float>(value * count + static_cast<int64_t>(s));
      },
      [](const xir::Op& op, const std::vector<const Floats*>& operands) {
        if (IsMove(op) || op.type() == "concat") return Computed(op, operands);
        const bool alone = operands.size() == 1 && FindOpDef(op.type())->layout == Layout::kAny;
        return alone ? *operands[0] : Floats(op.output().elements(), -1);
      });
  level.gates = grid.gates;
  for (int gate = 0; gate < grid.gates; ++gate) {
    const auto origin = static_cast<int64_t>(origins[at(gate, 0)]);
    if (origin < 0 || origin >= kExactFloats || level.sources[origin % count].step == 0)
      return false;
    const std::pair<size_t, int> start(origin % count,
                                       level.sources[origin % count].values[origin / count] - gate);
    if (gate == 0) std::tie(level.gate_source, level.gate_offset) = start;
    if (start != std::pair(level.gate_source, level.gate_offset)) return false;
  }
  for (int first = 0; first < 256; first += kCells) {
    const Floats results = Propagated(
        level,
        [&](size_t s, int64_t i) {
          return static_cast<float>(first - 128 + i / level.sources[s].inner % kCells) *
                 level.sources[s].step;
        },
        [](const xir::Op& op, const std::vector<const Floats*>& operands) {
          if (!IsConstant(op)) return Computed(op, operands);
          return Floats(ConstantValues<float>(op).begin(), ConstantValues<float>(op).end());
        });
    for (int cell = 0; cell < kCells; ++cell) {
      float& largest = level.largest_gate[first + cell] = -INFINITY;
      for (int gate = 0; gate < grid.gates; ++gate)
        largest = std::max(largest, results[at(gate, cell)]);
    }
  }
  return true;
}

}  // namespace

std::vector<CellGraph> TraceCells(const Port& port, const vision::Grid& grid) {
  const View view = {{port.order.empty() ? grid.axis : InverseOrder(port.order)[grid.axis]}};
  const int cells = port.shape[grid.axis];
  std::vector<CellGraph> levels;
  levels.reserve(kMaxLevels);
  for (int first = 0, end = cells; first < cells;) {
    if (levels.size() == kMaxLevels) return {};
    CellGraph& level = levels.emplace_back();
    level.output = grid.output;
    level.first_cell = first;
    level.inner = AxisSplit(view.Small(port.op->shape()), view.axes[0]).inner;
    level.result = Tracer(level, first, end).Trace(*port.op, view);
    if (level.result == nullptr || !FindGates(level, grid)) return {};
    for (CellSource& source : level.sources) source.cells.resize(end - first);
    first = std::exchange(end, cells);
  }
  return levels;
}

std::vector<const xir::Op*> Int8Sources(const std::vector<CellGraph>& levels) {
  std::vector<const xir::Op*> tensors;
  for (const CellGraph& level : levels) {
    for (const CellSource& source : level.sources) {
      if (source.step != 0 && std::ranges::count(tensors, source.tensor) == 0)
        tensors.push_back(source.tensor);
    }
  }
  return tensors;
}

}  // namespace dpuforge::runtime
