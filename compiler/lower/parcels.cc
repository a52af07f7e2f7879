#include "compiler/lower/parcels.h"

#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "dpu/forms.h"
#include "dpu/timing.h"

namespace dpuforge::compiler {
namespace {

using dpu::kBankWords;
using Unit = Layer::Unit;

constexpr int kUsualChunkWords = 8;  // An ALU can take some channels at a time.
constexpr double kTightPenalty = 1.3;

// Such a window does not stay within its laps for a whole band.
bool IsTall(int kernel, const dpu::Target& target) {
  return kernel > (dpu::kMaxLaps - 1) * target.group_banks;
}

// What a parcel has of a piece, along one axis.
struct Cut {
  Range inputs;
  Range outputs;
  int pad;
  int overhang;  // The padding after the inputs.

  // Parcels can share a band if these are equal. Only the largest may be padded at its end.
  [[nodiscard]] auto kind() const {
    return std::tuple(pad, overhang, overhang > 0 ? outputs.size() : 0);
  }
};

struct CutRule {
  int most;  // Outputs.
  // The outputs that see padding are cut off. That pays if they would leave their bands half empty.
  bool thin_edges;
};

std::vector<Cut> CutAxis(const Axis& axis, int inputs, int outputs, CutRule rule) {
  const auto [kernel, pad] = axis.phase(0);
  Range inner = {0, outputs};
  if (rule.thin_edges && outputs > rule.most) {
    inner.begin = std::clamp(CeilDiv(pad, axis.stride), 0, outputs);
    inner.end = std::clamp(FloorDiv(inputs + pad - kernel, axis.stride) + 1, inner.begin, outputs);
  }
  std::vector<Cut> cuts;
  for (const Range zone : {Range{0, inner.begin}, inner, Range{inner.end, outputs}}) {
    const int64_t count = CeilDiv(zone.size(), rule.most);
    for (int64_t i = 0; i < count; ++i) {
      const Range own = {zone.begin + static_cast<int>(zone.size() * i / count),
                         zone.begin + static_cast<int>(zone.size() * (i + 1) / count)};
      const Range window = axis.Window(own, 0);
      const Range real = axis.Inputs(own, inputs);
      cuts.push_back({real, own, real.begin - window.begin, window.end - real.end});
    }
  }
  return cuts;
}

std::optional<Parcels> Pack(std::span<const Layer> pieces, CutRule down, CutRule across,
                            const dpu::Target& target) {
  using Kind = decltype(Cut().kind());
  std::map<std::pair<Kind, Kind>, std::vector<Parcel>> kinds;
  const bool conv = pieces[0].unit == Unit::kConv;
  for (const Layer& piece : pieces) {
    const View& from = piece.inputs[0];
    const View& to = piece.output;
    const std::vector<Cut> columns = CutAxis(piece.columns, from.width, to.width, across);
    for (const Cut& y : CutAxis(piece.rows, from.height, to.height, down)) {
      for (const Cut& x : columns) {
        if (conv && x.outputs.size() == 1 && x.pad > 0 && x.overhang > 0) return std::nullopt;
        kinds[{y.kind(), x.kind()}].push_back(
            {from.Rows(y.inputs.begin, y.inputs.size()).Columns(x.inputs.begin, x.inputs.size()),
             to.Rows(y.outputs.begin, y.outputs.size())
                 .Columns(x.outputs.begin, x.outputs.size())});
      }
    }
  }
  Parcels packed;
  for (auto& [kind, parcels] : kinds) {
    std::ranges::stable_sort(parcels, std::greater<>(), [](const Parcel& parcel) {
      return std::pair(parcel.to.height, parcel.to.width);
    });
    for (int index = 0; const Parcel& parcel : parcels) {
      if (index++ % target.group_banks == 0) packed.bands.emplace_back();
      ParcelBand& band = packed.bands.back();
      band.rows = {std::max(band.rows.inputs, parcel.from.height),
                   std::max(band.rows.outputs, parcel.to.height), std::get<0>(kind.first)};
      band.columns = {std::max(band.columns.inputs, parcel.from.width),
                      std::max(band.columns.outputs, parcel.to.width), std::get<0>(kind.second)};
      band.parcels.push_back(parcel);
      packed.input_pixels = std::max(packed.input_pixels, band.rows.inputs * band.columns.inputs);
      packed.output_pixels =
          std::max(packed.output_pixels, band.rows.outputs * band.columns.outputs);
    }
  }
  return packed;
}

// Rough cycles, by which the ways of cutting are compared.
double CyclesOf(const Layer& layer, const dpu::Target& target) {
  const Parcels& parcels = *layer.parcels;
  const bool conv = layer.unit == Unit::kConv;
  const int depth = target.Words(layer.inputs[0].channels);
  const int words = target.Words(layer.output.channels);
  const ParcelWork work = WorkOf(layer, layer.inputs[0].channels, layer.output.channels, target);
  const int block_words = std::max(parcels.output_pixels * 2, layer.weights.width * depth);
  const int passes = conv ? CeilDiv(words, std::max(kBankWords / block_words, 1)) : 1;
  const double rounds = 1.0 * passes * static_cast<double>(parcels.bands.size());
  const double loads = passes * work.load_cycles;
  const bool tight = conv && 2 * parcels.input_pixels * depth > kBankWords;
  return (tight ? kTightPenalty : 1) * std::max({loads, work.compute_cycles, work.save_cycles}) +
         (loads + work.save_cycles) / (rounds + 1);
}

// Fewer and fewer outputs in a parcel, in numbers of parcels that fill their bands.
std::vector<CutRule> RulesFor(int outputs, int most, const dpu::Target& target) {
  std::vector<CutRule> rules;
  const int banks = target.group_banks;
  for (int count = 1, last = 0; last != 1;
       count = count < banks ? count + 1 : RoundUp(count + CeilDiv(count, 4), banks)) {
    const int size = CeilDiv(outputs, count);
    if (std::exchange(last, size) == size || size > most) continue;
    rules.push_back({size, false});
    if (count > 2) rules.push_back({size, true});
  }
  return rules;
}

// A pixel takes `depth` words, and a parcel at most `room`.
std::optional<Layer> Join(std::span<const Layer> pieces, int depth, int room,
                          const dpu::Target& target) {
  constexpr int kSmallShare = 6;   // Of a bank. Still smaller parcels gain only if they are few.
  constexpr int kMostHeights = 6;  // That are tried for one width.
  Layer layer = pieces[0];
  int height = 0;
  int width = 0;
  for (const Layer& piece : pieces) {
    height = std::max(height, piece.output.height);
    width = std::max(width, piece.output.width);
  }
  const auto inputs = [&](const Axis& axis, int outputs, int View::* extent) {
    int most = 0;
    for (const Layer& piece : pieces) most = std::max(most, piece.inputs[0].*extent);
    return std::min(axis.Window({0, outputs}, 0).size(), most);
  };
  std::optional<Layer> best;
  double least = INFINITY;
  for (const CutRule& across : RulesFor(width, kMaxLength, target)) {
    const int row_words = inputs(layer.columns, across.most, &View::width) * depth;
    if (row_words > kMaxJump && layer.rows.phase(0).kernel > 1) continue;
    int tried = 0;
    for (const CutRule& down : RulesFor(height, height, target)) {
      const int parcel_words = inputs(layer.rows, down.most, &View::height) * row_words;
      if (parcel_words > room || 2 * down.most * across.most > kBankWords) continue;
      const int64_t count =
          std::ssize(pieces) * CeilDiv(height, down.most) * CeilDiv(width, across.most);
      const bool small = kSmallShare * parcel_words < kBankWords;
      if (++tried > kMostHeights || (best && small && count > 8 * target.group_banks)) break;
      std::optional<Parcels> parcels = Pack(pieces, down, across, target);
      if (!parcels) continue;
      layer.parcels = std::make_shared<const Parcels>(std::move(*parcels));
      const double cycles = CyclesOf(layer, target);
      if (cycles >= least) continue;
      least = cycles;
      best = layer;
    }
  }
  return best;
}

std::optional<Layer> Join(std::span<const Layer> pieces, const dpu::Target& target) {
  const Layer& layer = pieces[0];
  const int words = target.Words(layer.inputs[0].channels);
  if (layer.unit == Unit::kConv) return Join(pieces, words, kBankWords, target);
  // A large window needs all the room, and works on it so long that its load need not be hidden.
  if (IsTall(layer.rows.phase(0).kernel, target)) return Join(pieces, 1, kBankWords, target);
  return Join(pieces, std::min(words, kUsualChunkWords), kBankWords / 2, target);
}

// Rows of the kernel are skipped, and so a pool's window would change.
bool CanJoin(const Layer& layer, const dpu::Target& target) {
  const int height = layer.rows.phase(0).kernel;
  if (layer.unit == Unit::kElew || layer.rows.spread > 1 || layer.columns.spread > 1 ||
      layer.group_channels > 0) {
    return false;
  }
  if (layer.unit == Unit::kAlu) {
    return layer.columns.stride <= dpu::kMaxAluKernel &&
           (layer.has_weights() ? MayEmit(target, dpu::Form::kDepthwiseOdd) : height == 1);
  }
  return height <= dpu::kMaxConvStride && MayEmit(target, dpu::Form::kConvLongStride) &&
         layer.columns.stride <= std::min(layer.columns.phase(0).kernel, dpu::kMaxConvStride);
}

// The span of DDR that holds both.
View Covering(const View& a, const View& b) {
  const int64_t first = std::min(a.offset, b.offset);
  const int pixels = static_cast<int>(std::max(a.end(), b.end()) - first) - a.channels + 1;
  return {a.buffer, first, 1, pixels, a.channels, pixels, 1};
}

}  // namespace

ParcelWork WorkOf(const Layer& layer, int inputs, int outputs, const dpu::Target& target) {
  const auto cycles = [&](const View& view, int channels) {
    return view.height * dpu::TransferCycles(view.width, channels,
                                             view.pixel_step <= channels || view.width == 1,
                                             target);
  };
  ParcelWork work;
  const int words = target.Words(outputs);
  for (const ParcelBand& band : layer.parcels->bands) {
    for (int index = 0; const auto& [from, to] : band.parcels) {
      work.load_cycles += cycles(from, inputs);
      if (index++ % 2 == 0) work.save_cycles += cycles(to, outputs);
      work.loaded_bytes += 1.0 * from.height * from.width * inputs;
      work.saved_bytes += 1.0 * to.height * to.width * outputs;
    }
    const int length = band.columns.outputs;
    for (int row = 0; row < band.rows.outputs; ++row) {
      const double taps = band.RealTaps(layer.rows, row).size() * layer.columns.phase(0).kernel;
      work.compute_cycles +=
          layer.unit == Unit::kConv
              ? words * dpu::ComputeCycles(length, target.Words(inputs), taps)
              : CeilDiv(static_cast<int>(band.parcels.size()), target.alu_rows) *
                    dpu::ComputeCycles(length, words, std::max(taps, dpu::kMinAluTaps));
    }
  }
  return work;
}

bool SuitsParcels(const Window& window, int images, const dpu::Target& target) {
  const int rows = window.transposed ? window.h.input : window.h.output;
  const bool idle = 3 * rows <= 2 * RoundUp(rows, target.group_banks);
  return window.h.dilation > 1 || (IsTall(window.h.kernel, target) && window.h.output > 1) ||
         window.w.dilation > 1 ||
         (idle && (images > 1 || window.w.output >= 2 * target.group_banks));
}

std::vector<Layer> InParcels(std::span<const Layer> pieces, const dpu::Target& target) {
  const auto kind = [](const Layer& layer) {
    return std::tuple(layer.unit, layer.weights.offset, layer.biases.offset, layer.output.channels,
                      layer.inputs[0].buffer, layer.rows.stride, layer.rows.phase(0).kernel,
                      layer.columns.stride, layer.columns.phase(0).kernel);
  };
  std::vector<Layer> layers;
  std::map<decltype(kind(pieces[0])), std::vector<Layer>> kinds;
  for (const Layer& piece : pieces)
    (CanJoin(piece, target) ? kinds[kind(piece)] : layers).push_back(piece);
  for (const auto& [key, alike] : kinds) {
    std::optional<Layer> joined = Join(alike, target);
    if (!joined) {
      layers.insert(layers.end(), alike.begin(), alike.end());
      continue;
    }
    for (const Layer& piece : alike) {
      joined->inputs[0] = Covering(joined->inputs[0], piece.inputs[0]);
      joined->output = Covering(joined->output, piece.output);
    }
    joined->alone = true;
    layers.push_back(std::move(*joined));
  }
  return layers;
}

}  // namespace dpuforge::compiler
