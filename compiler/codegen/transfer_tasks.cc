// The tasks that load and save maps.
#include <algorithm>

#include "compiler/codegen/pass.h"

namespace dpuforge::compiler {
namespace {

void LoadParcels(Pass& pass, const Step& step) {
  const Stage& stage = pass.segment.stages[step.stage];
  const Range channels = pass.ChannelsOf(stage.output);
  const Range rows = pass.Filled(stage, step.rows);
  for (int row = rows.begin; row < rows.end; ++row) {
    const ParcelBand& band = pass.BandOf(stage, row);
    const View from =
        band.parcels[row % pass.target.group_banks].from.Channels(channels.begin, channels.size());
    pass.tasks.Begin(pass.chains[step.stage].work, stage.op);
    for (int y = 0; y < from.height; ++y) {
      EmitLoad(TouchRow(from.Rows(y, 1), false, pass.chip.storage, pass.tasks),
               pass.frames[stage.output.store].At(row, y * band.columns.inputs), pass.target,
               pass.tasks.instructions());
    }
    pass.Access(stage.output, row, pass.WordsOf(stage.output), true);
    pass.tasks.End();
  }
}

void SaveParcels(Pass& pass, const Step& step) {
  const Stage& stage = pass.segment.stages[step.stage];
  const Frame& frame = pass.frames[stage.output.store];
  const Range channels = pass.ChannelsOf(stage.output);
  const Range rows = pass.Filled(stage, step.rows);
  const ParcelBand& band = pass.BandOf(stage, rows.begin);
  const auto to = [&](int row) {
    return band.parcels[row - rows.begin].to.Channels(channels.begin, channels.size());
  };
  const auto saved = [&](int row, int y) {
    pass.Access(stage.output, row, pass.WordsOf(stage.output), false);
    return SavedRow{frame.At(row, y * band.columns.outputs),
                    TouchRow(to(row).Rows(y, 1), true, pass.chip.storage, pass.tasks)};
  };
  for (int row = rows.begin; row < rows.end; ++row) {
    const bool pairs = row % 2 == 0 && row + 1 < rows.end && to(row).HasGridOf(to(row + 1));
    pass.tasks.Begin(pass.chains[step.stage].saves, stage.op);
    for (int y = 0; y < to(row).height; ++y) {
      const SavedRow first = saved(row, y);
      const std::optional<SavedRow> second =
          pairs ? std::optional(saved(row + 1, y)) : std::nullopt;
      EmitSave(first, second ? &*second : nullptr, frame.pixel_words, channels.size(),
               dpu::Save::Mode::kCopy, pass.tasks.instructions());
    }
    pass.tasks.End();
    row += pairs ? 1 : 0;
  }
}

}  // namespace

void AddLoads(Pass& pass, const Step& step) {
  const Stage& stage = pass.segment.stages[step.stage];
  if (stage.parcels != nullptr) return LoadParcels(pass, step);
  const Range columns = pass.columns.stages[step.stage];
  const Range channels = pass.ChannelsOf(stage.output);
  const View strip =
      stage.ddr.Columns(columns.begin, columns.size()).Channels(channels.begin, channels.size());
  for (int row = step.rows.begin; row < step.rows.end; ++row) {
    if (!pass.Claim(stage.output.store, row)) continue;
    pass.tasks.Begin(pass.chains[step.stage].work, stage.op);
    DdrRow from = TouchRow(strip.Rows(row, 1), false, pass.chip.storage, pass.tasks);
    if (stage.real_bytes) {
      const int skipped = columns.begin * static_cast<int>(strip.pixel_step);
      from.real_bytes = {stage.real_bytes->begin - skipped, stage.real_bytes->end - skipped};
    }
    EmitLoad(from, pass.frames[stage.output.store].At(row, columns.begin), pass.target,
             pass.tasks.instructions());
    pass.Access(stage.output, row, pass.WordsOf(stage.output), true);
    pass.tasks.End();
  }
}

void AddSaves(Pass& pass, const Step& step) {
  const Stage& stage = pass.segment.stages[step.stage];
  if (stage.parcels != nullptr) return SaveParcels(pass, step);
  const Frame& frame = pass.frames[stage.output.store];
  const Range columns = OwnColumns(stage.width, pass.strip, pass.plan.tiling.strips);
  const Range channels = pass.ChannelsOf(stage.output);
  const View strip = stage.ddr.Columns(columns.begin, columns.size())
                         .Channels(channels.begin, std::min(channels.size(), stage.ddr.channels));
  const auto saved = [&](int row) {
    pass.Access(stage.output, row, pass.WordsOf(stage.output), false);
    return SavedRow{frame.At(row, columns.begin, stage.output.word),
                    TouchRow(strip.Rows(row, 1), true, pass.chip.storage, pass.tasks)};
  };
  const int packing = frame.store->packing;
  const bool pairs = pass.chip.pairs_saves && stage.layer->save_mode == dpu::Save::Mode::kCopy;
  for (int row = step.rows.begin; row < step.rows.end; ++row) {
    const bool even = frame.PositionOf(row) % 2 == 0;
    if (pairs && !even && row - packing >= step.rows.begin) continue;
    pass.tasks.Begin(pass.chains[step.stage].saves, stage.op);
    const SavedRow first = saved(row);
    const std::optional<SavedRow> second = pairs && even && row + packing < step.rows.end
                                               ? std::optional(saved(row + packing))
                                               : std::nullopt;
    EmitSave(first, second ? &*second : nullptr, frame.pixel_words, channels.size(),
             stage.layer->save_mode, pass.tasks.instructions());
    pass.tasks.End();
  }
}

}  // namespace dpuforge::compiler
