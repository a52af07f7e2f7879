#include "dpu/conflicts.h"

#include <algorithm>
#include <iterator>

namespace dpuforge::dpu {

void PerEngine::Merge(const PerEngine& other) {
  for (int e = 0; e < kEngineCount; ++e) (*this)[e] = std::max((*this)[e], other[e]);
}

int ConflictTracker::DdrHistory::Latest(const DdrSpan& span) const {
  int latest = -1;
  for (auto run = std::prev(runs_.upper_bound(span.begin));
       run != runs_.end() && run->first < span.end; ++run) {
    latest = std::max(latest, run->second);
  }
  return latest;
}

void ConflictTracker::DdrHistory::Record(const DdrSpan& span, int index) {
  const auto beyond = runs_.upper_bound(span.end);
  const auto last = runs_.try_emplace(beyond, span.end, std::prev(beyond)->second);
  runs_.erase(runs_.lower_bound(span.begin), last);
  runs_.emplace_hint(last, span.begin, index);
}

ConflictTracker::ConflictTracker(const Target& target)
    : words_(static_cast<size_t>(target.bank_count()) * kBankWords) {}

template <class Visit>
void ConflictTracker::ForEachWord(const std::vector<BankSpan>& spans, const Visit& visit) {
  for (const BankSpan& span : spans) {
    WordHistory* bank = &words_[static_cast<size_t>(span.start.bank) * kBankWords];
    const bool dense = span.step <= span.words;
    const int runs = std::min(dense ? 1 : span.count, kBankWords);
    const int words = std::min(span.words + (dense ? (span.count - 1) * span.step : 0), kBankWords);
    for (int run = 0; run < runs; ++run) {
      const unsigned first = span.start.word + run * span.step;
      for (int word = 0; word < words; ++word) visit(bank[(first + word) % kBankWords]);
    }
  }
}

PerEngine ConflictTracker::Observe(int index, Engine engine, const Footprint& footprint) {
  const int own = EngineIndex(engine);
  PerEngine latest;
  ForEachWord(footprint.reads, [&](WordHistory& word) {
    latest.Merge(word.writes);
    word.accesses[own] = index;
  });
  ForEachWord(footprint.writes, [&](WordHistory& word) {
    latest.Merge(word.accesses);
    word.accesses[own] = word.writes[own] = index;
  });
  const bool saving = engine == Engine::kSave;
  int& other = latest[EngineIndex(saving ? Engine::kLoad : Engine::kSave)];
  for (const DdrSpan& span : footprint.ddr) {
    other = std::max(other, (saving ? loads_ : saves_)[span.region].Latest(span));
    (saving ? saves_ : loads_)[span.region].Record(span, index);
  }
  latest[own] = -1;  // An engine keeps its own order.
  return latest;
}

}  // namespace dpuforge::dpu
