#include "compiler/schedule/tiling.h"

#include <algorithm>

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;

bool MakesLonePixel(const Segment& segment, const Stage& stage, Range columns) {
  if (columns.size() >= 2 * stage.columns.spread ||
      (stage.engine() != dpu::Engine::kConv && !stage.shared))
    return false;
  for (int phase = 0; phase < stage.columns.spread; ++phase) {
    const Range q = stage.columns.OfPhase(columns, phase);
    if (q.size() == 1 &&
        stage.columns.Overhangs(q.begin, phase, segment.stores[stage.inputs[0].store].width))
      return true;
  }
  return false;
}

}  // namespace

Range OwnColumns(int width, int strip, int strips) {
  return {static_cast<int>(int64_t{width} * strip / strips),
          static_cast<int>(int64_t{width} * (strip + 1) / strips)};
}

void FindColumns(const Segment& segment, int strip, int strips, Columns& columns) {
  columns.stages.assign(segment.stages.size(), {});
  columns.stores.assign(segment.stores.size(), {});
  for (size_t index = segment.stages.size(); index-- > 0;) {
    const Stage& stage = segment.stages[index];
    Range& computed = columns.stages[index];
    if (stage.saves) computed.Cover(OwnColumns(stage.width, strip, strips));
    columns.stores[stage.output.store].Cover(computed);
    for (const Operand& input : stage.inputs) {
      const int width = segment.stores[input.store].width;
      const Range read =
          stage.parcels != nullptr ? Range{0, width} : stage.columns.Inputs(computed, width);
      for (const int writer : input.writers) columns.stages[writer].Cover(read);
    }
  }
}

Widths MeasureStrips(const Segment& segment, int strips) {
  Widths widths = {std::vector<int64_t>(segment.stages.size()),
                   std::vector<int>(segment.stages.size()),
                   std::vector<int>(segment.stores.size())};
  Columns columns;
  for (int strip = 0; strip < strips; ++strip) {
    FindColumns(segment, strip, strips, columns);
    for (size_t i = 0; i < columns.stages.size(); ++i) {
      widths.stage_totals[i] += columns.stages[i].size();
      widths.widest_stages[i] = std::max(widths.widest_stages[i], columns.stages[i].size());
      widths.has_lone_pixel |= MakesLonePixel(segment, segment.stages[i], columns.stages[i]);
    }
    for (size_t i = 0; i < columns.stores.size(); ++i)
      widths.widest_stores[i] = std::max(widths.widest_stores[i], columns.stores[i].size());
  }
  return widths;
}

int MostStrips(const Segment& segment) {
  int most = segment.reads_back ? 1 : INT32_MAX;
  for (const Stage& stage : segment.stages) {
    if (stage.saves) most = std::min(most, stage.parcels != nullptr ? 1 : stage.width);
  }
  return most;
}

bool FitsInstructions(const Segment& segment, const Tiling& tiling, const Widths& widths,
                      const dpu::Target& target) {
  if (widths.has_lone_pixel) return false;
  const auto pixel_words = [&](const Operand& operand) {
    const Store& store = segment.stores[operand.store];
    return target.Words(tiling.Held(store, store.channels));
  };
  for (size_t index = 0; index < segment.stages.size(); ++index) {
    const Stage& stage = segment.stages[index];
    if (pixel_words(stage.output) > dpu::kMaxPixelWords) return false;
    if (stage.layer == nullptr) continue;
    const Unit unit = stage.layer->unit;
    const int channels = tiling.Held(segment.stores[stage.output.store], stage.output.channels);
    if (unit == Unit::kAlu && stage.WeightWords(channels, target) > dpu::kBankWords) return false;
    if (const int group = stage.layer->group_channels;
        group > 0 && tiling.chunk_channels % group != 0)
      return false;
    if (stage.parcels != nullptr) continue;  // Their rows were cut to fit.
    const int length = CeilDiv(widths.widest_stages[index], stage.columns.spread);
    if (length == 1) continue;
    const int stride = stage.columns.stride;
    const bool strides =
        unit == Unit::kElew
            ? int64_t{stride} * pixel_words(stage.inputs[0]) <= kMaxJump
            : stride <= (unit == Unit::kConv ? dpu::kMaxConvStride : dpu::kMaxAluKernel);
    if (length > kMaxLength || !strides ||
        int64_t{stage.columns.spread} * pixel_words(stage.output) > kMaxJump) {
      return false;
    }
  }
  return true;
}

}  // namespace dpuforge::compiler
