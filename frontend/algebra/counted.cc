#include "frontend/algebra/counted.h"

#include <algorithm>
#include <cmath>

#include "base/math.h"
#include "frontend/algebra/indexing.h"
#include "frontend/algebra/statistics.h"
#include "op_registry/registry.h"

namespace dpuforge::frontend::counted {
namespace {

Value Zero(const Value& like) { return Whole(like.builder(), 0); }

// What sorts after every value of `x`, or at least not before.
Value Last(const Value& x, bool descending) {
  if (x.is_float()) return Scalar(x.builder(), descending ? -INFINITY : NAN);
  return Whole(x.builder(), descending ? INT64_MIN : INT64_MAX);
}

Value Extreme(const Value& x, bool lowest) {
  return x.is_float() && !lowest ? Scalar(x.builder(), INFINITY) : Last(x, lowest);
}

Extents WithoutOnes(Extents extents) {
  std::erase(extents, Extent{1});
  return extents;
}

// The extent that -1 stands for among `others`.
Extent OpenExtent(Builder& builder, const Extents& from, const Extents& others) {
  const auto split = [](const Extents& extents) {
    std::pair<Extents, int64_t> parts = {{}, 1};
    for (const Extent& extent : extents) {
      if (extent.is_counted()) parts.first.push_back(extent);
      if (!extent.is_counted()) parts.second = CheckedCount(parts.second * extent.bound);
    }
    return parts;
  };
  const auto [counted_from, fixed_from] = split(from);
  const auto [counted_to, fixed_to] = split(others);
  if (fixed_to == 0) throw Error("-1 has no meaning beside an extent of 0");
  if (counted_from.size() == counted_to.size() && fixed_from % fixed_to == 0)
    return {static_cast<int>(fixed_from / fixed_to)};
  if (counted_from.size() == 1 && counted_to.empty() && fixed_from == fixed_to)
    return counted_from[0];
  const Value divisor = Binary("max", ElementsOf(builder, others), Whole(builder, 1));
  return ExtentOf(Binary("floor-div", ElementsOf(builder, from), divisor));
}

// Indices that can all be read, the padding too.
Value Readable(const Value& indices, const Extent& extent) {
  const xir::Op* source = &indices.padded().op();
  while (source->type() == "reshape") source = &source->input();
  // These are never negative, and -1 in the padding is the last row.
  const bool chosen = source->type() == "nonzero" || source->type() == "nms";
  if (chosen && indices.is_counted() && !extent.is_counted()) return indices.padded();
  return FillTails(Resolved(indices, extent), Zero(indices)).padded();
}

}  // namespace

Value Apply(std::string_view type, const Values& operands, xir::Attrs attrs) {
  const OpDef* def = FindOpDef(type);
  if (def == nullptr || def->layout != Layout::kAny) ThrowCounted();
  Extents extents;
  for (const Value& x : operands) extents = Broadcast(x.builder(), extents, x.extents());
  Values padded;
  for (const Value& x : operands) padded.push_back(Cropped(x, extents));
  return frontend::Apply(type, padded, std::move(attrs)).Counted(extents);
}

Value Reshape(const Value& x, Extents extents) {
  Builder& builder = x.builder();
  if (const auto open = std::ranges::find(extents, Extent{-1}); open != extents.end()) {
    *open = {1};
    *open = OpenExtent(builder, x.extents(), extents);
  }
  const Shape bounds = BoundsOf(extents);
  if (WithoutOnes(extents) == WithoutOnes(x.extents()))
    return frontend::Reshape(x.padded(), bounds).Counted(extents);
  if (x.empty() || xir::ElementCount(bounds) == 0)
    return Expand(Cast(Zero(x), x.type()), bounds).Counted(extents);
  if (extents.empty()) return frontend::Reshape(counted::Reshape(x, Fixed({1})), Shape());
  const Value source = x.rank() > 0 ? x : Unsqueeze(x, 0);
  return frontend::Apply(
             "repack",
             {source.padded(), SizesOf(builder, source.extents()), SizesOf(builder, extents)},
             {{"shape", bounds}})
      .Counted(extents);
}

Value Slice(const Value& x, int axis, const Value& start, const Value& stop, int64_t step) {
  Builder& builder = x.builder();
  const int bound = x.extent(axis).bound;
  const bool prefix = step == 1 && AsNumber(start) == 0;
  if (prefix && AsNumber(stop).value_or(-1) >= bound) return x;
  step = std::clamp<int64_t>(step, -bound - 1, bound + 1);
  const Value size = SizeOf(x, axis);
  const Value margin = Whole(builder, step < 0 ? -1 : 0);
  const auto place = [&](const Value& given) {
    const Value i = Clamp(given, Whole(builder, -bound - 1), Whole(builder, bound));
    return Clamp(Where(i < Zero(x), i + size, i), margin, size + margin);
  };
  const Value first = prefix ? Zero(x) : place(start);
  const Value distance = step < 0 ? first - place(stop) : place(stop) - first;
  const Value rounded_up = Binary("floor-div", distance + Whole(builder, std::abs(step) - 1),
                                  Whole(builder, std::abs(step)));
  Extents extents = x.extents();
  extents[axis] = ExtentOf(Binary("max", rounded_up, Zero(x)), bound);
  const int rows = extents[axis].bound;
  Value padded = x.padded();
  if (!prefix && rows > 0) {
    const Value places = first + frontend::Arange(builder, rows) * Whole(builder, step);
    padded = frontend::Take(padded, axis, Clamp(places, Zero(x), Whole(builder, bound - 1)));
  } else if (padded.op().type() == "nms" && rows > 0) {  // It need not find what is cut off.
    Values operands;
    for (xir::Op* operand : padded.op().inputs()) operands.emplace_back(builder, *operand);
    const Value fewer = frontend::Apply("nms", operands, {{"limit", rows}});
    if (AsNumber(stop) == rows) return Chosen(fewer);
  }
  return frontend::Slice(padded, axis, 0, rows).Counted(extents);
}

Value Concat(const Values& pieces, int axis) {
  Builder& builder = pieces[0].builder();
  Extents extents = pieces[0].extents();
  Extents lengths;
  for (const Value& piece : pieces) {
    if (piece.rank() != pieces[0].rank()) throw Error("it joins tensors of different ranks");
    lengths.push_back(piece.extent(axis));
    for (int i = 0; i < piece.rank(); ++i)
      extents[i] = i == axis ? Extent{1} : Agreed(builder, extents[i], piece.extent(i));
  }
  Values padded;
  for (const Value& piece : pieces) padded.push_back(Cropped(piece, extents));
  if (!IsCounted(lengths)) return frontend::Concat(padded, axis).Counted(extents);
  const Value counts = SizesOf(builder, lengths);
  padded.push_back(counts);
  const Value joined = frontend::Apply("join-counted", padded, {{"axis", axis}});
  const Value total = frontend::Reduce("reduction_sum", counts, {}, false);
  extents[axis] = ExtentOf(total, joined.size(axis));
  return joined.Counted(extents);
}

Value Pad(const Value& x, const Values& pads, const Value& fill) {
  Value result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto border = [&](const Value& width) {
      Extents extents = result.extents();
      extents[axis] = ExtentOf(Binary("max", width, Zero(x)));
      return ExpandTo(Cast(frontend::Reshape(fill, Shape()), x.type()), extents);
    };
    const Value& before = pads.at(size_t{2} * axis);
    const Value& after = pads.at(size_t{2} * axis + 1);
    result = frontend::Concat({border(before), result, border(after)}, axis);
    const Value start = Settled(Binary("max", -before, Zero(x)));
    const Value cut = Settled(Binary("max", -after, Zero(x)));
    if (AsNumber(start) != 0 || AsNumber(cut) != 0)
      result = frontend::Slice(result, axis, start,
                               Binary("max", SizeOf(result, axis) - cut, Zero(x)), 1);
  }
  return result;
}

Value Resolved(const Value& indices, const Extent& extent) {
  const Value size = SizeOf(indices.builder(), extent);
  const Value places = Where(indices < Zero(indices), indices + size, indices);
  return Where(Logical("bit-and", Zero(indices) <= places, places < size), places,
               Whole(indices.builder(), extent.bound + int64_t{1}));
}

Value Take(const Value& x, int axis, const Value& indices) {
  Extents extents = x.extents();
  const Extents inserted = indices.extents();
  extents.insert(extents.erase(extents.begin() + axis), inserted.begin(), inserted.end());
  const bool plain = !indices.is_counted() && !x.extent(axis).is_counted();
  return frontend::Take(x.padded(), axis, plain ? indices : Readable(indices, x.extent(axis)))
      .Counted(extents);
}

Value Gather(const Value& x, int axis, const Value& indices) {
  Extents extents = indices.extents();
  for (int i = 0; i < indices.rank(); ++i) {
    if (i != axis && x.extent(i).is_counted() && !extents[i].is_counted()) ThrowCounted();
    if (i != axis && extents[i].is_counted())
      extents[i] = ExtentOf(SizeOf(indices, i), x.extent(i).bound);
  }
  const Value places = Readable(Cropped(indices, extents).Counted(extents), x.extent(axis));
  return frontend::Gather(x.padded(), axis, places).Counted(extents);
}

// The padding of `source` goes to a spare row.
Value Scatter(const Value& x, int axis, const Value& indices, const Value& source,
              const std::string& reduce) {
  const int bound = x.extent(axis).bound;
  const Value places = FillTails(ExpandTo(Resolved(indices, x.extent(axis)), source.extents()),
                                 Whole(x.builder(), bound));
  const Value roomy = frontend::Concat({x.padded(), frontend::Slice(x.padded(), axis, 0, 1)}, axis);
  const Value written =
      frontend::Scatter(roomy, axis, places.padded(), Cropped(source, places.extents()), reduce);
  return frontend::Slice(written, axis, 0, bound).Counted(x.extents());
}

Value NonZero(const Value& x) {
  const Value mask = FillTails(Cast(x, xir::kBool), Zero(x)).padded();
  const Value places = Chosen(frontend::Apply("nonzero", {mask}));
  if (x.rank() == 0) return frontend::Slice(Unsqueeze(places, 1), 1, 0, 0);
  Values coordinates;
  for (int axis = 0; const int64_t stride : DenseStrides(mask.shape())) {
    const Value steps =
        stride == 1 ? places : Binary("floor-div", places, Whole(x.builder(), stride));
    const Value size = Whole(x.builder(), mask.size(axis));
    coordinates.push_back(axis++ == 0 ? steps : Binary("remainder", steps, size));
  }
  return Stack(coordinates, 1);
}

Results Sort(const Value& x, int axis, const Value& count, bool descending) {
  const Extent available = x.extent(axis);
  Extents extents = x.extents();
  Extent& taken = extents[axis] = ExtentOf(count, available.bound);
  if (available.is_counted() && taken != available) {
    const Value possible = Binary("min", count, SizeOf(x, axis));
    taken = Agreed(x.builder(), ExtentOf(possible, available.bound), taken);
  }
  const Value keys = FillTail(Widen(x), axis, Last(x, descending)).padded();
  const Results sorted = frontend::Sort(keys, axis, taken.bound, descending);
  return {Cast(sorted[0], x.type()).Counted(extents), sorted[1].Counted(extents)};
}

Value Reduce(std::string_view type, const Value& x, const Ints& axes) {
  const bool mean = type == "reduction_mean";
  const Value neutral = type == "reduction_max" || type == "reduction_min"
                            ? Extreme(x, type == "reduction_max")
                            : Whole(x.builder(), type == "reduction_product" ? 1 : 0);
  Extents kept = x.extents();
  Extents reduced;
  Value filled = x;
  for (const int axis : axes) {
    filled = FillTail(filled, axis, neutral);
    reduced.push_back(std::exchange(kept[axis], {1}));
  }
  const Value result =
      frontend::Reduce(mean ? "reduction_sum" : type, filled.padded(), axes, true).Counted(kept);
  return mean ? result / ElementsOf(x.builder(), reduced) : result;
}

// A scan never looks ahead, so any value will do for it.
Value AlongAxis(std::string_view type, const Value& x, int axis) {
  Extents extents = x.extents();
  if (type == "argmax" || type == "argmin") extents[axis] = {1};
  const Value filled = FillTail(x, axis, Extreme(x, type != "argmin"));
  return frontend::AlongAxis(type, filled.padded(), axis).Counted(extents);
}

// All padding becomes 0, which also keeps a calibration's ranges free of it.
Value Multiply(const Value& a, const Value& b,
               const std::function<Value(const Value&, const Value&)>& product) {
  const auto stack = [](const Value& x) {
    Extents extents = x.extents();
    extents.resize(x.rank() - 2);
    return extents;
  };
  Extents extents = Broadcast(a.builder(), stack(a), stack(b));
  extents.insert(extents.end(), {Extent{1}, Agreed(a.builder(), a.extent(-1), b.extent(-1))});
  const Value result =
      product(Cropped(FillTails(a, Zero(a)), extents), Cropped(FillTails(b, Zero(b)), extents));
  extents.end()[-2] = a.extent(-2);
  extents.back() = b.extent(-2);
  return result.Counted(extents);
}

}  // namespace dpuforge::frontend::counted
