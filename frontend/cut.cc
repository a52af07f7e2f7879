#include "frontend/cut.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "op_registry/custom/custom_call.h"

namespace dpuforge::frontend {
namespace {

constexpr size_t kMostSuggested = 24;
constexpr int kMostRounds = 64;
constexpr int kMostAdvisedCalls = 8;

using NameSet = std::unordered_set<std::string_view>;

bool HasAny(const NameSet& set, const Names& names) {
  return std::ranges::any_of(names, [&](const std::string& name) { return set.contains(name); });
}

// Adds what follows from the nodes in `tail`, and returns the tensors that it reads from the rest.
Names Frontier(const std::vector<Links>& nodes, const Names& outputs, std::vector<bool>& tail) {
  NameSet late;
  NameSet read(outputs.begin(), outputs.end());
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!tail[i] && !HasAny(late, nodes[i].inputs)) continue;
    tail[i] = true;
    late.insert(nodes[i].outputs.begin(), nodes[i].outputs.end());
    read.insert(nodes[i].inputs.begin(), nodes[i].inputs.end());
  }
  Names frontier;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].outputs) {
      if (!tail[i] && read.contains(name)) frontier.push_back(name);
    }
  }
  return frontier;
}

}  // namespace

std::vector<bool> NeededNodes(const std::vector<Links>& nodes, const Names& wanted) {
  NameSet open(wanted.begin(), wanted.end());
  std::vector<bool> needed(nodes.size());
  for (size_t i = nodes.size(); i-- > 0;) {
    needed[i] = HasAny(open, nodes[i].outputs);
    if (needed[i]) open.insert(nodes[i].inputs.begin(), nodes[i].inputs.end());
  }
  return needed;
}

void CutAdviser::Import(size_t node, xir::Graph& graph, FunctionRef<void()> step) {
  const size_t earlier = graph.size();
  try {
    step();
  } catch (const Error& error) {
    throw Error("{}{}", error.what(), Advice(node));
  }
  std::string advice;
  auto op = graph.end();
  for (size_t i = earlier; i < graph.size(); ++i) {
    if (!IsCustom(*--op)) continue;
    if (advice.empty() && advised_calls_++ < kMostAdvisedCalls) advice = ValidUtf8(Advice(node));
    if (!advice.empty()) graph.Find(op->name())->attrs().Set(kCutAdviceAttr, advice);
  }
}

std::string CutAdviser::Advice(size_t failed) const {
  const std::vector<Links> nodes = links_();
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].outputs) producers[name] = i;
  }
  // Nothing is known of a later node, but one that reads only constants is a constant.
  NameSet computed;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].outputs) {
      const OptionalValue value = i < failed ? find_(name) : std::nullopt;
      if (value ? !value->is_constant() : HasAny(computed, nodes[i].inputs)) computed.insert(name);
    }
  }
  std::vector<bool> tail(nodes.size());
  tail[failed] = true;
  for (int round = 0; round < kMostRounds; ++round) {
    Names cut;
    bool settled = true;
    for (const std::string& name : Frontier(nodes, outputs_, tail)) {
      const size_t producer = producers[name];
      if (!computed.contains(name)) continue;
      const OptionalValue value = producer < failed ? find_(name) : std::nullopt;
      if (producer > failed || (value && value->is_float() && !value->is_counted())) {
        cut.push_back(name);
      } else {
        tail[producer] = true;
        settled = false;
      }
    }
    if (!settled) continue;
    if (cut.empty() || cut.size() > kMostSuggested) break;
    return fmt::format(". To end the model before it, give --outputs={} (in Python, outputs=)",
                       Join(cut, ","));
  }
  return "";
}

void ThrowNoSuchTensor(const std::string& name, const Names& known) {
  const size_t shown = std::min<size_t>(known.size(), 5);
  throw UsageError("it has no tensor or layer '{}' to end at{}; its last ones are {}", name,
                   Suggestion(name, known), Join(std::span(known).last(shown), ", "));
}

}  // namespace dpuforge::frontend
