// Small groups of instructions, and which of them must precede which.
#pragma once

#include <array>
#include <vector>

#include "compiler/lower/layer.h"
#include "dpu/instruction.h"

namespace dpuforge::compiler {

// Instructions for one engine that stay together. They include the INITs that they need.
struct Task {
  Range instructions;
  Range needs;  // In `TaskGraph::needs`.
  int op;
};

// The tasks are correct in their own order, and in any other that respects their needs.
struct TaskGraph {
  dpu::Program instructions;
  std::vector<int> needs;  // Earlier tasks.
  std::vector<Task> tasks;
};

// Derives the needs from the memory that tasks touch. Tasks belong to chains, which keep their
// order, so that only the latest conflicting task of each chain has to be named.
class TaskGraphBuilder {
 public:
  explicit TaskGraphBuilder(const dpu::Target& target);

  [[nodiscard]] dpu::Program& instructions() { return graph_.instructions; }
  [[nodiscard]] int AddChain();

  // A task takes the instructions and accesses that are added between these two calls.
  void Begin(int chain, int op);
  void End();

  // Claims some words of a bank for new contents, and returns the cell that stands for them.
  [[nodiscard]] int AddCell(int bank, int first_word, int words);
  // Accesses to different `pixel_words` of one cell do not conflict.
  void Access(int cell, bool writes, Range pixel_words = kAllWords);
  void AccessDdr(int region, int64_t begin, int64_t end, bool writes);

  [[nodiscard]] TaskGraph Finish() { return std::move(graph_); }

 private:
  static constexpr Range kAllWords = {0, dpu::kBankWords};

  struct Record {
    int chain;
    int task;
    Range words;
    bool writes;
    bool inherited = false;
  };
  using Cell = std::vector<Record>;

  void Access(Cell& cell, bool writes, Range words);

  TaskGraph graph_;
  int chain_ = 0;
  std::vector<int> last_tasks_;  // Of each chain.
  std::vector<int> needed_;      // Of each chain, by the open task.
  std::vector<int> needed_chains_;
  std::vector<Cell> cells_ = {{}};
  std::vector<int> owners_;  // The cell of each bank word.
  std::array<std::vector<Cell>, dpu::kRegionCount> pages_;
};

}  // namespace dpuforge::compiler
