#include "compiler/schedule/order.h"

#include <algorithm>
#include <utility>

namespace dpuforge::compiler {
namespace {

class StepOrderer {
 public:
  StepOrderer(const Segment& segment, const dpu::Target& target)
      : segment_(segment),
        target_(target),
        progress_(segment.stages.size()),
        users_(segment.stores.size()) {
    order_.stores.resize(segment.stores.size());
    order_.steps.reserve(4 * segment.stages.size());
    uses_.reserve(3 * segment.stages.size());
  }

  Order Run() {
    FindUsers();
    const int count = static_cast<int>(segment_.stages.size());
    for (int first = 0, end = 0; first < count; first = end) {
      std::vector<int> goals;
      for (; end < count && segment_.stages[end].phase == segment_.stages[first].phase; ++end) {
        if (progress_[end].must_finish) goals.push_back(end);
      }
      // The goals advance together, so that none holds up the stores that they share.
      while (!goals.empty()) {
        const int behind = *std::ranges::min_element(goals, {}, [&](int stage) {
          return 1.0 * progress_[stage].done / segment_.stages[stage].height;
        });
        if (progress_[behind].done == segment_.stages[behind].height) break;
        Advance(behind, progress_[behind].done + 1);
      }
    }
    return std::move(order_);
  }

 private:
  struct Progress {
    int done = 0;        // Rows.
    int next_input = 0;  // The first row that it has yet to read.
    bool must_finish = false;
  };
  struct Users {
    int last_use = -1;
    int top_lap = 0;
  };
  // The uses of a store form a list. A vector for each would take most of the planner's time.
  struct Use {
    int stage;
    bool writes;
    int previous;
  };

  void AddUse(int store, int stage, bool writes) {
    const int index = static_cast<int>(uses_.size());
    uses_.push_back({stage, writes, std::exchange(users_[store].last_use, index)});
  }

  void FindUsers() {
    for (int index = 0; const Stage& stage : segment_.stages) {
      for (const Operand& input : stage.inputs) {
        AddUse(input.store, index, false);
        for (const int writer : input.writers) {
          const Stage& source = segment_.stages[writer];
          progress_[writer].must_finish |= source.layer != nullptr && source.phase < stage.phase;
          if (source.engine() != stage.engine()) HandOver(writer, input.store);
        }
      }
      AddUse(stage.output.store, index, true);
      progress_[index].must_finish = stage.saves;
      if (stage.saves) HandOver(index, stage.output.store);
      ++index;
    }
  }

  // Only writers that take turns on the same words, as an ELEW in place does, add up.
  void HandOver(int writer, int store) {
    const Stage& stage = segment_.stages[writer];
    const bool in_place = std::ranges::any_of(stage.inputs, [&](const Operand& input) {
      return input.store == store && input.word == stage.output.word;
    });
    int& handovers = order_.stores[store].handovers;
    handovers = std::max(handovers, in_place && handovers > 0 ? 2 : 1);
  }

  void Advance(int index, int until) {
    const Stage& stage = segment_.stages[index];
    const Store& output = segment_.stores[stage.output.store];
    Progress& progress = progress_[index];
    while (progress.done < until) {
      const Range rows = {progress.done, stage.layer == nullptr
                                             ? until
                                             : std::min(progress.done + stage.band, stage.height)};
      const int input_height =
          stage.inputs.empty() ? 0 : segment_.stores[stage.inputs[0].store].height;
      const int needed = stage.rows.Inputs(rows, input_height).end;
      for (const Operand& input : stage.inputs) {
        for (const int writer : input.writers) Advance(writer, needed);
      }
      NoteWrite(stage.output.store, output.LapOf(rows.end - 1, target_));
      const Range now = {static_cast<int>(order_.steps.size()),
                         static_cast<int>(order_.steps.size()) + 1};
      order_.stores[stage.output.store].steps.Cover(now);
      for (const Operand& input : stage.inputs) order_.stores[input.store].steps.Cover(now);
      order_.steps.push_back({index, rows});
      progress.done = rows.end;
      progress.next_input = stage.rows.Inputs({rows.end, stage.height}, input_height).begin;
    }
  }

  void NoteWrite(int store, int lap) {
    Users& users = users_[store];
    users.top_lap = std::max(users.top_lap, lap);
    int oldest_row = INT32_MAX;
    for (int i = users.last_use; i >= 0; i = uses_[i].previous) {
      const Progress& progress = progress_[uses_[i].stage];
      if (progress.done < segment_.stages[uses_[i].stage].height)
        oldest_row = std::min(oldest_row, uses_[i].writes ? progress.done : progress.next_input);
    }
    StoreUse& use = order_.stores[store];
    use.all_laps = users.top_lap + 1;
    use.laps = std::max(use.laps, use.all_laps - segment_.stores[store].LapOf(oldest_row, target_));
  }

  const Segment& segment_;
  const dpu::Target& target_;
  std::vector<Progress> progress_;
  std::vector<Users> users_;
  std::vector<Use> uses_;
  Order order_;
};

}  // namespace

Order OrderSteps(const Segment& segment, const dpu::Target& target) {
  return StepOrderer(segment, target).Run();
}

}  // namespace dpuforge::compiler
