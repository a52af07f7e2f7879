// Operators that read or write at indices held in a tensor. An index counts from the end if it is
// negative, and one that is out of range is an error.
#include <algorithm>

#include "base/text.h"
#include "op_registry/numeric/array.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/numbers.h"
#include "op_registry/registry.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

class IndexRange {
 public:
  IndexRange(const xir::Op& op, int64_t extent) : where_(Where(op)), extent_(extent) {}

  int64_t operator()(int64_t index) const {
    if (index < -extent_ || index >= extent_) {
      throw Error("{}: index {} is outside an axis of {} elements; check the input data", where_,
                  index, extent_);
    }
    return index < 0 ? index + extent_ : index;
  }

 private:
  std::string where_;
  int64_t extent_;
};

OpDef CheckIndex() {
  return {.type = "check-index",
          .doc = "An index into an axis of `extent` elements, counted from its start.",
          .layout = Layout::kAny,
          .infer =
              [](const xir::Op& op) {
                RequireType(op, xir::kInt64);
                return SameAsInput(op);
              },
          .prepare = [](const xir::Op& op) -> Kernel {
            return [range = IndexRange(op, op.attr<int>("extent")),
                    count = op.output().elements()](const Call& call) {
              std::transform(call.In<int64_t>(), call.In<int64_t>() + count, call.Out<int64_t>(),
                             std::cref(range));
            };
          }};
}

OpDef Take() {
  return {
      .type = "take",
      .doc = "The slices of a along `axis` that the list b names.",
      .args = {{.min = 2, .max = 2}},
      .infer =
          [](const xir::Op& op) {
            RequireInputType(op, 1, xir::kInt64);
            xir::Shape shape = op.input().shape();
            shape[AxisOf(op)] = static_cast<int>(op.input(1).output().elements());
            return TensorType{shape, op.input().data_type()};
          },
      .prepare = [](const xir::Op& op) -> Kernel {
        const AxisSplit split(op.input().shape(), AxisOf(op));
        return
            [split, range = IndexRange(op, split.extent), count = op.input(1).output().elements(),
             bytes = split.inner * op.data_type().bytes()](const Call& call) {
              char* out = call.Out<char>();
              for (int64_t block = 0; block < split.outer; ++block) {
                for (const int64_t index : std::span(call.In<int64_t>(1), count))
                  out = std::copy_n(call.In<char>() + (block * split.extent + range(index)) * bytes,
                                    bytes, out);
              }
            };
      },
      .work =
          [](const xir::Op& op) {
            return CopyWork(Elements(op), op.data_type(), AxisSplit(op.shape(), AxisOf(op)).inner);
          }};
}

// Visits the elements of a tensor of shape `visited`, each with the place in input 0 that has the
// same coordinates but for the one along `axis`, which input 1 gives.
class IndexedWalk {
 public:
  IndexedWalk(const xir::Op& op, const xir::Shape& visited)
      : range_(op, op.input().shape()[AxisOf(op)]),
        axis_step_(DenseStrides(op.input().shape())[AxisOf(op)]),
        walk_(visited, {OtherStrides(op), BroadcastStrides(op.input(1).shape(), visited)}) {}

  static void Check(const xir::Op& op, const xir::Shape& visited) {
    RequireInputType(op, 1, xir::kInt64);
    bool fits = std::ssize(visited) == op.input().rank() &&
                BroadcastShape(visited, op.input(1).shape()) == visited;
    for (int axis = 0; fits && axis < op.input().rank(); ++axis)
      fits = axis == AxisOf(op) || visited[axis] <= op.input().shape()[axis];
    if (!fits)
      throw Error("shape {} cannot index shape {}", ListText(visited),
                  ListText(op.input().shape()));
  }

  template <class Visit>
  void ForEach(const Call& call, const Visit& visit) const {
    walk_.ForEachRun([&](int64_t position, const Walk::Offsets& at) {
      const Walk::Offsets steps = walk_.run_steps();
      for (int64_t i = 0; i < walk_.run_length(); ++i)
        visit(position + i, at[0] + i * steps[0] +
                                range_(call.In<int64_t>(1)[at[1] + i * steps[1]]) * axis_step_);
    });
  }

 private:
  static Strides OtherStrides(const xir::Op& op) {
    Strides strides = DenseStrides(op.input().shape());
    strides[AxisOf(op)] = 0;
    return strides;
  }

  IndexRange range_;
  int64_t axis_step_;
  Walk walk_;
};

OpDef Gather() {
  return {.type = "gather-elements",
          .doc = "For each element of b, the element of a that it indexes along `axis`.",
          .args = {{.min = 2, .max = 2}},
          .layout = Layout::kAxes,
          .infer =
              [](const xir::Op& op) {
                IndexedWalk::Check(op, op.input(1).shape());
                return TensorType{op.input(1).shape(), op.input().data_type()};
              },
          .prepare =
              [](const xir::Op& op) {
                return DispatchType(op.data_type(), [&]<class T>(T) -> Kernel {
                  return [walk = IndexedWalk(op, op.shape())](const Call& call) {
                    walk.ForEach(call, [&](int64_t i, int64_t place) {
                      call.Out<T>()[i] = call.In<T>()[place];
                    });
                  };
                });
              }};
}

template <class T>
auto Combiner(const std::string& name) -> T (*)(T, T) {
  if (name == "none") return [](T, T b) { return b; };
  if (name == "add") return [](T a, T b) { return Plus()(a, b); };
  if (name == "mul") return [](T a, T b) { return Times()(a, b); };
  if (name == "max") return [](T a, T b) { return Larger()(a, b); };
  if (name == "min") return [](T a, T b) { return Smaller()(a, b); };
  throw Error("reduce cannot be '{}'", name);
}

OpDef Scatter() {
  return {.type = "scatter-elements",
          .doc =
              "a, with the elements of c written where b indexes along `axis`, or combined by "
              "`reduce`.",
          .args = {{.min = 3, .max = 3}},
          .infer =
              [](const xir::Op& op) {
                IndexedWalk::Check(op, op.input(2).shape());
                RequireInputType(op, 2, op.input().data_type());
                return SameAsInput(op);
              },
          .prepare =
              [](const xir::Op& op) {
                return DispatchType(op.data_type(), [&]<class T>(T) -> Kernel {
                  return
                      [walk = IndexedWalk(op, op.input(2).shape()), count = op.output().elements(),
                       combine = Combiner<T>(op.attr<std::string>("reduce"))](const Call& call) {
                        T* out = call.Out<T>();
                        std::copy_n(call.In<T>(), count, out);
                        walk.ForEach(call, [&](int64_t i, int64_t place) {
                          out[place] = combine(out[place], call.In<T>(2)[i]);
                        });
                      };
                });
              }};
}

}  // namespace

std::vector<OpDef> Indexing() { return {CheckIndex(), Take(), Gather(), Scatter()}; }

}  // namespace dpuforge::ops
