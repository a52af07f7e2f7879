// Gives padding the forms that the DPU has.
#include <algorithm>
#include <cmath>

#include "dpu/limits.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "op_registry/window.h"
#include "passes/passes.h"

namespace dpuforge::passes {
namespace {

constexpr size_t kMaxRuns = 9;

// Before a max pool, a fill of `lowest` or less never wins.
xir::Op* FoldPadIntoWindow(xir::Op& op, Builder& builder, float lowest) {
  const bool maximum = op.type() == "maxpool2d";
  const bool average = op.type() == "avgpool2d" && op.attr("count_include_pad", true);
  if ((!maximum && !average && !IsConvolution(op)) || op.attr("global", false)) return nullptr;
  const xir::Op& pad = op.input();
  if (pad.type() != "pad" || pad.attr<std::string>("mode") != "CONSTANT") return nullptr;
  const auto& pads = pad.attr<xir::Ints>("paddings");
  const auto fills = pad.attr("constant_values", std::vector<float>());
  const float fill = fills.empty() ? 0 : fills[0];
  Window window = ReadWindow(op);
  if (window.transposed || pads[0] + pads[1] + pads[6] + pads[7] > 0 ||
      !(maximum ? fill <= lowest : fill == 0)) {
    return nullptr;
  }
  for (const auto& [axis, first] : {std::pair(&window.h, 2), std::pair(&window.w, 4)}) {
    axis->pad_before += pads[first];
    axis->pad_after += pads[first + 1];
    if (std::max(axis->pad_before, axis->pad_after) >= axis->span() ||
        axis->pad_before > dpu::kMaxLeadingPad * axis->dilation) {
      return nullptr;
    }
  }
  xir::Attrs attrs = op.attrs();
  attrs.CopyFrom(window.ToAttrs(), std::array<std::string_view, 2>{"pad", "pad_mode"});
  std::vector<xir::Op*> operands = Operands(op);
  operands[0] = &pad.input();
  return &Rebuild(op, builder, operands, attrs);
}

// Circular and replicated borders arrive as lists of rows or columns.
xir::Op* TakeToSlices(xir::Op& op, Builder& builder) {
  if (op.type() != "take" || op.data_type() != xir::kFloat32 || !IsConstant(op.input(1)))
    return nullptr;
  const int axis = NormalizeAxis(op.attr<int>("axis"), op.rank());
  const int extent = op.input().shape()[axis];
  std::vector<std::pair<int, int>> runs;
  for (const int64_t index : ConstantValues<int64_t>(op.input(1))) {
    if (index < 0 || index >= extent || runs.size() > kMaxRuns) return nullptr;
    if (runs.empty() || runs.back().second != index) runs.emplace_back(index, index);
    ++runs.back().second;
  }
  if (std::ranges::count(runs, std::pair(0, extent)) == 0 && runs.size() > 3) return nullptr;
  std::vector<xir::Op*> pieces;
  for (const auto& [first, last] : runs) {
    xir::Ints begin(op.rank());
    xir::Ints end = op.input().shape();
    begin[axis] = first;
    end[axis] = last;
    pieces.push_back(
        last - first == extent
            ? &op.input()
            : &builder.Add("strided_slice", {&op.input()},
                           {{"begin", begin}, {"end", end}, {"strides", xir::Ints(op.rank(), 1)}}));
  }
  return pieces.size() == 1 ? pieces[0] : &builder.Add("concat", pieces, {{"axis", axis}});
}

}  // namespace

void SliceBorders(xir::Graph& graph) { Sweep(graph, {TakeToSlices}); }

void FoldPadding(xir::Graph& graph) {
  Sweep(graph,
        {[](xir::Op& op, Builder& builder) { return FoldPadIntoWindow(op, builder, -INFINITY); }});
}

void FoldMaskedPadding(xir::Graph& graph) {
  Sweep(graph,
        {[](xir::Op& op, Builder& builder) { return FoldPadIntoWindow(op, builder, kMaskValue); }});
}

}  // namespace dpuforge::passes
