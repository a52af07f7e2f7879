#include "op_registry/integer_forms.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "dpu/limits.h"
#include "op_registry/builder.h"
#include "op_registry/fixed_point.h"
#include "op_registry/registry.h"
#include "op_registry/signature.h"
#include "op_registry/strides.h"
#include "op_registry/window.h"

namespace dpuforge {
namespace {

using dpu::Activation;
using Reason = std::optional<std::string>;

// A layer about to be lowered: its operands are int8 already.
struct Lowering {
  Builder builder;
  const xir::Op& op;
  std::vector<xir::Op*> operands;
  Activation activation;
  int position;

  xir::Op* Emit(std::string_view type, xir::Attrs attrs) {
    return &builder.AddFixed(type, operands, std::move(attrs), position);
  }
};

struct Form {
  Reason (*obstacle)(const xir::Op&);
  xir::Op* (*lower)(Lowering&);  // Null if the positions do not allow it.
  std::vector<Activation> activations = {};
};

Reason NoObstacle(const xir::Op& /*op*/) { return std::nullopt; }

bool IsParameter(const xir::Op& op) {
  return (op.type() == "fix" ? op.input() : op).type() == "const";
}

Reason NeedsConstantWeights(const xir::Op& op) {
  const std::vector<xir::Op*> operands = Operands(op);
  if (std::all_of(operands.begin() + 1, operands.end(),
                  [](const xir::Op* p) { return IsParameter(*p); }))
    return std::nullopt;
  return "its weights are computed at run time";
}

xir::Op* EmitConvolution(Lowering& layer, const std::string& type, xir::Attrs attrs) {
  const int sum_position = PositionOf(*layer.operands[0]) + PositionOf(*layer.operands[1]);
  const int shift_bias =
      layer.operands.size() > 2 ? sum_position - PositionOf(*layer.operands[2]) + 1 : 0;
  if (sum_position < layer.position || shift_bias > dpu::kMaxShiftBias) return nullptr;
  if (layer.activation == Activation::kRelu6 && layer.position < dpu::kRelu6Position)
    return nullptr;
  const bool saturates_first =
      layer.activation == Activation::kRelu6 && layer.position > dpu::kRelu6Position;
  SetActivation(attrs, saturates_first ? Activation::kRelu : layer.activation);
  return layer.Emit(type, std::move(attrs));
}

xir::Op* LowerConvolution(Lowering& layer) {
  const ConvShape conv = ReadConvShape(layer.op);
  xir::Attrs attrs = conv.window.ToAttrs();
  attrs.Set("group", conv.groups);
  return EmitConvolution(layer, layer.op.type() + "-fix", std::move(attrs));
}

Reason MatmulObstacle(const xir::Op& op) {
  if (op.input(1).rank() != 2 || op.attr("transpose_a", false) || !op.attr("transpose_b", false) ||
      NeedsConstantWeights(op)) {
    return "it is not a dense layer with constant weights";
  }
  return std::nullopt;
}

// Each row of the input becomes a pixel under a 1x1 kernel.
xir::Op* LowerMatmul(Lowering& layer) {
  xir::Op*& input = layer.operands[0];
  xir::Op*& weights = layer.operands[1];
  const int depth = weights->shape()[1];
  const int rows = static_cast<int>(input->output().elements() / depth);
  input = &layer.builder.Reshape(*input, {1, 1, rows, depth});
  xir::Op& kernel = layer.builder.Constant({weights->shape()[0], 1, 1, depth}, xir::kFixed8,
                                           ConstantBytes(*weights));
  kernel.output().attrs = weights->output().attrs;
  weights = &kernel;
  return EmitConvolution(layer, "conv2d-fix", Window().ToAttrs());
}

// A reduction over the height, the width or both of a map is a pool.
std::optional<Window> PoolWindow(const xir::Op& op) {
  if (!op.type().starts_with("reduction_")) return ReadWindow(op);
  if (op.input().rank() != 4) return std::nullopt;
  Window window;
  for (const int listed : op.attr<xir::Ints>("axis")) {
    const int axis = NormalizeAxis(listed, 4);
    if (axis != 1 && axis != 2) return std::nullopt;
    (axis == 1 ? window.h : window.w).kernel = op.input().shape()[axis];
  }
  return window;
}

bool IsAverage(const xir::Op& op) {
  return op.type() == "avgpool2d" || op.type() == "reduction_mean";
}

Reason PoolObstacle(const xir::Op& op) {
  const std::optional<Window> window = PoolWindow(op);
  if (!window) return "it reduces other axes than the height and width of a map";
  const int pads =
      window->h.pad_before + window->h.pad_after + window->w.pad_before + window->w.pad_after;
  if (pads > 0 && !op.attr("count_include_pad", true))
    return "the DPU counts padding in an average";
  return std::nullopt;
}

xir::Op* LowerPool(Lowering& layer) {
  xir::Attrs attrs = PoolWindow(layer.op).value_or(Window()).ToAttrs();
  attrs.Set("type", IsAverage(layer.op) ? "AVG" : "MAX");
  return layer.Emit("pool-fix", std::move(attrs));
}

Reason NeedsEqualShapes(const xir::Op& op) {
  if (op.input(0).shape() == op.input(1).shape()) return std::nullopt;
  return "its operands have different shapes";
}

xir::Op* LowerEltwise(Lowering& layer) {
  xir::Attrs attrs = {{"type", std::string(layer.op.type() == "mul" ? "MUL" : "ADD")}};
  SetActivation(attrs, layer.op.type() == "relu" ? Activation::kRelu : layer.activation);
  return layer.Emit("eltwise-fix", std::move(attrs));
}

xir::Op* LowerConcat(Lowering& layer) {
  return layer.Emit("concat-fix",
                    {{"axis", NormalizeAxis(layer.op.attr<int>("axis"), layer.op.rank())}});
}

// Saturation is its only upper clamp, so the output's range must end at 1 or below.
xir::Op* LowerHardSigmoid(Lowering& layer) {
  const int input = PositionOf(*layer.operands[0]);
  if (input < 0 || input > dpu::kMaxShiftBias || layer.position < dpu::kHardSigmoidPosition)
    return nullptr;
  return layer.Emit(
      "hard-sigmoid-fix",
      {{"hsigmoid_in", input}, {"shift_hsigmoid", dpu::kSixthShift + input - layer.position}});
}

Reason ResizeObstacle(const xir::Op& op) {
  const xir::Shape& input = op.input().shape();
  if (op.attr<std::string>("mode") == "NEAREST" && !op.attr("align_corners", false) &&
      op.inputs("size").empty() && op.shape()[1] % input[1] == 0 && op.shape()[2] % input[2] == 0) {
    return std::nullopt;
  }
  return "it is not a nearest-neighbour enlargement by whole factors";
}

xir::Op* LowerResize(Lowering& layer) {
  const auto factor = [&](int axis) {
    return static_cast<float>(layer.op.shape()[axis]) /
           static_cast<float>(layer.op.input().shape()[axis]);
  };
  return layer.Emit("upsample-fix",
                    {{"mode", "NEAREST"}, {"scale", std::vector{factor(2), factor(1)}}});
}

const Form* FindForm(std::string_view type) {
  using enum Activation;
  static const xir::Map<Form> forms = {
      {"conv2d", {NeedsConstantWeights, LowerConvolution, {kRelu, kRelu6, kLeakyRelu}}},
      {"transposed-conv2d", {NeedsConstantWeights, LowerConvolution, {kRelu, kRelu6, kLeakyRelu}}},
      {"depthwise-conv2d", {NeedsConstantWeights, LowerConvolution, {kRelu, kRelu6}}},
      {"transposed-depthwise-conv2d", {NeedsConstantWeights, LowerConvolution, {kRelu, kRelu6}}},
      {"matmul", {MatmulObstacle, LowerMatmul, {kRelu, kRelu6, kLeakyRelu}}},
      {"maxpool2d", {PoolObstacle, LowerPool}},
      {"avgpool2d", {PoolObstacle, LowerPool}},
      {"reduction_max", {PoolObstacle, LowerPool}},
      {"reduction_mean", {PoolObstacle, LowerPool}},
      {"add", {NeedsEqualShapes, LowerEltwise, {kRelu}}},
      {"mul", {NeedsEqualShapes, LowerEltwise}},
      {"relu", {NoObstacle, LowerEltwise}},
      {"concat", {NoObstacle, LowerConcat}},
      {"hard-sigmoid", {NoObstacle, LowerHardSigmoid}},
      {"resize", {ResizeObstacle, LowerResize}},
  };
  const auto found = forms.find(type);
  return found != forms.end() ? &found->second : nullptr;
}

std::optional<Activation> AsActivation(const xir::Op& op) {
  if (op.type() == "relu") return Activation::kRelu;
  if (op.type() == "relu6") return Activation::kRelu6;
  if (op.type() == "leaky-relu" && op.attr<float>("alpha") == dpu::kLeakySlope)
    return Activation::kLeakyRelu;
  return std::nullopt;
}

bool AppliesGain(const xir::Op& op, float gain) {
  if (op.type() != "mul" || op.input(1).type() != "const" || op.input(1).output().elements() != 1)
    return false;
  return std::abs(ConstantNumbers(op.input(1))[0] - gain) < 1e-6;
}

bool IsReshape(const xir::Op& op) {
  return FindOpDef(op.type()) != nullptr && FindOpDef(op.type())->is_view();
}

class IntegerLowering {
 public:
  explicit IntegerLowering(xir::Graph& graph) : graph_(graph) {}

  void Run() {
    for (xir::Op* op : graph_.ops()) {
      if (op->type() == "fix" && op->input().type() != "const") LowerFix(*op);
    }
    RemoveDeadOps(graph_);
    // The names are free now, and layers keep those of the quantized model.
    for (const auto& [name, wanted] : names_) {
      xir::Op* op = graph_.Find(name);
      if (op == nullptr) continue;
      NameOp(graph_, *op, wanted.op);
      if (!wanted.tensor.empty() && graph_.Find(wanted.tensor) == nullptr)
        op->output().name = wanted.tensor;
    }
  }

 private:
  struct Names {
    std::string op;
    std::string tensor = {};
  };

  void LowerFix(xir::Op& fix) {
    const int position = PositionOf(fix);
    Builder builder(graph_, fix);
    xir::Op* fixed = Produce(fix.input(), position, fix);
    if (fixed == nullptr)
      fixed = &builder.AddFixed("float2fix", {&fix.input()}, fix.attrs(), position);
    names_.try_emplace(fixed->name(), Names{fix.name()}).first->second.tensor = fix.name();
    xir::Graph::ReplaceUses(fix, builder.Add("fix2float", {fixed}, FixAttrs(position)));
  }

  // An int8 op, placed before `place`, that computes `tail` at `position`; or null.
  xir::Op* Produce(xir::Op& tail, int position, const xir::Op& place) {
    if (tail.only_user() == nullptr) return nullptr;
    xir::Op* result = nullptr;
    if (IsReshape(tail)) result = Produce(tail.input(), position, place);
    // The head is the tail itself, or the op before its activation or gain.
    for (xir::Op* head : {tail.inputs().empty() ? nullptr : &tail.input(), &tail}) {
      if (result != nullptr || head == nullptr || WhyFloatOnly(*head)) continue;
      const FusedLayer layer = FuseFrom(*head);
      if (layer.tail == &tail) result = LowerLayer(layer, position, place);
    }
    return result != nullptr ? &Builder(graph_, place).Reshape(*result, tail.shape()) : nullptr;
  }

  xir::Op* LowerLayer(const FusedLayer& layer, int position, const xir::Op& place) {
    const xir::Op& head = *layer.head;
    Lowering lowering = {Builder(graph_, place), head, {}, layer.activation, position};
    lowering.builder.set_origin(OriginOf(head));
    for (xir::Op* operand : Operands(head)) {
      xir::Op* fixed = AsFixed(*operand, lowering.builder);
      // AMD's quantizer gives a concat's inputs no position of their own.
      if (fixed == nullptr && head.type() == "concat") fixed = Produce(*operand, position, place);
      if (fixed == nullptr) return nullptr;
      lowering.operands.push_back(fixed);
    }
    xir::Op* result = FindForm(head.type())->lower(lowering);
    if (result != nullptr) names_[result->name()] = {head.name()};
    return result;
  }

  // The int8 twin of a float tensor whose values lie on a grid; or null.
  xir::Op* AsFixed(xir::Op& op, Builder& builder) {
    if (op.type() == "fix2float") return &op.input();
    if (op.type() == "fix") {  // Of a constant: the others are gone by now.
      xir::Op& rounded = builder.AddFixed("float2fix", {&op.input()}, op.attrs(), PositionOf(op));
      xir::Op& constant = builder.Constant(op.shape(), xir::kFixed8, Evaluate(rounded));
      constant.output().attrs = rounded.output().attrs;
      names_[constant.name()] = {op.input().name()};
      return &constant;
    }
    if (!IsReshape(op) && op.type() != "transpose") return nullptr;
    xir::Op* source = AsFixed(op.input(), builder);
    if (source == nullptr) return nullptr;
    if (IsReshape(op)) return &builder.Reshape(*source, op.shape());
    return &builder.AddFixed("float2fix", {&op}, FixAttrs(PositionOf(*source)),
                             PositionOf(*source));
  }

  xir::Graph& graph_;
  std::map<std::string, Names> names_;  // By the present name.
};

}  // namespace

bool HasIntegerForm(std::string_view type) { return FindForm(type) != nullptr; }

std::optional<std::string> WhyFloatOnly(const xir::Op& op) {
  const Form* form = FindForm(op.type());
  if (form == nullptr) return "the DPU has no such operator";
  if (op.data_type() != xir::kFloat32) return "it works on integers, which must stay exact";
  return form->obstacle(op);
}

bool HasWeights(const xir::Op& op) { return op.type() == "matmul" || IsConvolution(op); }

float GainOf(const xir::Op& op) {
  if (op.type() == "hard-sigmoid")
    return std::ldexp(6.0F * dpu::kSixthNumerator, -dpu::kSixthShift);
  const std::optional<Window> window = IsAverage(op) ? PoolWindow(op) : std::nullopt;
  if (!window) return 1;
  return static_cast<float>(dpu::PoolReciprocal(window->h.kernel, window->w.kernel).value() *
                            window->taps());
}

FusedLayer FuseFrom(xir::Op& head) {
  xir::Op* next = head.only_user();
  if (next == nullptr) return {&head, &head};
  if ((IsAverage(head) || head.type() == "hard-sigmoid") && AppliesGain(*next, GainOf(head)))
    return {&head, next};
  const std::optional<Activation> activation = AsActivation(*next);
  if (activation && std::ranges::count(FindForm(head.type())->activations, *activation) > 0)
    return {&head, next, *activation};
  return {&head, &head};
}

void LowerToIntegers(xir::Graph& graph) {
  AdoptSignature(graph);
  IntegerLowering(graph).Run();
}

}  // namespace dpuforge
