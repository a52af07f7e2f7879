#include "quantizer/prepare/affine.h"

#include <algorithm>
#include <cmath>

#include "op_registry/int8/int8_registry.h"
#include "op_registry/numeric/array.h"
#include "op_registry/window.h"
#include "quantizer/prepare/config.h"

namespace dpuforge::quantizer {

Affine Affine::Then(const Affine& next) const {
  const size_t count =
      std::max({gains.size(), offsets.size(), next.gains.size(), next.offsets.size()});
  const auto at = [](const std::vector<float>& values, size_t i) {
    return values[i % values.size()];
  };
  Affine both = {x, {}, {}};
  for (size_t i = 0; i < count; ++i) {
    both.gains.push_back(at(gains, i) * at(next.gains, i));
    both.offsets.push_back(at(offsets, i) * at(next.gains, i) + at(next.offsets, i));
  }
  return both;
}

std::optional<Affine> AsAffine(const xir::Op& op) {
  if (op.data_type() != xir::kFloat32) return std::nullopt;
  if (op.type() == "neg") return Affine{&op.input(), {-1}};
  if (op.type() != "add" && op.type() != "sub" && op.type() != "mul" && op.type() != "div")
    return std::nullopt;
  const int side = IsConstant(op.input(0)) ? 1 : 0;
  xir::Op* x = &op.input(side);
  const xir::Op& constant = op.input(1 - side);
  if (!IsConstant(constant) || constant.output().elements() != constant.shape().back() ||
      x->shape() != op.shape())
    return std::nullopt;
  const std::span<const float> given = ConstantValues<float>(constant);
  std::vector<float> values(given.begin(), given.end());
  if (op.type() == "add") return Affine{x, {1}, values};
  if (op.type() == "mul") return Affine{x, values};
  if (side == 1) return op.type() == "sub" ? std::optional(Affine{x, {-1}, values}) : std::nullopt;
  for (float& value : values) value = op.type() == "sub" ? -value : 1 / value;
  if (op.type() == "sub") return Affine{x, {1}, values};
  if (!std::ranges::all_of(values, [](float gain) { return std::isfinite(gain); }))
    return std::nullopt;
  return Affine{x, values};
}

std::optional<float> AsFactor(const xir::Op& op) {
  const std::optional<Affine> affine = AsAffine(op);
  const bool scales = affine && affine->gains.size() == 1 && std::isfinite(affine->gains[0]) &&
                      affine->offsets == std::vector{0.0F} && !op.attrs().Has(kKeepFloatAttr);
  return scales ? std::optional(affine->gains[0]) : std::nullopt;
}

xir::Op& AsDepthwise(const Affine& affine, Builder& builder, const xir::Op& op) {
  const xir::Shape& shape = affine.x->shape();
  const int channels = shape.back();
  const Affine full = affine.Then({nullptr, std::vector(channels, 1.0F)});
  const int rows = static_cast<int>(affine.x->output().elements() / channels);
  xir::Attrs attrs = Window().ToAttrs();
  attrs.CopyFrom(op.attrs(), std::array{kOverridesAttr});
  return builder.Add(
      "depthwise-conv2d",
      {&builder.Reshape(*affine.x, shape.size() == 4 ? shape : xir::Shape{1, 1, rows, channels}),
       &builder.Floats({1, 1, 1, channels}, full.gains), &builder.Floats({channels}, full.offsets)},
      attrs);
}

}  // namespace dpuforge::quantizer
