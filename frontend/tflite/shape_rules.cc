// Shapes, and operators that rearrange or join tensors. A shape is a constant, so arithmetic on it
// folds away.
#include <algorithm>

#include "frontend/tflite/rules.h"
#include "frontend/tflite/spacing.h"

namespace dpuforge::frontend::tflite {
namespace {

using schema::Options;

// Older files have the shape as an option, and write a scalar's as [0].
Results Reshaping(const Node& n) {
  if (const OptionalValue list = n.OptionalInput(1); list && list->rank() == 1 && !list->is_float())
    return ReshapeTo(n.x(), list->is_constant() ? Fixed(n.IntList(1)) : ExtentsOf(*list));
  const auto* listed = n.Options<schema::Reshape>(Options::Reshape).shape();
  const Shape shape = listed != nullptr ? n.file.Read(listed) : n.outputs.at(0).shape;
  return Reshape(n.x(), shape == Shape{0} ? Shape() : shape);
}

Results DropAxes(const Node& n) {
  const Ints axes = n.file.Read(n.Options<schema::Squeeze>(Options::Squeeze).axes());
  return Squeeze(n.x(), axes.empty() ? IdentityOrder(n.x().rank()) : axes);
}

Results Transposing(const Node& n) {
  Ints order = n.IntList(1);
  for (int& axis : order) axis = n.x().Axis(axis);
  return Permute(n.x(), order);
}

Results SplitEvenly(const Node& n) {
  const auto count = static_cast<int>(n.outputs.size());
  const int extent = n.Input(1).size(n.Int(0));
  if (count == 0 || extent % count != 0)
    throw Error("{} elements cannot form {} equal pieces", extent, count);
  return Split(n.Input(1), n.Int(0), Ints(count, extent / count));
}

// One size may be -1.
Results SplitUnevenly(const Node& n) {
  Ints sizes = n.IntList(1);
  if (sizes.size() != n.outputs.size()) throw Error("it needs a size for each of its results");
  int64_t rest = n.x().size(n.Int(2));
  for (const int size : sizes) rest -= std::max(size, 0);
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end())
    *open = CheckedCount(rest);
  return Split(n.x(), n.Int(2), sizes);
}

Results Unpacking(const Node& n) {
  const int axis = n.Options<schema::Pack>(Options::Unpack).axis();
  if (n.x().size(axis) != std::ssize(n.outputs))
    throw Error("{} elements cannot be {} results", n.x().size(axis), n.outputs.size());
  return Unbind(n.x(), axis);
}

Results Mirroring(const Node& n) {
  const Ints pads = n.IntList(1);
  if (n.Options<schema::MirrorPad>(Options::MirrorPad).symmetric() == 0)
    return Pad(n.x(), pads, PadMode::kReflect, Whole(n.builder, 0));
  if (!n.x().is_float()) throw Unsupported("it mirrors integers");
  return Apply("pad", {n.x()}, {{"paddings", pads}, {"mode", "SYMMETRIC"}});
}

Rule OfBlocks(std::string_view names, Options options, Value (*move)(const Value&, int, bool)) {
  return {names, [=](const Node& n) {
            const int size = CheckedCount(n.Options<schema::Blocks>(options).size());
            return MoveAxis(move(MoveAxis(n.x(), -1, 1), size, false), 1, -1);
          }};
}

}  // namespace

std::vector<Rule> ShapeRules() {
  return {
      {"SHAPE", [](const Node& n) { return SizesOf(n.builder, n.x().extents()); }},
      {"RANK", [](const Node& n) { return Whole(n.builder, n.x().rank()); }},
      {"RANGE", [](const Node& n) { return Range(n.x(), n.Input(1), n.Input(2)); }},
      {"FILL", [](const Node& n) { return ExpandTo(n.Input(1), ExtentsOf(n.x())); }},
      {"ZEROS_LIKE",
       [](const Node& n) {
         return ExpandTo(Cast(Whole(n.builder, 0), n.x().type()), n.x().extents());
       }},
      {"BROADCAST_TO", [](const Node& n) { return ExpandTo(n.x(), ExtentsOf(n.Input(1))); }},
      {"BROADCAST_ARGS",
       [](const Node& n) {
         return SizesOf(n.builder, Fixed(BroadcastShape(n.IntList(0), n.IntList(1))));
       }},
      {"RESHAPE", Reshaping},
      {"SQUEEZE", DropAxes},
      {"EXPAND_DIMS", [](const Node& n) { return Unsqueeze(n.x(), n.Int(1)); }},
      {"TRANSPOSE", Transposing},
      {"TILE", [](const Node& n) { return Repeat(n.x(), n.IntList(1)); }},
      {"REVERSE_V2", [](const Node& n) { return Flip(n.x(), n.IntList(1)); }},
      {"CONCATENATION",
       [](const Node& n) {
         const auto& o = n.Options<schema::Concatenation>(Options::Concatenation);
         return Activated(Concat(n.AllInputs(), o.axis()), o.activation());
       }},
      {"PACK",
       [](const Node& n) {
         return Stack(n.AllInputs(), n.Options<schema::Pack>(Options::Pack).axis());
       }},
      {"UNPACK", Unpacking},
      {"SPLIT", SplitEvenly},
      {"SPLIT_V", SplitUnevenly},
      {"PAD PADV2",
       [](const Node& n) {
         return Pad(n.x(), n.IntList(1), PadMode::kConstant,
                    Reshape(n.OptionalInput(2).value_or(Whole(n.builder, 0)), {}));
       }},
      {"MIRROR_PAD", Mirroring},
      OfBlocks("DEPTH_TO_SPACE", Options::DepthToSpace, DepthToSpace),
      OfBlocks("SPACE_TO_DEPTH", Options::SpaceToDepth, SpaceToDepth),
      {"SPACE_TO_BATCH_ND",
       [](const Node& n) { return SpaceToBatch(n.x(), n.IntList(1), n.IntList(2)); }},
      {"BATCH_TO_SPACE_ND",
       [](const Node& n) { return BatchToSpace(n.x(), n.IntList(1), n.IntList(2)); }},
  };
}

}  // namespace dpuforge::frontend::tflite
