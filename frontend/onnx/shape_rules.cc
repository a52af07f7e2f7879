// Constants, shapes and indexing. A shape is a constant, so arithmetic on it folds away.
#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "frontend/algebra/indexing.h"
#include "frontend/onnx/rules.h"

namespace dpuforge::frontend::onnx {
namespace {

constexpr Typing kAsGiven = Typing::kAsGiven;

Value List(const Node& n, const Wholes& values) {
  return Integers(n.builder, {static_cast<int>(values.size())}, values);
}

Results Literal(const Node& n) {
  if (n.Has("value_int")) return Whole(n.builder, n.Int("value_int"));
  if (n.Has("value_ints")) return List(n, n.WholeList("value_ints"));
  if (n.Has("value_float")) return Scalar(n.builder, n.Real("value_float", 0));
  if (const auto* reals = n.attrs.Find<std::vector<double>>("value_floats"))
    return Floats(n.builder, {static_cast<int>(reals->size())}, {reals->begin(), reals->end()});
  if (!n.tensors.contains("value")) throw Error("sparse and string constants are not supported");
  return n.tensors.at("value");
}

Results Reshaping(const Node& n) {
  Extents extents = n.ExtentList("shape", 1);
  for (size_t i = 0; i < extents.size(); ++i) {
    if (extents[i] == Extent{0} && !n.Flag("allowzero")) extents[i] = n.x().extents().at(i);
  }
  return ReshapeTo(n.x(), extents);
}

Results ToMatrix(const Node& n) {
  const Value x = n.x();
  const int64_t axis = n.Int("axis", 1);
  const int first = axis == x.rank() ? x.rank() : x.Axis(axis);
  if (x.is_counted())
    return Flatten(Flatten(Unsqueeze(Unsqueeze(x, -1), 0), first + 1, -1), 0, first);
  const AxisSplit split(Unsqueeze(x, -1).shape(), first);
  return Reshape(x, {CheckedCount(split.outer), CheckedCount(split.extent * split.inner)});
}

Results DropAxes(const Node& n) {
  if (!n.Has("axes") && !n.OptionalInput(1)) return Squeeze(n.x(), IdentityOrder(n.x().rank()));
  const Ints axes = n.IntList("axes", 1);
  Extents extents = n.x().extents();
  for (const int axis : axes) {
    if (n.x().extent(axis).is_counted()) extents[n.x().Axis(axis)] = {1};
  }
  return Squeeze(n.x().is_counted() ? ReshapeTo(n.x(), extents) : n.x(), axes);
}

Results AddAxes(const Node& n) {
  Ints axes = n.IntList("axes", 1);
  for (int& axis : axes) axis = NormalizeAxis(axis, n.x().rank() + static_cast<int>(axes.size()));
  std::ranges::sort(axes);
  Value x = n.x();
  for (const int axis : axes) x = Unsqueeze(x, axis);
  return x;
}

Results Transposing(const Node& n) {
  Ints reversed = IdentityOrder(n.x().rank());
  std::ranges::reverse(reversed);
  return Permute(n.x(), n.Has("perm") ? n.IntList("perm") : reversed);
}

Results Slicing(const Node& n) {
  const Values starts = n.ScalarList("starts", 1);
  const Values ends = n.ScalarList("ends", 2);
  const Wholes axes = n.WholeList("axes", 3);
  const Wholes steps = n.WholeList("steps", 4);
  Value x = n.x();
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t axis = axes.empty() ? static_cast<int64_t>(i) : axes.at(i);
    const int64_t step = steps.empty() ? 1 : steps.at(i);
    // Unlike Python's, a backward slice that starts before the first element starts at it.
    const Value start = step < 0 ? Binary("max", starts[i], -SizeOf(x, axis)) : starts[i];
    x = Slice(x, axis, start, ends.at(i), step);
  }
  return x;
}

Results Splitting(const Node& n) {
  const int64_t axis = n.Int("axis", 0);
  Ints sizes = n.IntList("split", 1);
  if (!sizes.empty()) return Split(n.x(), axis, sizes);
  const int count = std::max(static_cast<int>(n.output_count), 1);
  for (int left = n.x().size(axis), size = CeilDiv(left, count); std::ssize(sizes) < count;
       left -= sizes.back())
    sizes.push_back(std::min(size, left));
  return Split(n.x(), axis, sizes);
}

Results Padding(const Node& n) {
  const xir::Map<PadMode> modes = {{"constant", PadMode::kConstant},
                                   {"reflect", PadMode::kReflect},
                                   {"edge", PadMode::kReplicate},
                                   {"wrap", PadMode::kCircular}};
  const Value x = n.x();
  const Values listed = n.ScalarList("pads", 1);
  const Ints axes = n.OptionalInput(3) ? n.IntList("axes", 3) : IdentityOrder(x.rank());
  Values pads(size_t{2} * x.rank(), Whole(n.builder, 0));
  for (size_t i = 0; i < 2 * axes.size(); ++i)
    pads.at(2 * x.Axis(axes[i % axes.size()]) + i / axes.size()) = listed.at(i);
  const Value fill = n.OptionalInput(2).value_or(Scalar(n.builder, n.Real("value", 0)));
  return PadBy(x, pads, modes.at(n.Text("mode", "constant")),
               fill.empty() ? Whole(n.builder, 0) : fill);
}

Results CropOrPad(const Node& n) {
  const Value x = n.x();
  const Ints axes = n.Has("axes") ? n.IntList("axes") : IdentityOrder(x.rank());
  const Ints sizes = n.IntList("shape", 1);
  Ints pads(size_t{2} * x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int growth = CheckedCount(sizes.at(i)) - x.size(axes[i]);
    pads.at(2 * x.Axis(axes[i])) = growth / 2;
    pads.at(2 * x.Axis(axes[i]) + 1) = growth - growth / 2;
  }
  return Pad(x, pads, PadMode::kConstant, Whole(n.builder, 0));
}

// The last axis of the indices holds coordinates; the first `batch_dims` axes pair up with the
// data's.
Subscripts Coordinates(const Node& n) {
  const Values lists = Unbind(n.Input(1), -1);
  Subscripts subscripts;
  for (int axis = 0; axis < n.Int("batch_dims", 0); ++axis)
    subscripts.emplace_back(Along(Arange(n.builder, n.x().extent(axis)), lists.at(0), axis));
  subscripts.insert(subscripts.end(), lists.begin(), lists.end());
  return subscripts;
}

Results OneHot(const Node& n) {
  const Value indices = Cast(n.x(), xir::kInt64);
  const int64_t depth = WholesOf(n.Input(1)).at(0);
  const Value wrapped =
      Unsqueeze(Where(indices < Whole(n.builder, 0), indices + Whole(n.builder, depth), indices),
                n.Int("axis", -1));
  const Value hot = Equal(wrapped, Along(Arange(n.builder, depth), wrapped, n.Int("axis", -1)));
  return Where(hot, Select(n.Input(2), 0, 1), Select(n.Input(2), 0, 0));
}

Results Eye(const Node& n) {
  const Value rows =
      Unsqueeze(Arange(n.builder, n.x().size(0)), 1) + Whole(n.builder, n.Int("k", 0));
  return Cast(Equal(rows, Arange(n.builder, n.x().size(1))),
              n.Has("dtype") ? ElementTypeOf(n.Int("dtype")).held_as : n.x().type());
}

Results ReverseSequence(const Node& n) {
  const Value x = n.x();
  const int64_t time = n.Int("time_axis", 0);
  const Value steps = Along(Arange(n.builder, x.size(time)), x, time);
  const Value lengths = Along(n.Input(1), x, n.Int("batch_axis", 1));
  return Gather(
      x, time,
      Expand(Where(steps < lengths, lengths - steps - Whole(n.builder, 1), steps), x.shape()));
}

Results Dropout(const Node& n) {
  const auto is_zero = [&](size_t index, bool if_absent) {
    return n.OptionalInput(index) ? AsNumber(n.Input(index)) == 0 : if_absent;
  };
  if (!is_zero(2, true) && !is_zero(1, false))
    throw Error("it was exported in training mode; call eval() on the model first");
  if (n.output_count == 1) return n.x();
  return {n.x(), Expand(Cast(Whole(n.builder, 1), xir::kBool), n.x().shape())};
}

// A mean includes the value that was there.
template <class Write>
Value Scattered(const Node& n, const Write& write) {
  const std::string reduction = n.Text("reduction", "none");
  if (reduction != "mean") return write(n.x(), n.Input(2), reduction);
  const auto ones = [&](const Value& like) { return Expand(Whole(n.builder, 1), like.shape()); };
  return Cast(Binary(n.x().is_float() ? "div" : "floor-div", write(Widen(n.x()), n.Input(2), "add"),
                     write(ones(n.x()), ones(n.Input(2)), "add")),
              n.x().type());
}

}  // namespace

std::vector<Rule> ShapeRules() {
  return {
      {"Identity", [](const Node& n) { return n.x(); }},
      {"Dropout", Dropout},
      {"Constant", Literal, kAsGiven},
      {"ConstantOfShape",
       [](const Node& n) {
         return ExpandTo(n.tensors.contains("value") ? Reshape(n.tensors.at("value"), {})
                                                     : Scalar(n.builder, 0),
                         n.ExtentList("shape", 0));
       },
       kAsGiven},
      {"Range", [](const Node& n) { return Range(n.x(), n.Input(1), n.Input(2)); }},
      {"EyeLike", Eye, kAsGiven},
      {"Shape",
       [](const Node& n) {
         return Slice(SizesOf(n.builder, n.x().extents()), 0, n.Int("start", 0),
                      n.Int("end", INT32_MAX));
       },
       kAsGiven},
      {"Size", [](const Node& n) { return ElementsOf(n.builder, n.x().extents()); }, kAsGiven},
      {"Reshape", Reshaping},
      {"Flatten", ToMatrix},
      {"Squeeze", DropAxes},
      {"Unsqueeze", AddAxes},
      {"Transpose", Transposing},
      {"Expand", [](const Node& n) { return ExpandTo(n.x(), n.ExtentList("shape", 1)); }},
      {"Tile", [](const Node& n) { return Repeat(n.x(), n.IntList("repeats", 1)); }},
      {"Concat", [](const Node& n) { return Concat(n.AllInputs(), n.Int("axis")); }},
      {"Slice", Slicing},
      {"Split", Splitting},
      {"Pad", Padding},
      {"CenterCropPad", CropOrPad},
      {"DepthToSpace",
       [](const Node& n) {
         return DepthToSpace(n.x(), CheckedCount(n.Int("blocksize")),
                             n.Text("mode", "DCR") == "CRD");
       }},
      {"SpaceToDepth",
       [](const Node& n) {
         return SpaceToDepth(n.x(), CheckedCount(n.Int("blocksize")),
                             n.Text("mode", "DCR") == "CRD");
       }},
      {"Trilu",
       [](const Node& n) {
         return Triangle(n.x(), n.Flag("upper", true),
                         Reshape(n.OptionalInput(1).value_or(Whole(n.builder, 0)), {}));
       }},
      {"Gather", [](const Node& n) { return Take(n.x(), n.Int("axis", 0), n.Input(1)); }},
      {"GatherElements", [](const Node& n) { return Gather(n.x(), n.Int("axis", 0), n.Input(1)); }},
      {"GatherND", [](const Node& n) { return Index(n.x(), Coordinates(n)); }},
      {"Scatter ScatterElements",
       [](const Node& n) {
         return Scattered(n, [&](const Value& x, const Value& updates, const std::string& reduce) {
           return Scatter(x, n.Int("axis", 0), n.Input(1), updates, reduce);
         });
       }},
      {"ScatterND",
       [](const Node& n) {
         return Scattered(n, [&](const Value& x, const Value& updates, const std::string& reduce) {
           return IndexPut(x, Coordinates(n), updates, reduce);
         });
       }},
      {"NonZero", [](const Node& n) { return SwapAxes(NonZero(n.x()), 0, 1); }, kAsGiven},
      {"Compress",
       [](const Node& n) {
         return Take(n.Has("axis") ? n.x() : Reshape(n.x(), {-1}), n.Int("axis", 0),
                     Reshape(NonZero(n.Input(1)), {-1}));
       }},
      {"OneHot", OneHot, kAsGiven},
      {"ReverseSequence", ReverseSequence},
  };
}

}  // namespace dpuforge::frontend::onnx
