// Single instructions from places in the banks. None has tokens yet.
#pragma once

#include <span>

#include "compiler/schedule/plan.h"
#include "dpu/instruction.h"

namespace dpuforge::compiler {

// Where a store's rows lie during one pass.
struct Frame {
  const Store* store;
  Ring ring;
  int first_lap;  // The slots go on turning from pass to pass.
  Range columns;
  int pixel_words;
  int group_banks;

  [[nodiscard]] int LapOf(int row) const {
    return FloorDiv(row + store->origin, store->packing * group_banks);
  }
  [[nodiscard]] int SlotOf(int lap) const { return FloorMod(first_lap + lap, ring.slots); }
  [[nodiscard]] int PositionOf(int row) const {
    return FloorMod(FloorDiv(row + store->origin, store->packing), group_banks);
  }
  [[nodiscard]] int DepthOf(int row) const { return FloorMod(row + store->origin, store->packing); }
  // The words that lie side by side with one of a pixel: its plane, or all that are in none.
  [[nodiscard]] Range RunOf(int word) const;
  // Padding has an address too.
  [[nodiscard]] dpu::BankAddress At(int row, int column, int word = 0) const;
};

// One row of a view whose offset is a DDR address.
struct DdrRow {
  int region;
  View view;
  RealBytes real_bytes = std::nullopt;
};

void EmitLoad(const DdrRow& row, dpu::BankAddress to, const dpu::Target& target,
              dpu::Program& program);

// `second` is a row in the next bank. The two are saved at once, on the two memory ports.
struct SavedRow {
  dpu::BankAddress from;
  DdrRow to;
};
void EmitSave(const SavedRow& first, const SavedRow* second, int pixel_words, int channels,
              dpu::Save::Mode mode, dpu::Program& program);

// What one computing instruction makes.
struct Tile {
  int first_row;  // Of the output.
  int rows;       // Spaced as the phase, or for an ELEW the output's packing, has it.
  int row_phase;
  Range columns;  // Values of q.
  int column_phase;
  Range words;  // Of the stage's channels.
  bool on_conv = false;
  int laps = 1;  // Of a pointwise layer, which goes on into the rows that follow in the same banks.
};

// A CONV makes one word, so each of the tile's gets its own, with weights `weights_step` apart.
struct Parameters {
  int weights_word = 0;
  int weights_step = 0;
  int bias_word = 0;
  int depth = 0;  // The input channels that a CONV reads.
};

// All include the INITs.
void EmitWindow(const Stage& stage, const Tile& tile, const Parameters& parameters,
                std::span<const Frame> frames, const dpu::Target& target, dpu::Program& program);
// The tile's rows are parcels of one band, and its columns do not count.
void EmitParcels(const Stage& stage, const Tile& tile, const Parameters& parameters,
                 std::span<const Frame> frames, const dpu::Target& target, dpu::Program& program);
void EmitElementwise(const Stage& stage, const Tile& tile, std::span<const Frame> frames,
                     dpu::Program& program);

struct RowCopy {
  int length;
  int words;
  int read_step;  // Words between pixels.
  int write_step;
  bool clears = false;  // It writes zeros, whatever it reads.
  int rows = 1;         // In successive banks.
};
void EmitCopy(dpu::BankAddress from, dpu::BankAddress to, const RowCopy& copy,
              dpu::Program& program);

}  // namespace dpuforge::compiler
