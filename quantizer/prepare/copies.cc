#include "quantizer/prepare/copies.h"

#include <algorithm>
#include <unordered_map>

#include "op_registry/model/signature.h"
#include "op_registry/registry.h"
#include "quantizer/prepare/config.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {
namespace {

constexpr std::string_view kInputCopiesAttr = "input_copies";
constexpr std::string_view kOutputCopiesAttr = "output_copies";
// Within these, a reader still fits the smallest DPU.
constexpr int kMaxChannels = 256;
constexpr int kMaxTaps = 49;
constexpr size_t kMaxOps = 32;

bool IsPlainConvolution(const xir::Op& op) {
  return IsConvolution(op) && !WindowKindOf(op).transposed && IsUnconfigured(op) &&
         ReadWindow(op).taps() <= kMaxTaps;
}

bool PassesCopies(const xir::Op& op) {
  constexpr std::array kTypes = {"add",       "mul",        "relu",
                                 "relu6",     "leaky-relu", "hard-sigmoid",
                                 "maxpool2d", "avgpool2d",  "reduction_mean"};
  const auto has_same_channels = [&](const xir::Op* x) {
    return x->shape().size() == op.shape().size() && x->shape().back() == op.shape().back() &&
           (op.shape().back() > 1 || x->shape() == op.shape());
  };
  return (std::ranges::count(kTypes, op.type()) > 0 || CurveOf(op) != nullptr) &&
         std::ranges::all_of(op.inputs(), has_same_channels) && !op.attrs().Has(kKeepFloatAttr) &&
         !op.attrs().Has(kOverridesAttr);
}

// A depthwise convolution becomes a grouped one.
xir::Op& WithCopies(xir::Op& op, Builder& builder, xir::Op& input, int of_output) {
  const Kernels kernels(op);
  const int of_input = input.shape().back() / kernels.in_channels;
  const std::vector<xir::Op*> operands = Operands(op);
  const std::span<const float> given = ConstantValues<float>(*operands[1]);
  std::vector<float> weights;
  std::vector<float> biases;
  for (int copy = 0; copy < kernels.out_channels * of_output; ++copy) {
    const int o = copy / of_output;
    for (int k = 0; k < kernels.size(); ++k) {
      weights.insert(weights.end(), of_input,
                     given[kernels.First(o) + k * kernels.step()] / static_cast<float>(of_input));
    }
    biases.push_back(operands.size() > 2 ? ConstantValues<float>(*operands[2])[o] : 0);
  }
  xir::Attrs attrs = kernels.window.ToAttrs();
  attrs.Set("group", kernels.groups);
  attrs.Set(kInputCopiesAttr, of_input);
  attrs.Set(kOutputCopiesAttr, of_output);
  const xir::Shape shape = {static_cast<int>(biases.size()), kernels.window.h.kernel,
                            kernels.window.w.kernel, kernels.group_inputs() * of_input};
  return builder.Add("conv2d",
                     {&input, &builder.Floats(shape, weights), &builder.Floats({shape[0]}, biases)},
                     attrs);
}

double Dither(int copies, int channel) { return (channel % copies + 0.5) / copies - 0.5; }

}  // namespace

std::vector<xir::Op*> CopiedOps(xir::Op& convolution, int copies) {
  if (!IsPlainConvolution(convolution) || copies < 2 || copies > kMaxCopies ||
      convolution.shape().back() > kMaxChannels / copies)
    return {};
  std::vector<xir::Op*> ops = {&convolution};
  const auto add = [&](xir::Op* op) {
    if (std::ranges::count(ops, op) == 0) ops.push_back(op);
  };
  for (size_t next = 0; next < ops.size(); ++next) {
    const xir::Op& op = *ops[next];
    if (ops.size() > kMaxOps || !(IsPlainConvolution(op) || PassesCopies(op))) return {};
    if (!IsConvolution(op)) std::ranges::for_each(op.inputs(), add);
    for (xir::Op* user : op.users()) {
      if (!IsPlainConvolution(*user)) add(user);
    }
  }
  return ops;
}

void CopyChannels(xir::Graph& graph, const Copies& copies) {
  if (copies.empty()) return;
  std::unordered_map<const xir::Op*, int> counts;
  for (const auto& [name, count] : copies) {
    xir::Op* first = graph.Find(name);
    const std::vector<xir::Op*> ops =
        first != nullptr ? CopiedOps(*first, count) : std::vector<xir::Op*>();
    if (ops.empty() || counts.contains(first))
      throw Error("the channels of '{}' cannot have {} copies; run calib mode again", name, count);
    for (const xir::Op* op : ops) counts[op] = count;
  }
  std::unordered_map<const xir::Op*, xir::Op*> wider;
  for (xir::Op* op : graph.ops()) {
    std::vector<xir::Op*> inputs = Operands(*op);
    if (!counts.contains(op) && (inputs.empty() || !wider.contains(inputs[0]))) continue;
    for (xir::Op*& input : inputs) input = wider.contains(input) ? wider[input] : input;
    Builder builder(graph, *op);
    xir::Op& heir = IsConvolution(*op)
                        ? WithCopies(*op, builder, *inputs[0], std::max(counts[op], 1))
                        : builder.Add(op->type(), inputs, op->attrs());
    TakeName(graph, heir, *op);
    if (heir.shape() == op->shape()) {
      xir::Graph::ReplaceUses(*op, heir);
    } else {
      wider[op] = &heir;
    }
  }
  RemoveDeadOps(graph);
}

double InputDither(const xir::Op& layer, int channel) {
  return Dither(std::max(layer.attr(kInputCopiesAttr, 1), 1), channel);
}

double OutputDither(const xir::Op& layer, int channel) {
  // A curve rounds again, and where it is flat its result's step spans several of its input's. An
  // odd number keeps the copies evenly spread within a step.
  const bool feeds_curve = layer.only_user() != nullptr && CurveOf(*layer.only_user()) != nullptr;
  return (feeds_curve ? 3 : 1) * Dither(std::max(layer.attr(kOutputCopiesAttr, 1), 1), channel);
}

}  // namespace dpuforge::quantizer
