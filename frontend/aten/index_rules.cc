#include "frontend/algebra/indexing.h"
#include "frontend/algebra/statistics.h"
#include "frontend/aten/rules.h"

namespace dpuforge::frontend::aten {
namespace {

Subscripts IndicesOf(const Node& n) {
  return n.Has("indices") ? n.Find("indices")->tensors : Subscripts();
}

// Shortens the indexed rows whose norm is above the limit.
Results LimitRows(const Node& n) {
  const Value indices = Reshape(n.Tensor("indices"), {-1});
  const Value rows = Take(n.self(), 0, indices);
  const Value norms = VectorNorm(rows, n.Real("norm_type"), {1}, true);
  const Value limit = Scalar(n.builder(), n.Real("max_norm"));
  return IndexPut(n.self(), {indices}, Where(limit < norms, rows * (limit / (norms + 1e-7)), rows),
                  "none");
}

// PyTorch's source may be larger than the indices, or one number.
Value Fitted(Value source, const Value& indices) {
  if (source.rank() == 0) return ExpandTo(source, indices.extents());
  for (int axis = 0; axis < std::min(source.rank(), indices.rank()); ++axis)
    source = Slice(source, axis, Whole(source.builder(), 0), SizeOf(indices, axis), 1);
  return source;
}

// `indices` broadcasts to `source`.
Value ScatterReduce(const Node& n, const Value& indices, const Value& source,
                    const std::string& name) {
  const xir::Map<std::string> reductions = {{"none", "none"}, {"sum", "add"},  {"add", "add"},
                                            {"mean", "add"},  {"prod", "mul"}, {"multiply", "mul"},
                                            {"amax", "max"},  {"amin", "min"}};
  const int64_t axis = n.Int("dim");
  const std::string& reduce = reductions.at(name);
  const auto filled = [&](int64_t value, const Value& like) {
    return ExpandTo(Whole(n.builder(), value), like.extents());
  };
  Value start = n.self();
  Value counts = filled(1, start);
  if (!n.Flag("include_self", true)) {
    // Any of the values that land on an element is a fair start for their maximum or minimum.
    const Value neutral = reduce == "add"   ? filled(0, source)
                          : reduce == "mul" ? filled(1, source)
                                            : source;
    start = Scatter(start, axis, indices, neutral, "none");
    counts = filled(0, start);
  }
  Value result = Scatter(start, axis, indices, source, reduce);
  if (name != "mean") return result;
  const Value divisors = Binary("max", Scatter(counts, axis, indices, filled(1, source), "add"),
                                Whole(n.builder(), 1));
  return Binary(result.is_float() ? "div" : "floor-div", result, divisors);
}

Results ScatterElements(const Node& n, const std::string& reduce) {
  const Value indices = n.Tensor("index");
  if (indices.empty()) return n.self();
  return ScatterReduce(n, indices, Fitted(n.Tensor(n.Has("src") ? "src" : "value"), indices),
                       n.Text("reduce", reduce));
}

Results ScatterSlices(const Node& n, const std::string& reduce) {
  const Value x = Expand(n.self(), {1});
  const Value indices = Along(n.Tensor("index"), x, n.Int("dim"));
  Extents shape = x.extents();
  shape[x.Axis(n.Int("dim"))] = indices.extent(0);
  const Value source = ExpandTo(n.Tensor(n.Has("source") ? "source" : "value"), shape);
  return ScatterReduce(n, indices, n.Has("alpha") ? source * n.Tensor("alpha") : source,
                       n.Text("reduce", reduce));
}

Results TakeAlong(const Node& n) {
  if (!n.Has("dim")) return Take(Reshape(n.self(), {-1}), 0, Reshape(n.Tensor("indices"), {-1}));
  const int axis = n.self().Axis(n.Int("dim"));
  const auto spread = [&](const Value& x, const Value& other) {
    Extents shape = other.extents();
    shape.at(axis) = {1};
    return ExpandTo(x, shape);
  };
  return Gather(spread(n.self(), n.Tensor("indices")), axis, spread(n.Tensor("indices"), n.self()));
}

Results MaskedScatter(const Node& n) {
  const Value x = Expand(n.self(), n.Tensor("mask").shape());
  const Value mask = Reshape(Expand(n.Tensor("mask"), x.shape()), {-1});
  const Value places = (AlongAxis("cumulative-sum", mask, 0) - Whole(n.builder(), 1)) * mask;
  return Reshape(Where(mask, Take(Reshape(n.Tensor("source"), {-1}), 0, places), Reshape(x, {-1})),
                 x.shape());
}

// The number of boundaries that each value is past.
Results Search(const Node& n, Value boundaries) {
  if (n.Has("sorter")) boundaries = Gather(boundaries, -1, n.Tensor("sorter"));
  if (boundaries.rank() > 1) boundaries = Unsqueeze(boundaries, -2);
  const Value x = Unsqueeze(n.Tensor("self"), -1);
  const bool right = n.Flag("right") || n.Text("side", "") == "right";
  return Reduce("reduction_sum", Not(right ? x < boundaries : x <= boundaries), {-1}, false);
}

Results SortAll(const Node& n) {
  const int64_t axis = n.Int("dim", -1);
  return Sort(n.self(), axis, SizeOf(n.self(), axis), n.Flag("descending"));
}

Results Ranked(const Value& x, int64_t axis, int64_t rank, bool keep_axis) {
  Results results = Sort(x, axis, rank, false);
  for (Value& result : results) {
    if (result.rank() > 0) result = Slice(result, axis, rank - 1, rank);
    if (!keep_axis) result = Squeeze(result, {x.Axis(axis)});
  }
  return results;
}

// The lower of the two middle elements, or a NaN if there is one.
Results Median(const Node& n) {
  const Value x = n.Has("dim") ? n.self() : Reshape(n.self(), {-1});
  const int axis = x.Axis(n.Int("dim", 0));
  const bool keep = n.Flag("keepdim");
  const Results middle = Ranked(x, axis, (x.size(axis) + 1) / 2, keep);
  const Value largest = Reduce("reduction_max", x, {axis}, keep);
  return {Where(IsNan(largest), largest, middle[0]),
          Where(IsNan(largest), FindExtreme("argmax", x, axis, keep), middle[1])};
}

Results Unpool(const Node& n) {
  const Ints sizes = n.IntList("output_size");
  const Value values = Flatten(n.self(), -std::ssize(sizes), -1);
  Shape shape = values.shape();
  shape.back() = CheckedCount(xir::ElementCount(sizes));
  const Value indices = Reshape(n.Tensor("indices"), values.shape());
  return Unflatten(Scatter(Expand(Scalar(n.builder(), 0), shape), -1, indices, values, "none"), -1,
                   sizes);
}

// Each row is added to the bag of the last offset at or before it.
// Only the public overload counts a negative `padding_idx` from the end; elsewhere it means none.
template <bool kWraps>
Results EmbeddingBag(const Node& n) {
  int64_t padding = n.Int("padding_idx", -1);
  if (kWraps && padding < 0 && n.Has("padding_idx")) padding += n.Tensor("weight").size(0);
  Builder& builder = n.builder();
  const Value indices = n.Tensor("indices");
  const Value offsets = n.Tensor("offsets");
  const int bags = offsets.size(0) - (n.Flag("include_last_offset") ? 1 : 0);
  const Value all_bags = Whole(builder, bags);
  const Value starts = Reduce(
      "reduction_sum", offsets <= Unsqueeze(Arange(builder, indices.size(0)), 1), {1}, false);
  // Padding goes to a spare bag.
  const Value bag = Unsqueeze(
      Where(Equal(indices, Whole(builder, padding)), all_bags, starts - Whole(builder, 1)), 1);
  Value rows = Take(n.Tensor("weight"), 0, indices);
  if (n.Has("per_sample_weights")) rows = rows * Unsqueeze(n.Tensor("per_sample_weights"), 1);
  Value result = Expand(Scalar(builder, 0), {bags + 1, rows.size(1)});
  const int64_t mode = n.Int("mode", 0);  // Sum, mean or maximum.
  result = mode == 2 ? Scatter(Scatter(result, 0, bag, rows, "none"), 0, bag, rows, "max")
                     : Scatter(result, 0, bag, rows, "add");
  if (mode == 1) {
    const Value counts = Scatter(Expand(Whole(builder, 0), {bags + 1, 1}), 0, bag,
                                 Expand(Whole(builder, 1), bag.shape()), "add");
    result = result / Binary("max", counts, Whole(builder, 1));
  }
  return Slice(result, 0, 0, bags);
}

}  // namespace

std::vector<Rule> IndexRules() {
  return {
      {"index.Tensor _unsafe_index.Tensor",
       [](const Node& n) { return Index(n.self(), IndicesOf(n)); }},
      {"index_put _unsafe_index_put",
       [](const Node& n) {
         return IndexPut(n.self(), IndicesOf(n), n.Tensor("values"),
                         n.Flag("accumulate") ? "add" : "none");
       }},
      {"index_select",
       [](const Node& n) {
         return Take(n.self(), n.Int("dim"),
                     Reshape(n.Tensor("index"), n.self().rank() > 0 ? Shape{-1} : Shape()));
       }},
      {"embedding", [](const Node& n) { return Take(n.Tensor("weight"), 0, n.Tensor("indices")); }},
      {"embedding_renorm", LimitRows},
      {"embedding_bag _embedding_bag _embedding_bag_forward_only", EmbeddingBag<false>},
      {"embedding_bag.padding_idx", EmbeddingBag<true>},
      {"take", [](const Node& n) { return Take(Reshape(n.self(), {-1}), 0, n.Tensor("index")); }},
      {"take_along_dim", TakeAlong},
      {"gather", [](const Node& n) { return Gather(n.self(), n.Int("dim"), n.Tensor("index")); }},
      {"scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two",
       [](const Node& n) { return ScatterElements(n, "none"); }},
      {"scatter_add", [](const Node& n) { return ScatterElements(n, "add"); }},
      {"index_copy index_fill.int_Scalar index_fill.int_Tensor index_reduce",
       [](const Node& n) { return ScatterSlices(n, "none"); }},
      {"index_add", [](const Node& n) { return ScatterSlices(n, "add"); }},
      {"masked_scatter", MaskedScatter},
      {"masked_select",
       [](const Node& n) {
         const Value x = ExpandTo(n.self(), n.Tensor("mask").extents());
         return Index(Reshape(x, {-1}), {Reshape(ExpandTo(n.Tensor("mask"), x.extents()), {-1})});
       }},
      {"nonzero argwhere", [](const Node& n) { return NonZero(n.self()); }},
      {"where nonzero_numpy",
       [](const Node& n) { return Unbind(NonZero(Expand(n.self(), {1})), 1); }},
      {"one_hot",
       [](const Node& n) {
         if (n.Int("num_classes", -1) < 0) ThrowShapeDependsOnData();
         const int classes = CheckedCount(n.Int("num_classes"));
         return Equal(Unsqueeze(Apply("check-index", {FillTails(n.self(), Whole(n.builder(), 0))},
                                      {{"extent", classes}}),
                                -1),
                      Arange(n.builder(), classes));
       }},
      {"max_unpool2d max_unpool3d", Unpool},
      {"sort sort.stable", SortAll},
      {"argsort argsort.stable", [](const Node& n) { return SortAll(n)[1]; }},
      {"topk",
       [](const Node& n) {
         return Sort(n.self(), n.Int("dim", -1), n.Tensor("k"), n.Flag("largest", true));
       }},
      {"kthvalue",
       [](const Node& n) {
         return Ranked(n.self(), n.Int("dim", -1), n.Int("k"), n.Flag("keepdim"));
       }},
      {"median median.dim", Median},
      {"searchsorted.Tensor searchsorted.Scalar",
       [](const Node& n) { return Search(n, n.Tensor("sorted_sequence")); }},
      {"bucketize.Tensor bucketize.Scalar",
       [](const Node& n) { return Search(n, n.Tensor("boundaries")); }},
  };
}

}  // namespace dpuforge::frontend::aten
