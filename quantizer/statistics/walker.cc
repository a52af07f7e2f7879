#include "quantizer/statistics/walker.h"

#include <algorithm>

#include "runtime/session.h"

namespace dpuforge::quantizer {
namespace {

Array Pack(const Array& array) {
  if (array.type != xir::kFloat32) return array;
  Array packed(array.shape, xir::kInt16);
  std::ranges::transform(array.values<uint32_t>(), packed.values<uint16_t>().begin(),
                         [](uint32_t bits) { return (bits + 0x8000) >> 16; });
  return packed;
}

Array Unpack(const Array& packed, xir::DataType type) {
  if (type != xir::kFloat32) return packed;
  Array array(packed.shape, type);
  std::ranges::transform(packed.values<uint16_t>(), array.values<float>().begin(), Walker::Widen);
  return array;
}

}  // namespace

Walker::Walker(const xir::Graph& graph, std::vector<const Sample*> samples, int threads)
    : samples_(std::move(samples)), threads_(threads) {
  for (const xir::Op* input : InputsOf(graph)) inputs_.emplace(input, inputs_.size());
}

// A reshape is never held: it would hide from the next layer that its input is int8.
bool Walker::IsAwaited(const xir::Op& op) const {
  return std::ranges::any_of(op.users(), [&](const xir::Op* user) {
    return user->type() == "reshape" ? IsAwaited(*user) : !done_.contains(user);
  });
}

const std::vector<Array>& Walker::Compute(const xir::Op& op) {
  if (held_.contains(&op)) return held_[&op];
  const Cone cone({&op}, [&](const xir::Op& known) {
    return held_.contains(&known) || inputs_.contains(&known);
  });
  done_.insert(cone.ops.begin(), cone.ops.end());
  Ops outputs = {&op};
  std::ranges::copy_if(cone.ops, std::back_inserter(outputs), [&](const xir::Op* made) {
    return made != &op && !IsConstant(*made) && made->type() != "reshape" && IsAwaited(*made);
  });
  Session session(Excerpt(cone.inputs, outputs), {.threads = threads_});
  Ops spent;
  for (const auto& entry : held_) {
    if (!IsAwaited(*entry.first)) spent.push_back(entry.first);
  }
  std::vector<Array> results;
  for (size_t s = 0; s < samples_.size(); ++s) {
    Sample sample;
    for (const xir::Op* input : cone.inputs)
      sample.push_back(inputs_.contains(input) ? (*samples_[s])[inputs_[input]]
                                               : Unpack(held_[input][s], input->data_type()));
    for (const xir::Op* old : spent) std::string().swap(held_[old][s].data);
    session.RunInto(ViewsOf(sample), results);
    for (size_t k = 0; k < outputs.size(); ++k) held_[outputs[k]].push_back(Pack(results[k]));
  }
  for (const xir::Op* old : spent) held_.erase(old);
  return held_[&op];
}

int64_t Walker::PeakBytes(const xir::Graph& graph) {
  std::unordered_map<const xir::Op*, size_t> readers;
  int64_t held = 0;
  int64_t peak = 1;
  for (const xir::Op& op : graph) {
    if (IsConstant(op)) continue;
    for (const xir::Op* producer : op.producers()) {
      if (!IsConstant(*producer) && ++readers[producer] == producer->users().size())
        held -= producer->output().bytes() / 2;
    }
    held += op.output().bytes() / 2;
    peak = std::max(peak, held);
  }
  return peak;
}

}  // namespace dpuforge::quantizer
