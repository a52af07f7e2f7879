// Brings weights and biases on chip.
#pragma once

#include <map>
#include <tuple>

#include "compiler/codegen/emit.h"
#include "compiler/codegen/task_graph.h"

namespace dpuforge::compiler {

// The row's place in DDR, which the open task is noted as reading or writing.
[[nodiscard]] DdrRow TouchRow(const View& row, bool writes, const Storage& storage,
                              TaskGraphBuilder& tasks);

// A bank, or the CONV weight banks as one. It is filled round and round, so the words that are
// reused are those that have been free longest, and loads can run ahead by up to 2,048 words.
class ParameterBank {
 public:
  struct Held {
    int word;
    int cell;
  };

  ParameterBank(int bank, Storage& storage, const dpu::Target& target, TaskGraphBuilder& tasks)
      : bank_(bank), storage_(storage), target_(target), tasks_(tasks), chain_(tasks.AddChain()) {}

  // Adds the tasks that load `view`, unless it is still on chip. In the CONV weight banks its rows
  // go round the banks, and elsewhere it has one row.
  Held Fetch(const View& view, int op);

 private:
  void LoadKernels(View view, const Held& held, int op);
  void Load(const View& row, dpu::BankAddress to, int cell, int op);

  int bank_;
  Storage& storage_;
  const dpu::Target& target_;
  TaskGraphBuilder& tasks_;
  int chain_;

  using Key = std::tuple<int, int64_t, int, int, int, int64_t, int64_t>;
  std::map<Key, std::pair<int64_t, int>> held_;  // The count of words before it, and its cell.
  int64_t words_loaded_ = 0;
};

}  // namespace dpuforge::compiler
