// The bank words and DDR bytes that an operation touches.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "dpu/operation.h"

namespace dpuforge::dpu {

// `count` runs of `words` words, `step` apart.
struct BankSpan {
  BankAddress start;
  int words = 0;
  int count = 1;
  int step = 0;
};

struct DdrSpan {
  int region;
  int64_t begin;
  int64_t end;
};

// Padding is not read. Only a LOAD reads DDR, and only a SAVE writes it.
struct Footprint {
  std::vector<BankSpan> reads;
  std::vector<BankSpan> writes;
  std::vector<DdrSpan> ddr;
};

[[nodiscard]] Footprint FootprintOf(const Operation& operation, const Target& target);

struct Region {
  int64_t bytes = 0;  // 0 for a region that does not exist.
  bool writable = false;
};
using Regions = std::array<Region, kRegionCount>;

// Throws Error if the program reaches outside its regions, or writes a constant one.
void CheckDdrBounds(const Program& program, const Target& target, const Regions& regions);

}  // namespace dpuforge::dpu
