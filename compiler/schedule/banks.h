// Gives a segment's stores their words in the feature banks.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/schedule/order.h"
#include "compiler/schedule/tiling.h"

namespace dpuforge::compiler {

// The same words in every bank of a group, divided into slots that laps take in turn.
struct Ring {
  int group = 0;
  int first_word = 0;
  int slots = 1;
  int row_words = 0;
  int slot_words = 0;

  [[nodiscard]] int words() const { return slots * slot_words; }
};

// How much more room the stores get than they need to be correct.
struct Slack {
  int spare_laps = 1;   // For each handover.
  int extra_steps = 0;  // For which no other store may take a store's words.
};

// One ring for each store, or nothing if they do not fit.
[[nodiscard]] std::optional<std::vector<Ring>> AllocateRings(const Segment& segment,
                                                             const Order& order,
                                                             const Tiling& tiling,
                                                             const Widths& widths, Slack slack,
                                                             const dpu::Target& target);

// Turns the banks under `rings` so that the words which this segment needs first are those that the
// one before it, with `rings_before`, has done with first. Its loads can then run ahead.
void TurnToFollow(const Order& order_before, std::span<const Ring> rings_before, const Order& order,
                  std::span<Ring> rings, const dpu::Target& target);

}  // namespace dpuforge::compiler
