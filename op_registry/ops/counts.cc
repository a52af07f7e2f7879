// Operators on tensors whose sizes depend on the data. Such a tensor has the shape of its bounds,
// and an int64 tensor counts the rows along an axis that are valid. Those come first.
#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "op_registry/numeric/array.h"
#include "op_registry/ops/families.h"
#include "op_registry/registry.h"

namespace dpuforge::ops {
namespace {

void RequireCounts(const xir::Op& op, size_t input, int64_t number) {
  RequireInputType(op, input, xir::kInt64);
  if (op.input(input).output().elements() != number)
    throw Error("input '{}' must hold {} counts", op.input(input).name(), number);
}

int Within(int64_t count, int bound, const std::string& where) {
  if (count >= 0 && count <= bound) return static_cast<int>(count);
  throw Error("{}: a size that depends on the data is {}, but must be from 0 to its bound of {}",
              where, count, bound);
}

xir::Shape Within(const int64_t* counts, xir::Shape bounds, const std::string& where) {
  for (int& bound : bounds) bound = Within(*counts++, bound, where);
  return bounds;
}

// Calls `visit(offset, length)` for each run of valid elements, in row-major order.
template <class Visit>
void ForEachRun(const xir::Shape& bounds, const xir::Shape& valid, const Visit& visit) {
  if (xir::ElementCount(valid) == 0) return;
  size_t last = bounds.size() - 1;
  while (last > 0 && valid[last] == bounds[last]) --last;
  const Strides strides = DenseStrides(bounds);
  const int64_t runs = xir::ElementCount(std::span(valid).first(last));
  for (int64_t run = 0; run < runs; ++run) {
    int64_t offset = 0;
    int64_t rest = run;
    for (size_t axis = last; axis-- > 0; rest /= valid[axis])
      offset += rest % valid[axis] * strides[axis];
    visit(offset, valid[last] * strides[last]);
  }
}

char* Pack(const char* from, const xir::Shape& bounds, const xir::Shape& valid, int width,
           char* to) {
  ForEachRun(bounds, valid, [&](int64_t offset, int64_t length) {
    to = std::copy_n(from + offset * width, length * width, to);
  });
  return to;
}

OpDef Count() {
  return {.type = "count",
          .doc = "How many indices of a list come before the -1 that fills it up.",
          .infer =
              [](const xir::Op& op) {
                RequireType(op, xir::kInt64);
                return TensorType{{1}, xir::kInt64};
              },
          .prepare = [](const xir::Op& op) -> Kernel {
            return [size = op.input().output().elements()](const Call& call) {
              const auto* list = call.In<int64_t>();
              *call.Out<int64_t>() =
                  std::partition_point(list, list + size, [](int64_t i) { return i >= 0; }) - list;
            };
          }};
}

OpDef CheckCount() {
  return {.type = "check-count",
          .doc = "The count a. It is an error if that is past `bound`, or differs from a given b.",
          .args = {{.min = 1, .max = 2}},
          .infer =
              [](const xir::Op& op) {
                for (size_t i = 0; i < op.inputs().size(); ++i) RequireCounts(op, i, 1);
                return TensorType{{1}, xir::kInt64};
              },
          .prepare = [](const xir::Op& op) -> Kernel {
            return [where = Where(op), bound = op.attr<int>("bound")](const Call& call) {
              const int64_t count = *call.In<int64_t>();
              if (const auto* other = call.In<int64_t>(1); other != nullptr && *other != count)
                throw Error("{}: on this data, sizes of {} and {} meet", where, count, *other);
              *call.Out<int64_t>() = Within(count, bound, where);
            };
          }};
}

OpDef FillTail() {
  return {.type = "fill-tail",
          .doc = "a, with the number c in the rows along `axis` from the count b on.",
          .args = {{.min = 3, .max = 3}},
          .infer =
              [](const xir::Op& op) {
                (void)AxisOf(op);
                RequireCounts(op, 1, 1);
                RequireInputType(op, 2, op.input().data_type());
                return SameAsInput(op);
              },
          .prepare =
              [](const xir::Op& op) {
                return DispatchType(op.data_type(), [&]<class T>(T) -> Kernel {
                  return [split = AxisSplit(op.shape(), AxisOf(op))](const Call& call) {
                    const int64_t block = split.extent * split.inner;
                    const int64_t valid =
                        std::clamp<int64_t>(*call.In<int64_t>(1), 0, split.extent) * split.inner;
                    for (int64_t at = 0; at < split.outer * block; at += block) {
                      std::fill_n(std::copy_n(call.In<T>() + at, valid, call.Out<T>() + at),
                                  block - valid, *call.In<T>(2));
                    }
                  };
                });
              }};
}

TensorType InferJoin(const xir::Op& op) {
  const size_t pieces = op.inputs().size() - 1;
  RequireCounts(op, pieces, static_cast<int64_t>(pieces));
  TensorType result = SameAsInput(op);
  int64_t total = 0;
  for (size_t i = 0; i < pieces; ++i) {
    RequireInputType(op, i, result.type);
    const xir::Shape& shape = op.input(i).shape();
    if (shape.size() == result.shape.size()) result.shape[AxisOf(op)] = shape[AxisOf(op)];
    if (shape != result.shape)
      throw Error("shapes {} and {} do not join", ListText(op.input().shape()), ListText(shape));
    total += shape[AxisOf(op)];
  }
  result.shape[AxisOf(op)] = static_cast<int>(std::min<int64_t>(total, INT32_MAX));
  return result;
}

Kernel PrepareJoin(const xir::Op& op) {
  xir::Ints bounds;
  for (const xir::Op* piece : op.inputs().first(op.inputs().size() - 1))
    bounds.push_back(piece->shape()[AxisOf(op)]);
  const AxisSplit split(op.shape(), AxisOf(op));
  return [bounds, split, row = split.inner * op.data_type().bytes(),
          where = Where(op)](const Call& call) {
    const xir::Ints counts = Within(call.In<int64_t>(bounds.size()), bounds, where);
    for (int64_t block = 0; block < split.outer; ++block) {
      char* out = call.Out<char>() + block * split.extent * row;
      char* const end = out + split.extent * row;
      for (size_t i = 0; i < bounds.size(); ++i)
        out = std::copy_n(call.In<char>(i) + block * bounds[i] * row, counts[i] * row, out);
      std::fill(out, end, 0);
    }
  };
}

Kernel PrepareRepack(const xir::Op& op) {
  return [from = op.input().shape(), to = op.shape(), width = op.data_type().bytes(),
          where = Where(op), packed = std::string()](const Call& call) mutable {
    const xir::Shape given = Within(call.In<int64_t>(1), from, where);
    const xir::Shape wanted = Within(call.In<int64_t>(2), to, where);
    if (xir::ElementCount(given) != xir::ElementCount(wanted)) {
      throw Error("{}: on this data, shape {} cannot become {}", where, ListText(given),
                  ListText(wanted));
    }
    packed.resize(xir::ElementCount(given) * width);
    Pack(call.In<char>(), from, given, width, packed.data());
    std::memset(call.output, 0, xir::ElementCount(to) * width);
    const char* next = packed.data();
    ForEachRun(to, wanted, [&](int64_t offset, int64_t length) {
      std::copy_n(next, length * width, call.Out<char>() + offset * width);
      next += length * width;
    });
  };
}

Kernel PrepareTrim(const xir::Op& op) {
  return
      [bounds = op.shape(), width = op.data_type().bytes(), where = Where(op)](const Call& call) {
        const xir::Shape valid = Within(call.In<int64_t>(1), bounds, where);
        std::fill(Pack(call.In<char>(), bounds, valid, width, call.Out<char>()),
                  call.Out<char>() + xir::ElementCount(bounds) * width, 0);
      };
}

}  // namespace

std::vector<OpDef> Counts() {
  return {Count(),
          CheckCount(),
          FillTail(),
          {.type = "join-counted",
           .doc = "The valid rows of its inputs, joined along `axis`. The last input counts them.",
           .args = {{.min = 2, .max = ArgDef::kMany}},
           .infer = InferJoin,
           .prepare = PrepareJoin},
          {.type = "repack",
           .doc = "The part of a that has the sizes b, reshaped to the sizes c within `shape`.",
           .args = {{.min = 3, .max = 3}},
           .infer =
               [](const xir::Op& op) {
                 const auto& shape = op.attr<xir::Ints>("shape");
                 RequireCounts(op, 1, op.input().rank());
                 RequireCounts(op, 2, std::ssize(shape));
                 return TensorType{shape, op.input().data_type()};
               },
           .prepare = PrepareRepack},
          {.type = "trim",
           .doc = "The part of a that has the sizes b, packed at the start. It ends an output.",
           .args = {{.min = 2, .max = 2}},
           .infer =
               [](const xir::Op& op) {
                 RequireCounts(op, 1, op.input().rank());
                 return SameAsInput(op);
               },
           .prepare = PrepareTrim}};
}

}  // namespace dpuforge::ops
