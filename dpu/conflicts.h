// Finds the earlier instructions that an instruction must not overtake.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "dpu/footprint.h"

namespace dpuforge::dpu {

// An instruction's index for each engine, or -1.
struct PerEngine : std::array<int, kEngineCount> {
  PerEngine() : array{-1, -1, -1, -1} {}

  // Keeps the later of each two.
  void Merge(const PerEngine& other);
};

// Two instructions conflict if they touch one bank word or DDR byte and at least one writes it.
class ConflictTracker {
 public:
  explicit ConflictTracker(const Target& target);

  // Call in stream order. Returns each engine's latest instruction that conflicts with this one.
  PerEngine Observe(int index, Engine engine, const Footprint& footprint);

 private:
  struct WordHistory {
    PerEngine writes;
    PerEngine accesses;
  };

  // The latest instruction to touch each byte. An entry holds up to the next key.
  class DdrHistory {
   public:
    [[nodiscard]] int Latest(const DdrSpan& span) const;
    void Record(const DdrSpan& span, int index);

   private:
    std::map<int64_t, int> runs_ = {{0, -1}};
  };

  template <class Visit>
  void ForEachWord(const std::vector<BankSpan>& spans, const Visit& visit);

  std::vector<WordHistory> words_;
  std::array<DdrHistory, kRegionCount> loads_;
  std::array<DdrHistory, kRegionCount> saves_;
};

}  // namespace dpuforge::dpu
