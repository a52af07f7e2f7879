// Lowers convolutions, each in every way that may prove the fastest.
#include <algorithm>
#include <numeric>

#include "compiler/lower/folded.h"
#include "compiler/lower/parcels.h"
#include "compiler/lower/rewrites.h"
#include "compiler/lower/windows.h"
#include "op_registry/int8/fixed_point.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

constexpr int kMaxGroupWords = 4;  // Of the groups that share a layer.

void Append(Ways& ways, Ways more) { std::ranges::move(more, std::back_inserter(ways)); }

// Each pixel's channels are read as a map that one kernel covers.
void AddDenseAsMap(Lowering& lowering, const Layer& whole, const xir::Shape& folded) {
  const View& from = whole.inputs[0];
  for (int row = 0; row < from.height; ++row) {
    for (int column = 0; column < from.width; ++column) {
      Layer& layer = lowering.layers.emplace_back(whole);
      layer.rows.phases[0].kernel = folded[0];
      layer.columns.phases[0].kernel = folded[1];
      layer.inputs = {{from.buffer, from.At(row, column, 0), folded[0], folded[1], folded[2],
                       int64_t{folded[1]} * folded[2], folded[2]}};
      layer.output = whole.output.Rows(row, 1).Columns(column, 1);
      layer.weights.width = folded[0] * folded[1];
      layer.weights.pixel_step = layer.weights.channels = folded[2];
    }
  }
}

Ways FoldedWays(Lowering& lowering, const Convolution& conv) {
  Ways ways;
  for (const Fold& fold : PromisingFolds(conv.whole, conv.window, lowering.target)) {
    ways.emplace_back(
        [=, &lowering] { AddFolded(lowering, conv.whole, conv.kernels, conv.window, fold); });
  }
  return ways;
}

void AddWhole(Lowering& lowering, const Layer& whole, const Window& window, bool parcels) {
  if (parcels || !IsPointwise(window)) return AddWindowed(lowering, whole, window, parcels);
  // All the images at once.
  for (const std::vector<View>& part : lowering.InSeveralRows({whole.inputs[0], whole.output})) {
    Layer& layer = lowering.layers.emplace_back(whole);
    layer.inputs = {part[0]};
    layer.output = part[1];
  }
}

// With the weights that `Layer::group_channels` asks for.
void AddPlain(Lowering& lowering, const Convolution& conv, bool parcels) {
  Layer whole = conv.whole;
  whole.weights = conv.kernels.Store(
      lowering.storage, whole.group_channels > 0 ? whole.group_channels : conv.kernels.inputs());
  AddWhole(lowering, whole, conv.window, parcels);
}

bool MayGainFromParcels(const Convolution& conv, const dpu::Target& target) {
  return !IsPointwise(conv.window) &&
         SuitsParcels(conv.window, conv.whole.output.height / conv.window.h.output, target);
}

// Every output is computed from all the channels.
Ways DenseWays(Lowering& lowering, const Convolution& conv) {
  Ways ways;
  if (!NeedsFold(conv.window)) {
    ways.emplace_back([=, &lowering] { AddPlain(lowering, conv, false); });
    if (MayGainFromParcels(conv, lowering.target))
      ways.emplace_back([=, &lowering] { AddPlain(lowering, conv, true); });
  }
  Append(ways, FoldedWays(lowering, conv));
  return ways;
}

// Groups that leave most lanes idle are joined, with zero weights between them.
int GroupsPerLayer(const Convolution& conv, const dpu::Target& target) {
  const int taps = conv.window.taps();
  if (NeedsFold(conv.window)) return 1;
  const int groups = conv.kernels.groups;
  int best = 1;
  int64_t least = INT64_MAX;
  for (int count = 1; count <= std::min(groups, kMaxGroupWords * target.lanes); ++count) {
    const int64_t in = target.Words(count * conv.kernels.inputs() / groups);
    const int64_t out = target.Words(count * conv.kernels.outputs() / groups);
    if (count > 1 && !KernelFits(taps, in * target.lanes, target)) break;
    // For a column of a band: its steps of CONV, and its words to load and to save.
    const int64_t cycles =
        CeilDiv(groups, count) * (in * out * taps + (in + out) * target.group_banks);
    if (cycles >= least) continue;
    least = cycles;
    best = count;
  }
  return best;
}

// The channels that whole groups fill whole words with, if one layer can take all such sets; or 0.
int GroupChannels(const Convolution& conv, const dpu::Target& target) {
  const int channels = conv.kernels.inputs();
  const int joined = std::lcm(conv.kernels.stored.channels, target.lanes);
  const bool fits = channels == conv.kernels.outputs() && channels > joined &&
                    (joined == target.lanes || channels % joined == 0) && !NeedsFold(conv.window) &&
                    KernelFits(conv.window.taps(), joined, target);
  return fits ? joined : 0;
}

Ways GroupedWays(Lowering& lowering, Convolution conv) {
  const Kernels& all = conv.kernels;
  const int step = GroupsPerLayer(conv, lowering.target);
  const int inputs = all.inputs() / all.groups;
  const int outputs = all.outputs() / all.groups;
  std::vector<Ways> parts;
  for (int group = 0; group < all.groups; group += step) {
    const int count = std::min(step, all.groups - group);
    Convolution part = conv;
    part.whole.inputs = {conv.whole.inputs[0].Channels(group * inputs, count * inputs)};
    part.whole.output = conv.whole.output.Channels(group * outputs, count * outputs);
    part.whole.biases = conv.whole.biases.Channels(group * outputs, count * outputs);
    part.kernels = {all.stored.Rows(group * outputs, count * outputs), count};
    parts.push_back(DenseWays(lowering, part));
  }
  Ways ways = Together(std::move(parts));
  conv.whole.group_channels = GroupChannels(conv, lowering.target);
  if (conv.whole.group_channels > 0)
    ways.emplace_back([=, &lowering] { AddPlain(lowering, conv, false); });
  return ways;
}

// With a channel multiplier, each input channel is first repeated.
void AddDepthwise(Lowering& lowering, const Convolution& conv, bool parcels) {
  const Kernels& kernels = conv.kernels;
  Layer whole = conv.whole;
  whole.weights = kernels.stored;
  if (kernels.outputs() > kernels.inputs()) {
    std::vector<int> sources(kernels.outputs());
    for (int o = 0; o < kernels.outputs(); ++o) sources[o] = kernels.InputsOf(o).begin;
    std::vector<int8_t> weights;
    for (int tap = 0; tap < kernels.stored.width; ++tap) {
      for (int o = 0; o < kernels.outputs(); ++o)
        weights.push_back(kernels.At(lowering.storage, o, tap, sources[o]));
    }
    const View from = whole.inputs[0];
    whole.inputs = {lowering.Temporary(from.height, from.width, kernels.outputs())};
    whole.weights = lowering.storage.AddConstant(weights, 1, kernels.stored.width);
    lowering.Select(from, whole.inputs[0], sources);
  }
  AddWhole(lowering, whole, conv.window, parcels);
}

// CONV makes twice the ALU's rows, and can fold. With few channels, its zero weights cost nothing.
Ways DepthwiseWays(Lowering& lowering, Convolution conv) {
  const dpu::Target& target = lowering.target;
  conv = StorePadding(lowering, std::move(conv));
  Ways ways = {[=, &lowering] { AddDepthwise(lowering, conv, false); }};
  if (MayGainFromParcels(conv, target))
    ways.emplace_back([=, &lowering] { AddDepthwise(lowering, conv, true); });
  // The phases of a transposed window have fewer taps than the ALU takes the time for.
  const int most_words = conv.window.transposed ? 2 : 1;
  if (target.Words(conv.kernels.inputs()) > most_words || NeedsFold(conv.window) ||
      !ConvCanApply(conv.whole.stage.activation, target)) {
    return ways;
  }
  conv.whole.unit = Unit::kConv;
  Append(ways, DenseWays(lowering, conv));
  return ways;
}

void AddPhasesAsGroups(Lowering& lowering, const Convolution& dilated, int phases, bool parcels) {
  Convolution conv = PhasesAsGroups(lowering.storage, dilated, phases);
  if (!parcels) conv.whole.group_channels = GroupChannels(conv, lowering.target);
  AddPlain(lowering, conv, parcels);
}

// The phases of a dilated window skip pixels, which is slow if those are small.
Ways NeighbouringPhasesWays(Lowering& lowering, const Convolution& conv) {
  constexpr int kMostWords = 8;
  constexpr int kMostTaps = dpu::kBankWords / kMostWords;
  const WindowAxis& axis = conv.window.w;
  const dpu::Target& target = lowering.target;
  const View& from = conv.whole.inputs[0];
  if (conv.kernels.groups > 1 || conv.window.transposed || axis.stride > 1 ||
      NeedsFold(conv.window) || from.channels > target.lanes || !from.has_dense_rows() ||
      !conv.whole.output.has_dense_rows() || conv.window.taps() > kMostTaps) {
    return {};
  }
  const int common =
      std::gcd(std::gcd(axis.dilation, axis.pad_before), std::gcd(axis.input, axis.output));
  Ways ways;
  for (int phases = 2; phases <= common && target.Words(phases * from.channels) <= kMostWords;
       ++phases) {
    if (common % phases != 0) continue;
    for (const bool parcels : {false, true})
      ways.emplace_back([=, &lowering] { AddPhasesAsGroups(lowering, conv, phases, parcels); });
  }
  return ways;
}

Ways WaysOf(Lowering& lowering, const Convolution& conv) {
  if (!IsDilatedRow(conv.window)) {
    if (conv.kernels.depthwise) return DepthwiseWays(lowering, conv);
    Ways ways = GroupedWays(lowering, conv);
    Append(ways, NeighbouringPhasesWays(lowering, conv));
    return ways;
  }
  std::vector<Ways> parts = {{[] {}}};
  for (const Convolution& map : DilatedRowAsMaps(lowering, conv))
    parts.push_back(WaysOf(lowering, map));
  return Together(std::move(parts));
}

void LowerConvolution(Lowering& lowering) {
  const ConvShape conv = ReadConvShape(lowering.op);
  const ConvArithmetic arithmetic = ConvArithmeticOf(lowering.op);
  const Storage::Parameters& parameters = lowering.storage.ParametersOf(lowering.op);
  const View to = lowering.output();
  const Layer whole = {.unit = conv.depthwise ? Unit::kAlu : Unit::kConv,
                       .inputs = {lowering.input()},
                       .output = arithmetic.gate ? lowering.TemporaryLike(to) : to,
                       .weights = parameters.weights,
                       .biases = parameters.biases,
                       .stage = arithmetic.stage};
  if (const auto map = conv.depthwise ? std::nullopt : FoldedInput(conv, lowering.target)) {
    AddDenseAsMap(lowering, whole, *map);
  } else {
    const Kernels kernels = {parameters.weights, conv.groups, conv.depthwise};
    const Convolution used = WithoutIdleTaps(lowering, {whole, kernels, conv.window});
    lowering.Choose(WaysOf(lowering, ColumnAsRow(used, lowering.target).value_or(used)));
  }
  if (!arithmetic.gate) return;
  const HardGate& gate = *arithmetic.gate;
  const View sigmoid = gate.swish_shift ? lowering.TemporaryLike(to) : to;
  lowering.HardSigmoid(whole.output, sigmoid, gate.input_position, gate.sigmoid_shift);
  if (!gate.swish_shift) return;
  lowering.layers.push_back({.inputs = {whole.output, sigmoid},
                             .output = to,
                             .multiply = true,
                             .write_shift = *gate.swish_shift});
}

}  // namespace

Rows ConvolutionRows() {
  return {{"conv2d-fix", LowerConvolution},
          {"depthwise-conv2d-fix", LowerConvolution},
          {"transposed-conv2d-fix", LowerConvolution},
          {"transposed-depthwise-conv2d-fix", LowerConvolution}};
}

}  // namespace dpuforge::compiler
