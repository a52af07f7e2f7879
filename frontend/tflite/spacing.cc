#include "frontend/tflite/spacing.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "frontend/algebra/shapes.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"

namespace dpuforge::frontend::tflite {
namespace {

// On the result of `SpaceToBatch`: the name of its input, and its block and pads.
constexpr std::string_view kSourceOpAttr = "spaced_source";
constexpr std::string_view kBlockAttr = "spaced_block";
constexpr std::string_view kPadsAttr = "spaced_pads";

constexpr size_t kMaxSteps = 12;

void Check(const Value& x, const Ints& block, const Ints& pairs) {
  if (block.empty() || std::ssize(block) + 2 != x.rank() || pairs.size() != 2 * block.size() ||
      std::ranges::min(block) < 1 || std::ranges::min(pairs) < 0) {
    throw Error("the block {} and the borders {} do not fit shape {}", ListText(block),
                ListText(pairs), ListText(x.shape()));
  }
}

// The spatial axes gain `pairs`, which may be negative.
Value Bordered(const Value& x, Ints pairs) {
  pairs.insert(pairs.begin(), 2, 0);
  pairs.insert(pairs.end(), 2, 0);
  return Pad(x, pairs, PadMode::kConstant, Whole(x.builder(), 0));
}

// From [N, outer, block, outer, block, C] to [block, block, N, outer, outer, C].
Ints BlocksFirst(int axes) {
  Ints order;
  for (int i = 0; i < axes; ++i) order.push_back(2 * i + 2);
  order.push_back(0);
  for (int i = 0; i < axes; ++i) order.push_back(2 * i + 1);
  order.push_back(2 * axes + 1);
  return order;
}

// Whether it treats all pixels alike, each on its own.
bool IsPointwise(const xir::Op& op) {
  const auto is_per_channel = [](const xir::Op* x) {
    return IsConstant(*x) && x->output().elements() == x->shape().back() && x->rank() <= 3;
  };
  const OpDef* def = FindOpDef(op.type());
  return def != nullptr && def->layout == Layout::kAny && op.shape() == op.input().shape() &&
         std::ranges::all_of(op.inputs().subspan(1), is_per_channel);
}

// Between [N, L, C] and the map [N, 1, L, C].
bool ChangesHeight(const xir::Op& op) {
  if (op.type() != "reshape") return false;
  const auto [line, map] =
      std::minmax(op.shape(), op.input().shape(),
                  [](const Shape& a, const Shape& b) { return a.size() < b.size(); });
  return line.size() == 3 && map == Shape{line[0], 1, line[1], line[2]};
}

bool IsPlainConvolution(const xir::Op& op) {
  if (!IsConvolution(op)) return false;
  const Window window = ReadWindow(op);
  return !window.transposed &&
         std::ranges::all_of(std::array{window.h, window.w}, [](const auto& a) {
           return a.stride == 1 && a.dilation == 1 && a.pad_before == 0 && a.pad_after == 0;
         });
}

OptionalValue AsDilated(const Value& x, const Ints& block, Ints crops) {
  std::vector<const xir::Op*> steps;
  const xir::Op* op = &x.op();
  for (; !op->attrs().Has(kSourceOpAttr); op = &op->input()) {
    const bool passes =
        IsPointwise(*op) || IsPlainConvolution(*op) || (block.size() == 1 && ChangesHeight(*op));
    if (!passes || steps.size() == kMaxSteps) return std::nullopt;
    steps.push_back(op);
  }
  if (op->attr<Ints>(kBlockAttr) != block || block.size() > 2 || op->rank() != x.rank())
    return std::nullopt;
  // What is padded only to be cropped again is left out.
  auto pads = op->attr<Ints>(kPadsAttr);
  for (size_t i = 0; i < pads.size(); ++i) {
    const int common = std::min(pads[i], crops[i]);
    pads[i] -= common;
    crops[i] = common - crops[i];
  }
  Builder& builder = x.builder();
  Value result =
      Bordered({builder, *builder.graph().Find(op->attr<std::string>(kSourceOpAttr))}, pads);
  for (const xir::Op* step : std::views::reverse(steps)) {
    if (step->type() == "reshape") {
      result = step->rank() == 4 ? Unsqueeze(result, 1) : Squeeze(result, {1});
      continue;
    }
    std::vector<xir::Op*> operands = Operands(*step);
    operands[0] = &result.op();
    xir::Attrs attrs = step->attrs();
    if (IsConvolution(*step))
      attrs.Set("dilation", Ints{block.back(), block.size() > 1 ? block[0] : 1});
    result = {builder, builder.Add(step->type(), operands, attrs)};
  }
  return Bordered(result, crops);
}

}  // namespace

Value SpaceToBatch(const Value& x, const Ints& block, const Ints& pads) {
  Check(x, block, pads);
  const auto axes = static_cast<int>(block.size());
  Value split = Bordered(x, pads);
  for (int i = axes; i > 0; --i) split = Unflatten(split, i, {-1, block[i - 1]});
  const Value result = Flatten(Permute(split, BlocksFirst(axes)), 0, axes);
  if (result.is_constant() || result.empty() || x.empty() || std::ranges::max(block) == 1)
    return result;
  xir::Attrs& attrs = result.op().attrs();
  attrs.Set(kSourceOpAttr, x.op().name());
  attrs.Set(kBlockAttr, block);
  attrs.Set(kPadsAttr, pads);
  return result;
}

Value BatchToSpace(const Value& x, const Ints& block, const Ints& crops) {
  Check(x, block, crops);
  if (const OptionalValue dilated = AsDilated(x, block, crops)) return *dilated;
  const auto axes = static_cast<int>(block.size());
  Shape batch = block;
  batch.push_back(-1);
  Value joined = Permute(Unflatten(x, 0, batch), InverseOrder(BlocksFirst(axes)));
  for (int i = 1; i <= axes; ++i) joined = Flatten(joined, i, i + 1);
  Ints negative = crops;
  for (int& crop : negative) crop = -crop;
  return Bordered(joined, negative);
}

}  // namespace dpuforge::frontend::tflite
