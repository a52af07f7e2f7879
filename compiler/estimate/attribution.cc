#include "compiler/estimate/attribution.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "compiler/partition/partition.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/numeric/array.h"
#include "op_registry/window.h"

namespace dpuforge::compiler {
namespace {

constexpr int kUnknown = -1;

// Whether its values can reach a reader without an instruction of its own.
bool PassesOn(const xir::Op& op) { return IsCrossing(op) || Int8TraitsOf(op).only_moves; }

bool Computes(const xir::Op& op, const dpu::Operation& operation) {
  const std::string& type = op.type();
  const bool elementwise = type == "eltwise-fix" || type == "depthwise-fix";
  if (const auto* elew = std::get_if<dpu::Elew>(&operation)) {
    if (!elementwise)
      return elew->operands.size() == 1 &&
             (type == "upsample-fix" || (PassesOn(op) && !IsCrossing(op)));
    return op.inputs().size() == elew->operands.size() &&
           EltwiseArithmeticOf(op).multiply == elew->multiply;
  }
  const auto* alu = std::get_if<dpu::Alu>(&operation);
  if (alu == nullptr) return type == "conv2d-fix" || type == "transposed-conv2d-fix";
  if (alu->mode == dpu::AluMode::kHardSigmoid) return type == "hard-sigmoid-fix";
  if (alu->is_depthwise()) return elementwise || type == "upsample-fix";
  return type == "pool-fix" && ReadWindow(op).h.kernel == alu->window.kernel_h &&
         PoolArithmeticOf(op).average == (alu->mode == dpu::AluMode::kAveragePool);
}

// Follows values through DDR and the banks.
class Tracer {
 public:
  Tracer(const DpuSubgraph& subgraph, size_t instructions)
      : subgraph_(subgraph),
        words_(static_cast<size_t>(subgraph.target.bank_count()) * dpu::kBankWords),
        ops_(instructions, kUnknown) {
    for (int index = 0; const xir::Op* op : subgraph.ops) {
      indices_[op] = index++;
      const xir::Attrs& attrs = op->output().attrs;
      if (IsConstant(*op) || op->type() == "upload")
        ddr_[{attrs.Get("reg_id", 0), attrs.Get("ddr_addr", 0)}] = indices_[op];
    }
  }

  void Observe(int index, const dpu::Operation& operation) {
    const dpu::Footprint footprint = dpu::FootprintOf(operation, subgraph_.target);
    if (std::holds_alternative<dpu::Load>(operation)) {
      const int source = footprint.ddr.empty() ? kUnknown : InDdr(footprint.ddr[0]);
      return ForEachWord(footprint.writes, [&](Word& word) { word = {source, index}; });
    }
    if (footprint.reads.empty()) return;
    const bool saves = std::holds_alternative<dpu::Save>(operation);
    const int op = ops_[index] =
        saves ? First(footprint.reads[0]).op : Identify(operation, footprint);
    ForEachWord(footprint.reads, [&](Word& word) {
      if (word.load != kUnknown && ops_[word.load] == kUnknown) ops_[word.load] = op;
    });
    ForEachWord(footprint.writes, [&](Word& word) { word = {op, kUnknown}; });
    if (!saves) return;
    const dpu::DdrSpan& first = footprint.ddr[0];
    ddr_.erase(ddr_.lower_bound({first.region, first.begin}),
               ddr_.lower_bound({first.region, footprint.ddr.back().end}));
    ddr_[{first.region, first.begin}] = op;
  }

  // What is left, such as the INITs, goes with the instruction after it.
  std::vector<int> Finish() {
    int next = static_cast<int>(subgraph_.ops.size()) - 1;
    for (int& op : std::views::reverse(ops_)) op = next = op != kUnknown ? op : next;
    return std::move(ops_);
  }

 private:
  struct Word {
    int op = kUnknown;    // Whose value it holds.
    int load = kUnknown;  // The instruction that brought it, if it came from DDR.
  };

  Word& First(const dpu::BankSpan& span) {
    return words_[span.start.bank * dpu::kBankWords + span.start.word % dpu::kBankWords];
  }

  template <class Visit>
  void ForEachWord(const std::vector<dpu::BankSpan>& spans, const Visit& visit) {
    for (const dpu::BankSpan& span : spans) {
      for (int run = 0; run < span.count; ++run) {
        for (int word = 0; word < span.words; ++word)
          visit(First({span.start + (run * span.step + word)}));
      }
    }
  }

  [[nodiscard]] int InDdr(const dpu::DdrSpan& span) const {
    const auto after = ddr_.upper_bound({span.region, span.begin});
    return after != ddr_.begin() && std::prev(after)->first.first == span.region
               ? std::prev(after)->second
               : kUnknown;
  }

  // The readers of `source` that do such work, nearest first.
  [[nodiscard]] std::vector<int> FindReaders(const xir::Op& source,
                                             const dpu::Operation& operation) const {
    std::vector<int> readers;
    std::vector<const xir::Op*> reached = {&source};
    for (size_t next = 0; next < reached.size(); ++next) {
      for (const xir::Op* user : reached[next]->users()) {
        if (!indices_.contains(user)) continue;
        if (Computes(*user, operation)) readers.push_back(indices_.at(user));
        if (PassesOn(*user) && std::ranges::count(reached, user) == 0) reached.push_back(user);
      }
    }
    return readers;
  }

  int Identify(const dpu::Operation& operation, const dpu::Footprint& footprint) {
    int fallback = kUnknown;
    std::vector<int> candidates;  // They read every operand so far.
    for (const dpu::BankSpan& span : std::views::reverse(footprint.reads)) {
      const int source = First(span).op;
      if (source == kUnknown || span.start.bank == subgraph_.target.bias_bank()) continue;
      const xir::Op& op = *subgraph_.ops[source];
      if (span.start.bank > subgraph_.target.first_weight_bank() &&
          span.start.bank < subgraph_.target.alu_weight_bank()) {
        continue;  // A last block may leave these banks as they were.
      }
      if (IsConstant(op) && !op.users().empty() && indices_.contains(op.users()[0]))
        return indices_.at(op.users()[0]);
      const std::vector<int> readers = FindReaders(op, operation);
      std::vector<int> common = candidates;
      std::erase_if(common, [&](int other) { return std::ranges::count(readers, other) == 0; });
      if (candidates.empty() || !common.empty()) candidates = candidates.empty() ? readers : common;
      fallback = source;
    }
    return candidates.empty() ? fallback : candidates[0];
  }

  const DpuSubgraph& subgraph_;
  std::unordered_map<const xir::Op*, int> indices_;
  std::map<std::pair<int, int64_t>, int> ddr_;  // By region and first byte.
  std::vector<Word> words_;
  std::vector<int> ops_;
};

}  // namespace

std::vector<int> AttributeInstructions(const DpuSubgraph& subgraph, const xir::Attrs& attrs,
                                       const dpu::Program& program) {
  std::unordered_map<int, int> indices;
  for (int index = 0; const xir::Op* op : subgraph.ops)
    indices[op->attr(kLayerAttr, kUnknown)] = index++;
  std::vector<int> ops = attrs.Get(kInstructionLayersAttr, xir::Ints());
  if (ops.size() == program.size() &&
      std::ranges::all_of(ops, [&](int n) { return indices.contains(n); })) {
    for (int& op : ops) op = indices[op];
    return ops;
  }
  Tracer tracer(subgraph, program.size());
  for (int index = 0; const dpu::Operation& operation : dpu::Resolve(program, subgraph.target))
    tracer.Observe(index++, operation);
  return tracer.Finish();
}

}  // namespace dpuforge::compiler
