#include <algorithm>

#include "base/math.h"
#include "frontend/algebra/indexing.h"
#include "frontend/aten/rules.h"

namespace dpuforge::frontend::aten {
namespace {

constexpr Aliasing kView = Aliasing::kAlways;
constexpr Aliasing kMayCopy = Aliasing::kWhereStridesAllow;

Results Same(const Node& n) { return n.self(); }

Value SliceOf(const Node& n) {
  return Slice(n.self(), n.Int("dim", 0), n.OptionalTensor("start").value_or(Whole(n.builder(), 0)),
               n.OptionalTensor("end").value_or(Whole(n.builder(), INT64_MAX)), n.Int("step", 1));
}
Value SelectOf(const Node& n) { return Select(n.self(), n.Int("dim"), n.Int("index")); }
Value DiagonalOf(const Node& n) {
  return Diagonal(n.self(), n.Int("offset", 0), n.Int("dim1", 0), n.Int("dim2", 1));
}

std::vector<Band> BandOfCut(const Node& n, const Values& results) {
  const Value x = n.self();
  if (results.at(0).empty() || n.Int("step", 1) != 1) return {};
  const int axis = x.Axis(n.Int("dim", 0));
  if (x.extent(axis).is_counted() || (!n.Has("index") && results[0].extent(axis).is_counted()))
    return {};
  const int64_t start = n.Int(n.Has("index") ? "index" : "start", 0);
  return {{axis, static_cast<int>(start < 0 ? std::max<int64_t>(start + x.size(axis), 0) : start),
           n.Has("index") ? 1 : results[0].size(axis)}};
}

std::vector<Band> BandsOfPieces(const Node& n, const Values& results) {
  const Value x = n.self();
  if (results.size() < 2 || std::ranges::any_of(results, &Value::empty)) return {};
  const bool unbound = results[0].rank() < x.rank();
  const Extents whole = x.extents();
  const auto cut = std::ranges::mismatch(whole, results[0].extents()).in1 - whole.begin();
  if (!unbound && cut == x.rank()) return {};
  const int axis = x.Axis(unbound ? n.Int("dim", 0) : cut);
  std::vector<Band> bands;
  int start = 0;
  for (const Value& piece : results) {
    bands.push_back({axis, start, unbound ? 1 : piece.size(axis)});
    start += bands.back().count;
    if (start > x.size(axis)) return {};  // Cuts that are out of order give overlapping pieces.
  }
  return bands;
}

// Its strides are over PyTorch's memory, which can be rebuilt only if the input covers it densely.
Value AsStrided(const Node& n) {
  const Value x = n.self();
  const Placement& placement = n.arguments().at(0).placement;
  Ints order = IdentityOrder(x.rank());
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](int axis) { return placement.strides.at(axis); });
  const Value stored = Permute(x, order);
  for (int i = 0; i < x.rank(); ++i) {
    if (stored.size(i) > 1 && placement.strides[order[i]] != DenseStrides(stored.shape())[i])
      throw Error("its input is not dense in memory; call contiguous() on it first");
  }
  const Ints strides = n.IntList("stride");
  return StridedView(stored, n.IntList("size"), {strides.begin(), strides.end()},
                     n.Int("storage_offset", placement.offset) - placement.offset);
}

Results Windows(const Node& n) {
  const Value x = n.self();
  const int axis = x.Axis(n.Int("dimension"));
  const int size = CheckedCount(n.Int("size"));
  const int step = std::max(CheckedCount(n.Int("step")), 1);
  if (x.rank() == 0) return Expand(x, {size});
  Shape shape = x.shape();
  Strides strides = DenseStrides(shape);
  shape.push_back(size);
  strides.push_back(strides[axis]);
  shape[axis] = (shape[axis] - size) / step + 1;
  strides[axis] *= step;
  return StridedView(x, shape, strides, 0);
}

// The functional form of a write through the view.
Rule Scattering(std::string_view names, Value (*view)(const Node&)) {
  return {names, [view](const Node& n) {
            return WriteThrough(
                n.self(), [&](const Value& x) { return view(n.WithTensor(x)); }, n.Tensor("src"));
          }};
}

// The same for a slice or a selection, which needs no table of places if it is a band.
Rule ScatteringCut(std::string_view names, Value (*view)(const Node&)) {
  return {names, [=](const Node& n) -> Results {
            const Value old = view(n);
            const std::vector<Band> bands = BandOfCut(n, {old});
            if (bands.empty()) return Scattering(names, view).import(n);
            Extents shape = n.self().extents();
            shape[bands[0].axis] = {bands[0].count};
            const Value piece = ReshapeTo(ExpandTo(n.Tensor("src"), old.extents()), shape);
            return ReplaceBands(n.self(), bands[0].axis, {{bands[0].start, piece}});
          }};
}

Results Expanding(const Node& n) {
  Extents extents = n.ExtentList("size");
  std::ranges::replace(extents, Extent{-1}, Extent{1});
  return ExpandTo(n.self(), extents);
}

// The export names every piece, so more than that is damage, and is refused before any is cut.
void CheckPieces(const Node& n, int64_t count) {
  if (count > std::ssize(n.results()))
    throw Error("it gives {} pieces but the export names {}; export the model again", count,
                n.results().size());
}

Results PiecesOf(const Node& n, int64_t size) {
  const int64_t axis = n.Int("dim", 0);
  if (size > 0) CheckPieces(n, n.self().size(axis) / size);
  return SplitEvery(n.self(), axis, size);
}

Results Unbinding(const Node& n) {
  const int64_t axis = n.Int("dim", 0);
  CheckPieces(n, n.self().size(axis));
  return Unbind(n.self(), axis);
}

Results SplitAt(const Value& x, int64_t axis, const Node& n) {
  CheckPieces(n, n.Int("sections", 0));
  Ints cuts = n.IntList("indices");
  for (int64_t i = 1, count = CheckedCount(n.Int("sections", 0)); i < count; ++i)
    cuts.push_back(
        static_cast<int>(i * (x.size(axis) / count) + std::min(i, x.size(axis) % count)));
  cuts.push_back(INT32_MAX);
  Values pieces;
  for (int start = 0; const int cut : cuts)
    pieces.push_back(Slice(x, axis, std::exchange(start, cut), cut));
  return pieces;
}

Results Chunk(const Node& n) {
  const int64_t axis = n.Int("dim", 0);
  if (n.self().size(axis) == 0) return Values(n.results().size(), n.self());
  return PiecesOf(n, CeilDiv(n.self().size(axis), std::max(CheckedCount(n.Int("chunks")), 1)));
}

Value AtLeast(const Value& x, int rank) {
  return rank == 3 && x.rank() < 3 ? Unsqueeze(AtLeast(x, 2), -1) : Expand(x, Shape(rank, 1));
}

Results Join(const Node& n, int rank, int axis) {
  Values pieces = n.Tensors("tensors");
  for (Value& piece : pieces) piece = AtLeast(piece, rank);
  return Concat(pieces, std::min(axis, pieces.at(0).rank() - 1));
}

Results BroadcastAll(Values tensors) {
  Extents shape;
  for (const Value& x : tensors) shape = Broadcast(x.builder(), shape, x.extents());
  for (Value& tensor : tensors) tensor = ExpandTo(tensor, shape);
  return tensors;
}

Results Meshgrid(const Node& n) {
  Values lists = n.Tensors("tensors");
  const bool swapped = n.Text("indexing", "ij") == "xy" && lists.size() > 1;
  for (size_t i = 0; i < lists.size(); ++i) {
    Shape shape(lists.size(), 1);
    shape[swapped && i < 2 ? 1 - i : i] = -1;
    lists[i] = Reshape(lists[i], shape);
  }
  return BroadcastAll(lists);
}

Results RollAxes(const Node& n) {
  const Ints axes = n.IntList("dims");
  const Ints shifts = n.IntList("shifts");
  if (axes.empty())
    return Reshape(Roll(Reshape(n.self(), {-1}), 0, shifts.at(0)), n.self().shape());
  Value x = n.self();
  for (size_t i = 0; i < axes.size(); ++i) x = Roll(x, axes[i], shifts.at(i));
  return x;
}

// PyTorch lists the last axis first.
Results Padding(const Node& n, PadMode mode) {
  const Values listed = n.ScalarList(n.Has("pad") ? "pad" : "padding");
  Values pads(size_t{2} * n.self().rank(), Whole(n.builder(), 0));
  for (size_t i = 0; i < listed.size(); ++i)
    pads.at(pads.size() - 2 - i / 2 * 2 + i % 2) = listed[i];
  return PadBy(n.self(), pads, mode, n.OptionalTensor("value").value_or(Whole(n.builder(), 0)));
}

Results PadByName(const Node& n) {
  const xir::Map<PadMode> modes = {{"constant", PadMode::kConstant},
                                   {"reflect", PadMode::kReflect},
                                   {"replicate", PadMode::kReplicate},
                                   {"circular", PadMode::kCircular}};
  return Padding(n, modes.at(n.Text("mode", "constant")));
}

std::vector<Rule> Views() {
  return {
      {"alias detach positive real conj resolve_conj resolve_neg lift_fresh", Same, kView},
      {"dropout feature_dropout alpha_dropout feature_alpha_dropout", Same, kView},
      {"contiguous to.dtype to.device to.dtype_layout to.other type_as", Same, kMayCopy},
      {"view _unsafe_view", [](const Node& n) { return ReshapeTo(n.self(), n.ExtentList("size")); },
       kView},
      {"reshape", [](const Node& n) { return ReshapeTo(n.self(), n.ExtentList("shape")); },
       kMayCopy},
      {"view_as reshape_as",
       [](const Node& n) { return ReshapeTo(n.self(), n.Tensor("other").extents()); }, kMayCopy},
      {"flatten.using_ints ravel",
       [](const Node& n) { return Flatten(n.self(), n.Int("start_dim", 0), n.Int("end_dim", -1)); },
       kMayCopy},
      {"unflatten.int",
       [](const Node& n) { return Unflatten(n.self(), n.Int("dim"), n.IntList("sizes")); }, kView},
      {"unsqueeze", [](const Node& n) { return Unsqueeze(n.self(), n.Int("dim")); }, kView},
      {"squeeze.dim squeeze.dims",
       [](const Node& n) { return Squeeze(n.self(), n.IntList("dim")); }, kView},
      {"squeeze", [](const Node& n) { return Squeeze(n.self(), IdentityOrder(n.self().rank())); },
       kView},
      {"atleast_1d", [](const Node& n) { return AtLeast(n.self(), 1); }, kView},
      {"atleast_2d", [](const Node& n) { return AtLeast(n.self(), 2); }, kView},
      {"atleast_3d", [](const Node& n) { return AtLeast(n.self(), 3); }, kView},
      {"permute", [](const Node& n) { return Permute(n.self(), n.IntList("dims")); }, kView},
      {"transpose transpose.int swapdims",
       [](const Node& n) { return SwapAxes(n.self(), n.Int("dim0"), n.Int("dim1")); }, kView},
      {"swapaxes", [](const Node& n) { return SwapAxes(n.self(), n.Int("axis0"), n.Int("axis1")); },
       kView},
      {"t matrix_H", [](const Node& n) { return SwapAxes(n.self(), 0, -1); }, kView},
      {"mT mH adjoint",
       [](const Node& n) { return SwapAxes(n.self(), n.self().rank() > 1 ? -2 : -1, -1); }, kView},
      {"numpy_T",
       [](const Node& n) {
         Ints order = IdentityOrder(n.self().rank());
         std::ranges::reverse(order);
         return Permute(n.self(), order);
       },
       kView},
      {"movedim.int movedim.intlist moveaxis.int moveaxis.intlist",
       [](const Node& n) {
         return MoveAxes(n.self(), n.IntList("source"), n.IntList("destination"));
       },
       kView},
      {"expand broadcast_to", Expanding, kView},
      {"expand_as", [](const Node& n) { return ExpandTo(n.self(), n.Tensor("other").extents()); },
       kView},
      {"slice.Tensor", SliceOf, kView, BandOfCut},
      {"select.int", SelectOf, kView, BandOfCut},
      {"narrow",
       [](const Node& n) {
         const int64_t axis = n.Int("dim");
         return Slice(Slice(n.self(), axis, n.Tensor("start"), Whole(n.builder(), INT64_MAX), 1),
                      axis, Whole(n.builder(), 0), n.Tensor("length"), 1);
       },
       kView, BandOfCut},
      {"diagonal", DiagonalOf, kView},
      {"linalg_diagonal",
       [](const Node& n) {
         return Diagonal(n.self(), n.Int("offset", 0), n.Int("dim1", -2), n.Int("dim2", -1));
       },
       kView},
      {"as_strided", AsStrided, kView},
      {"unfold", Windows, kView},
      {"split.Tensor unsafe_split.Tensor",
       [](const Node& n) { return PiecesOf(n, n.Int("split_size")); }, kView, BandsOfPieces},
      {"split_with_sizes split.sizes",
       [](const Node& n) {
         return Split(n.self(), n.Int("dim", 0), n.IntList(n.arguments().at(1).name));
       },
       kView, BandsOfPieces},
      {"chunk unsafe_chunk", Chunk, kView, BandsOfPieces},
      {"tensor_split.sections tensor_split.indices vsplit.int vsplit.array",
       [](const Node& n) { return SplitAt(n.self(), n.Int("dim", 0), n); }, kView, BandsOfPieces},
      {"hsplit.int hsplit.array",
       [](const Node& n) { return SplitAt(n.self(), n.self().rank() > 1 ? 1 : 0, n); }, kView,
       BandsOfPieces},
      {"dsplit.int dsplit.array", [](const Node& n) { return SplitAt(n.self(), 2, n); }, kView,
       BandsOfPieces},
      {"unbind.int", Unbinding, kView, BandsOfPieces},
  };
}

}  // namespace

std::vector<Rule> ShapeRules() {
  std::vector<Rule> rules = {
      {"clone lift_fresh_copy _to_copy native_dropout", Same},
      {"view_copy", [](const Node& n) { return ReshapeTo(n.self(), n.ExtentList("size")); }},
      {"copy", [](const Node& n) { return ExpandTo(n.Tensor("src"), n.self().extents()); }},
      ScatteringCut("slice_scatter", SliceOf),
      ScatteringCut("select_scatter", SelectOf),
      Scattering("diagonal_scatter", DiagonalOf),
      Scattering("as_strided_scatter", AsStrided),
      {"cat concat concatenate",
       [](const Node& n) { return Concat(n.Tensors("tensors"), n.Int("dim", 0)); }},
      {"stack", [](const Node& n) { return Stack(n.Tensors("tensors"), n.Int("dim", 0)); }},
      {"hstack", [](const Node& n) { return Join(n, 1, 1); }},
      {"vstack row_stack", [](const Node& n) { return Join(n, 2, 0); }},
      {"dstack", [](const Node& n) { return Join(n, 3, 2); }},
      {"meshgrid meshgrid.indexing", Meshgrid, Aliasing::kItemByItem},
      {"broadcast_tensors", [](const Node& n) { return BroadcastAll(n.Tensors("tensors")); },
       Aliasing::kItemByItem},
      {"repeat tile",
       [](const Node& n) { return Repeat(n.self(), n.IntList(n.arguments().at(1).name)); }},
      {"repeat_interleave.self_int",
       [](const Node& n) {
         return RepeatEach(n.Has("dim") ? n.self() : Flatten(n.self(), 0, -1), n.Int("dim", 0),
                           n.Int("repeats"));
       }},
      {"flip", [](const Node& n) { return Flip(n.self(), n.IntList("dims")); }},
      {"fliplr", [](const Node& n) { return Flip(n.self(), {1}); }},
      {"flipud", [](const Node& n) { return Flip(n.self(), {0}); }},
      {"roll", RollAxes},
      {"tril",
       [](const Node& n) {
         return Triangle(n.self(), false, Whole(n.builder(), n.Int("diagonal", 0)));
       }},
      {"triu",
       [](const Node& n) {
         return Triangle(n.self(), true, Whole(n.builder(), n.Int("diagonal", 0)));
       }},
      {"pad constant_pad_nd", PadByName},
      {"reflection_pad1d reflection_pad2d reflection_pad3d",
       [](const Node& n) { return Padding(n, PadMode::kReflect); }},
      {"replication_pad1d replication_pad2d replication_pad3d",
       [](const Node& n) { return Padding(n, PadMode::kReplicate); }},
      {"pixel_shuffle",
       [](const Node& n) {
         return DepthToSpace(n.self(), CheckedCount(n.Int("upscale_factor")), true);
       }},
      {"pixel_unshuffle",
       [](const Node& n) {
         return SpaceToDepth(n.self(), CheckedCount(n.Int("downscale_factor")), true);
       }},
      {"channel_shuffle native_channel_shuffle",
       [](const Node& n) {
         return Reshape(SwapAxes(Unflatten(n.self(), 1, {CheckedCount(n.Int("groups")), -1}), 1, 2),
                        n.self().shape());
       }},
  };
  std::ranges::move(Views(), std::back_inserter(rules));
  return rules;
}

}  // namespace dpuforge::frontend::aten
