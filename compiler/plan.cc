#include "compiler/plan.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "base/math.h"
#include "dpu/timing.h"

namespace dpuforge::compiler {
namespace {

using dpu::kBankWords;
using Unit = Layer::Unit;

constexpr int kMaxStripColumns = 512;  // The longest row that AMD's compiler is seen to compute.

int MaxLaps(const Layer& layer) {
  return layer.unit == Unit::kConv ? dpu::kSafeConvLaps : dpu::kMaxLaps;
}
int MaxStride(const Layer& layer) {
  return layer.unit == Unit::kConv ? dpu::kMaxConvStride : dpu::kMaxAluKernel;
}

// The sizes up to `limit` that cut `extent` into nearly equal parts, thinning out as they shrink.
std::vector<int> EvenSizes(int extent, int limit) {
  std::vector<int> sizes;
  for (int parts = CeilDiv(extent, limit); sizes.empty() || sizes.back() > 1;
       parts += std::max(1, parts / 4)) {
    if (sizes.empty() || CeilDiv(extent, parts) < sizes.back())
      sizes.push_back(CeilDiv(extent, parts));
  }
  return sizes;
}

// The ways of laying bands out in the banks, with the other members at their least.
std::vector<Plan> BandChoices(const Layer& layer, const dpu::Target& target) {
  std::vector<Plan> choices = {NaivePlan(layer, target)};
  if (layer.rows.output == 1 || layer.rows.stride > MaxStride(layer)) return choices;
  // A power of two divides the group, so an ELEW's rows never go round it.
  const int most = layer.unit == Unit::kConv
                       ? target.group_banks
                       : static_cast<int>(std::bit_floor<unsigned>(target.alu_rows));
  for (int rows = most; rows >= 1; rows /= 2) {
    for (const bool share : {true, false})
      choices.push_back(
          {.band_rows = rows, .rows_per_bank = layer.rows.stride, .share_rows = share});
  }
  return choices;
}

// Nothing if the plan does not fit the banks.
std::optional<double> EstimateCycles(const Layer& layer, const Plan& plan,
                                     const dpu::Target& target) {
  const bool conv = layer.unit == Unit::kConv;
  const WindowAxis& rows = layer.rows;
  const WindowAxis& columns = layer.columns;
  const int bands = CeilDiv(rows.output, plan.band_rows);
  const int strips = CeilDiv(columns.output, plan.strip_columns);
  const int chunks = CeilDiv(target.Words(layer.output.channels), plan.chunk_words);
  const int chunk_channels = std::min(plan.chunk_words * target.lanes, layer.output.channels);
  const int input_channels = conv ? layer.inputs[0].channels : chunk_channels;
  const int input_words = target.Words(input_channels);
  const int input_columns =
      std::min(columns.input, (plan.strip_columns - 1) * columns.stride + columns.kernel);

  const int window_rows = (std::min(plan.band_rows, rows.output) - 1) * rows.stride + rows.kernel;
  const int all_rows = (rows.output - 1) * rows.stride + rows.kernel;
  const int worst_start = plan.share_rows && bands > 1 ? target.group_banks - plan.band_rows : 0;
  const int laps =
      CeilDiv(worst_start + CeilDiv(window_rows, plan.rows_per_bank), target.group_banks);
  const int64_t lap_words =
      int64_t{plan.rows_per_bank} * input_columns * input_words * std::ssize(layer.inputs);
  const int64_t live_input =
      lap_words *
      (plan.keep_input ? CeilDiv(all_rows, plan.rows_per_bank * target.group_banks) : laps);
  const int live_output = plan.strip_columns * plan.chunk_words;
  const int64_t live_weights =
      layer.has_weights() ? int64_t{plan.chunk_words} * layer.taps() * (conv ? input_words : 1) : 0;
  if (laps > MaxLaps(layer) ||
      std::max<int64_t>({live_input, live_output, live_weights}) > kBankWords ||
      (plan.keep_input && (strips > 1 || (!plan.share_rows && bands > 1)))) {
    return std::nullopt;
  }

  const double tiles = 1.0 * bands * strips * chunks;
  const double input_passes = conv && (plan.keep_input || plan.chunks_innermost) ? 1 : chunks;
  double loads = 0;
  for (const View& input : layer.inputs) {
    loads += input_passes * strips * (plan.share_rows ? all_rows : bands * window_rows) *
             dpu::TransferCycles(input_columns, input_channels, input.pixel_step <= input_channels,
                                 target);
  }
  if (layer.has_weights()) {
    const double transfers =
        (plan.chunks_innermost && chunks > 1 ? tiles : chunks) * (conv ? chunk_channels : 1);
    loads += transfers * dpu::TransferCycles(layer.taps(), input_channels, true, target);
  }
  const double taps = layer.unit == Unit::kAlu
                          ? std::max<double>(layer.taps(), dpu::kMinAluTaps)
                          : layer.taps() * static_cast<double>(layer.inputs.size());
  const double compute = tiles * (conv ? plan.chunk_words : 1) *
                         dpu::ComputeCycles(plan.strip_columns, input_words, taps);
  const double saves = 1.0 * rows.output * strips * chunks *
                       dpu::TransferCycles(plan.strip_columns, chunk_channels,
                                           layer.output.pixel_step <= chunk_channels, target);

  // An engine runs beside the others only if its ring has room for the next tile too.
  const bool loads_overlap =
      (plan.keep_input || live_input + lap_words * (plan.share_rows ? 1 : laps) <= kBankWords) &&
      (chunks == 1 || 2 * live_weights <= kBankWords);
  const bool saves_overlap = 2 * live_output <= kBankWords;
  const double busiest =
      std::max({compute + (loads_overlap ? 0 : loads) + (saves_overlap ? 0 : saves), loads, saves});
  return busiest + (loads + saves) / tiles +
         (loads + saves) / 16;  // The first and last tile; and a nudge towards less traffic.
}

}  // namespace

Plan NaivePlan(const Layer& layer, const dpu::Target& target) {
  return {.rows_per_bank = dpu::DensestRowPacking(layer.rows.kernel, MaxLaps(layer), target)};
}

Plan ChoosePlan(const Layer& layer, const dpu::Target& target) {
  const std::vector<int> strips = EvenSizes(
      layer.columns.output, layer.columns.stride > MaxStride(layer) ? 1 : kMaxStripColumns);
  const std::vector<int> chunks =
      EvenSizes(target.Words(layer.output.channels), dpu::kMaxPixelWords);
  Plan best = NaivePlan(layer, target);
  std::optional<double> least;
  const auto consider = [&](const Plan& plan) {
    const std::optional<double> cycles = EstimateCycles(layer, plan, target);
    if (!cycles || (least && *least <= *cycles)) return;
    least = cycles;
    best = plan;
  };
  for (Plan plan : BandChoices(layer, target)) {
    for (const int strip : strips) {
      for (const int chunk : chunks) {
        plan.strip_columns = strip;
        plan.chunk_words = chunk;
        consider(plan);
        if (layer.unit != Unit::kConv) continue;
        for (const auto reuse : {&Plan::keep_input, &Plan::chunks_innermost}) {
          Plan reusing = plan;
          reusing.*reuse = true;
          consider(reusing);
        }
      }
    }
  }
  return best;
}

}  // namespace dpuforge::compiler
