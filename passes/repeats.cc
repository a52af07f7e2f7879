// Keras enlarges a sequence or a map by repeating each element, in steps that have no int8 form.
#include <algorithm>

#include "op_registry/int8/int8_registry.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/rewrite.h"
#include "passes/passes.h"

namespace dpuforge::passes {
namespace {

xir::Op& Enlarged(xir::Op& map, int down, int across, Builder& builder) {
  xir::Op* source = &map;
  if (map.type() == "resize" && map.attr<std::string>("mode") == "NEAREST" &&
      !map.attr("align_corners", false) && map.shape()[1] % map.input().shape()[1] == 0 &&
      map.shape()[2] == map.input().shape()[2]) {
    source = &map.input();
    down *= map.shape()[1] / source->shape()[1];
  }
  const std::vector scale = {static_cast<float>(across), static_cast<float>(down)};
  return builder.Add("resize", {source}, {{"mode", "NEAREST"}, {"scale", scale}});
}

// `x` is a sequence or a map. Null unless `axis` lies between its batch and its channels.
xir::Op* Repeated(xir::Op& x, const xir::Shape& shape, int axis, int count, Builder& builder) {
  const int rank = static_cast<int>(shape.size());
  if (x.data_type() != xir::kFloat32 || (rank != 3 && rank != 4) || axis < 1 || axis > rank - 2)
    return nullptr;
  xir::Op& map =
      builder.Reshape(x, {shape[0], rank == 4 ? shape[1] : 1, shape[rank - 2], shape.back()});
  return axis == rank - 2 ? &Enlarged(map, 1, count, builder) : &Enlarged(map, count, 1, builder);
}

// A new axis is broadcast, and then merged with the one before it.
xir::Op* FromBroadcast(xir::Op& op, Builder& builder) {
  if (op.type() != "broadcast" || op.attrs().Has(kKeepFloatAttr) ||
      op.input().type() != "reshape" || op.rank() != op.input().rank())
    return nullptr;
  xir::Shape shape = op.input().shape();
  const auto added = std::ranges::mismatch(shape, op.shape()).in1;
  if (added == shape.end()) return nullptr;
  const int axis = static_cast<int>(added - shape.begin());
  const int count = op.shape()[axis];
  shape.erase(added);
  // Behind a transpose, the last axis is no channel.
  if (op.output().elements() != op.input().output().elements() * count ||
      op.input().input().type() == "transpose")
    return nullptr;
  xir::Op* map = Repeated(op.input(), shape, axis - 1, count, builder);
  return map != nullptr ? &builder.Reshape(*map, op.shape()) : nullptr;
}

// Keras 2 cuts out each element, and joins their copies.
xir::Op* FromSlices(xir::Op& op, Builder& builder) {
  if (op.type() != "concat" || op.attrs().Has(kKeepFloatAttr) ||
      op.input().type() != "strided_slice")
    return nullptr;
  xir::Op& source = op.input().input();
  const int axis = NormalizeAxis(op.attr<int>("axis"), op.rank());
  if (source.rank() != op.rank()) return nullptr;
  const int count = op.shape()[axis] / source.shape()[axis];
  if (count < 2 || std::ssize(op.inputs()) != int64_t{count} * source.shape()[axis]) return nullptr;
  xir::Shape shape = source.shape();
  shape[axis] = 1;
  for (int k = 0; const xir::Op* piece : op.inputs()) {
    xir::Ints begin(op.rank());
    begin[axis] = k++ / count;
    if (piece->type() != "strided_slice" || &piece->input() != &source || piece->shape() != shape ||
        piece->attr<xir::Ints>("begin") != begin)
      return nullptr;
  }
  xir::Op* map = Repeated(source, source.shape(), axis, count, builder);
  return map != nullptr ? &builder.Reshape(*map, op.shape()) : nullptr;
}

}  // namespace

void RecognizeRepeats(xir::Graph& graph) { Sweep(graph, {FromBroadcast, FromSlices}); }

}  // namespace dpuforge::passes
