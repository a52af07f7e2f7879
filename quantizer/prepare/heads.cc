#include "quantizer/prepare/heads.h"

#include <algorithm>
#include <optional>

#include "op_registry/attributes.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"
#include "passes/trail.h"
#include "quantizer/prepare/affine.h"
#include "quantizer/prepare/config.h"

namespace dpuforge::quantizer {
namespace {

// A stack of matrices, each of which is some channels of all the tokens of one sample.
struct Heads {
  xir::Op* source;
  int samples;
  int count;
  int tokens;
  xir::Ints channels;  // Of the first head, then of the next.
  float factor;
};

// The order that swaps the last two axes, or leaves them.
xir::Ints LastTwo(const xir::Op& op, bool swapped) {
  xir::Ints order = IdentityOrder(op.rank());
  if (swapped) std::swap(order.end()[-1], order.end()[-2]);
  return order;
}

// Of `operand`, with its last two axes swapped if `swapped`.
std::optional<Heads> FindHeads(xir::Op& operand, bool swapped) {
  passes::Trail trail(operand, LastTwo(operand, swapped));
  float factor = 1;
  while (true) {
    if (trail.StepBack()) continue;
    const std::optional<float> step = AsFactor(trail.source());
    const std::optional<Affine> affine = AsAffine(trail.source());
    if (!step || !affine) break;
    factor *= *step;
    trail.StepTo(*affine->x);
  }
  const int tokens = operand.shape().end()[swapped ? -1 : -2];
  const int width = operand.shape().end()[swapped ? -2 : -1];
  const int64_t matrices = operand.output().elements() / tokens / width;
  const int64_t pitch = trail.source().shape().back();
  const int64_t pixels = trail.source().output().elements() / pitch;
  if (pixels % tokens != 0 || matrices % (pixels / tokens) != 0) return std::nullopt;
  const auto samples = static_cast<int>(pixels / tokens);
  Heads heads = {&trail.source(), samples, static_cast<int>(matrices / samples),
                 tokens,          {},      factor};
  const std::vector<int32_t>& places = trail.places();
  for (int64_t head = 0; head < heads.count; ++head)
    std::copy_n(&places[head * tokens * width], width, std::back_inserter(heads.channels));
  if (std::ranges::max(heads.channels) >= pitch) return std::nullopt;
  for (int64_t row = 0; row < matrices * tokens; ++row) {
    const int64_t matrix = row / tokens;
    const int64_t pixel = matrix / heads.count * tokens + row % tokens;
    for (int k = 0; k < width; ++k) {
      if (places[row * width + k] !=
          pixel * pitch + heads.channels[matrix % heads.count * width + k])
        return std::nullopt;
    }
  }
  return heads;
}

bool HasRowOfWeightsForEachChannel(const xir::Op& op) {
  return HasWeights(op) && !WhyFloatOnly(op) &&
         (!IsConvolution(op) || (op.type() == "conv2d" && ReadConvShape(op).groups == 1));
}

// A layer that gives queries, keys and values becomes three, each with positions of its own.
xir::Op& Select(xir::Op& source, const xir::Ints& channels, const Builder& place) {
  if (channels == IdentityOrder(source.shape().back())) return source;
  Builder builder = place;
  if (!HasRowOfWeightsForEachChannel(source))
    return builder.Add("gather-channels", {&source}, {{"channels", channels}});
  builder.set_origin(OriginOf(source));
  const int count = static_cast<int>(channels.size());
  std::vector<xir::Op*> operands = Operands(source);
  for (xir::Op*& parameter : std::span(operands).subspan(1)) {
    const std::span<const float> all = ConstantValues<float>(*parameter);
    const size_t each = all.size() / source.shape().back();
    std::vector<float> rows;
    for (const int channel : channels)
      std::ranges::copy(all.subspan(channel * each, each), std::back_inserter(rows));
    xir::Shape shape = &parameter == &operands[1] ? parameter->shape() : xir::Shape(1);
    shape[0] = count;
    parameter = &builder.Floats(shape, rows);
  }
  return builder.Add(source.type(), operands, source.attrs());
}

// As [samples, tokens, heads * width].
xir::Op& SideBySide(const Heads& heads, Builder& builder) {
  xir::Op* selected = &Select(*heads.source, heads.channels, builder);
  if (heads.factor != 1)
    selected = &builder.Add("mul", {selected, &builder.Floats({1}, {heads.factor})});
  return builder.Reshape(*selected,
                         {heads.samples, heads.tokens, static_cast<int>(heads.channels.size())});
}

// One operand of the product.
struct Factor {
  xir::Op* op;
  bool transposed;

  [[nodiscard]] Factor Transposed() const { return {op, !transposed}; }
  [[nodiscard]] std::optional<Heads> heads() const { return FindHeads(*op, transposed); }
  // `stack` stands for all axes but the last two.
  xir::Op& Stacked(xir::Shape stack, Builder& builder) const {
    xir::Op& matrices = builder.Transpose(*op, LastTwo(*op, transposed));
    stack.insert(stack.end(), matrices.shape().end() - 2, matrices.shape().end());
    return builder.Reshape(matrices, stack);
  }
};

class Rewriter {
 public:
  Rewriter(xir::Op& matmul, Builder& builder) : matmul_(matmul), builder_(builder) {}

  xir::Op& Run() {
    const Factor a = {&matmul_.input(0), IsTransposed(matmul_, 0)};
    const Factor b = {&matmul_.input(1), IsTransposed(matmul_, 1)};
    const std::optional<Heads> queries = a.heads();
    const std::optional<Heads> keys = b.Transposed().heads();
    if (queries && keys && queries->count == keys->count) {
      return builder_.Reshape(
          Emit(SideBySide(*queries, builder_), SideBySide(*keys, builder_), keys->count, true),
          matmul_.shape());
    }
    if (const std::optional<Heads> values = b.heads()) return Mix(a, *values, false);
    if (const std::optional<Heads> values = a.Transposed().heads())
      return Mix(b.Transposed(), *values, true);
    const xir::Shape stack(matmul_.shape().begin(), matmul_.shape().end() - 2);
    const auto matrices = static_cast<int>(xir::ElementCount(stack));
    return builder_.Reshape(
        b.transposed
            ? Emit(a.Stacked({matrices}, builder_), b.Transposed().Stacked({matrices}, builder_), 1,
                   true)
            : Emit(a.Stacked({matrices, 1}, builder_), b.Stacked({matrices}, builder_), 1, false),
        matmul_.shape());
  }

 private:
  xir::Op& Emit(xir::Op& a, xir::Op& b, int heads, bool transposes_b) {
    xir::Attrs attrs = {{"heads", heads}, {"transpose_b", transposes_b}};
    attrs.CopyFrom(matmul_.attrs(), std::array{kOverridesAttr});
    xir::Op& product = builder_.Add("head-matmul", {&a, &b}, attrs);
    TakeName(builder_.graph(), product, matmul_);
    return product;
  }

  // With `swapped`, the product is the transpose of the one that is wanted.
  xir::Op& Mix(const Factor& weights, const Heads& values, bool swapped) {
    xir::Op& mixed = Emit(weights.Stacked({values.samples, values.count}, builder_),
                          SideBySide(values, builder_), values.count, false);
    xir::Op& apart = builder_.Reshape(
        mixed, {values.samples, mixed.shape()[1], values.count, mixed.shape()[2] / values.count});
    return builder_.Reshape(
        builder_.Transpose(apart, swapped ? xir::Ints{0, 2, 3, 1} : xir::Ints{0, 2, 1, 3}),
        matmul_.shape());
  }

  xir::Op& matmul_;
  Builder& builder_;
};

}  // namespace

xir::Op* AsHeadMatmul(xir::Op& matmul, Builder& builder) {
  const auto matrices = [](const xir::Op& op) {
    return op.output().elements() / op.shape().end()[-1] / op.shape().end()[-2];
  };
  if (matrices(matmul.input(0)) != matrices(matmul) ||
      matrices(matmul.input(1)) != matrices(matmul))
    return nullptr;
  return &Rewriter(matmul, builder).Run();
}

}  // namespace dpuforge::quantizer
