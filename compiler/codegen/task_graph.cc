#include "compiler/codegen/task_graph.h"

#include <algorithm>
#include <utility>

namespace dpuforge::compiler {
namespace {

constexpr int kNoTask = -1;
constexpr int64_t kPageBytes = 512;  // DDR is tracked no finer.

}  // namespace

TaskGraphBuilder::TaskGraphBuilder(const dpu::Target& target)
    : owners_(static_cast<size_t>(target.bank_count()) * dpu::kBankWords) {}

int TaskGraphBuilder::AddChain() {
  last_tasks_.push_back(kNoTask);
  needed_.push_back(kNoTask);
  return static_cast<int>(last_tasks_.size()) - 1;
}

void TaskGraphBuilder::Begin(int chain, int op) {
  chain_ = chain;
  graph_.tasks.push_back({{static_cast<int>(graph_.instructions.size())},
                          {static_cast<int>(graph_.needs.size())},
                          op});
}

void TaskGraphBuilder::End() {
  const int before = std::exchange(last_tasks_[chain_], static_cast<int>(graph_.tasks.size()) - 1);
  if (before != kNoTask) graph_.needs.push_back(before);
  for (const int chain : needed_chains_)
    graph_.needs.push_back(std::exchange(needed_[chain], kNoTask));
  needed_chains_.clear();
  graph_.tasks.back().instructions.end = static_cast<int>(graph_.instructions.size());
  graph_.tasks.back().needs.end = static_cast<int>(graph_.needs.size());
}

// Whatever touched the old contents counts as having read all of the new.
int TaskGraphBuilder::AddCell(int bank, int first_word, int words) {
  const int index = static_cast<int>(cells_.size());
  Cell cell;
  for (int word = first_word, last = kNoTask; word < first_word + words; ++word) {
    const int owner =
        std::exchange(owners_[bank * dpu::kBankWords + word % dpu::kBankWords], index);
    if (owner == std::exchange(last, owner)) continue;
    for (const Record& record : cells_[owner]) {
      if (record.inherited) continue;  // The first write of that cell came after it.
      const auto same = std::ranges::find(cell, record.chain, &Record::chain);
      if (same == cell.end()) {
        cell.push_back({record.chain, record.task, kAllWords, false, true});
      } else {
        same->task = std::max(same->task, record.task);
      }
    }
  }
  cells_.push_back(std::move(cell));
  return index;
}

void TaskGraphBuilder::Access(int cell, bool writes, Range pixel_words) {
  Access(cells_[cell], writes, pixel_words);
}

void TaskGraphBuilder::AccessDdr(int region, int64_t begin, int64_t end, bool writes) {
  std::vector<Cell>& pages = pages_[region];
  pages.resize(std::max<size_t>(pages.size(), CeilDiv(end, kPageBytes)));
  for (int64_t page = begin / kPageBytes; page * kPageBytes < end; ++page)
    Access(pages[page], writes, kAllWords);
}

void TaskGraphBuilder::Access(Cell& cell, bool writes, Range words) {
  const int task = static_cast<int>(graph_.tasks.size()) - 1;
  Record* same = nullptr;
  for (Record& record : cell) {
    if (record.chain == chain_) {
      if (record.words == words && record.writes == writes && !record.inherited) same = &record;
    } else if ((writes || record.writes) && record.words.Overlaps(words)) {
      int& needed = needed_[record.chain];
      if (needed == kNoTask) needed_chains_.push_back(record.chain);
      needed = std::max(needed, record.task);
    }
  }
  if (writes && words == kAllWords) {
    cell.assign(1, {chain_, task, words, true});
  } else if (same != nullptr) {
    same->task = task;
  } else {
    cell.push_back({chain_, task, words, writes});
  }
}

}  // namespace dpuforge::compiler
