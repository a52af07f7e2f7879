#include "quantizer/equalize/channel_ties.h"

#include <cmath>

#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {
namespace {

std::vector<size_t> FirstChannels(const Int8Plan& plan) {
  std::vector<size_t> firsts = {ChannelTies::kLocked + 1};
  for (const Point& point : plan.points) firsts.push_back(firsts.back() + point.channels());
  return firsts;
}

}  // namespace

ChannelFlow FlowOf(const Int8Plan& plan, const Int8Layer& layer, size_t operand) {
  ChannelFlow flow = layer.ops.form().channels(layer.head(), operand);
  if (layer.head().input(operand).shape().back() != plan.points[layer.inputs[operand]].channels())
    flow = {.is_factor = flow.is_factor};  // A reshape has mixed the channels.
  return flow;
}

ChannelTies::ChannelTies(const Int8Plan& plan, const std::set<size_t>& crossings)
    : plan_(plan), firsts_(FirstChannels(plan)), sets_(firsts_.back()) {
  for (size_t i = 0; i < plan.points.size(); ++i) {
    if (plan.points[i].is_exchanged() && !crossings.contains(i)) Lock(i);
  }
  for (const Int8Layer& layer : plan.layers) Tie(layer);
}

void ChannelTies::Tie(const Int8Layer& layer) {
  if (!layer.parameters.empty()) {
    if (layer.head().input().shape().back() % plan_.points[layer.inputs[0]].channels() != 0)
      Lock(layer.inputs[0]);
    return;
  }
  for (size_t operand = 0; operand < layer.inputs.size(); ++operand) {
    const auto [sources, is_factor, is_undone] = FlowOf(plan_, layer, operand);
    if (sources.empty() && !is_undone) Lock(layer.inputs[operand]);
    if (sources.empty() && !is_factor) Lock(layer.output);
    for (size_t c = 0; c < sources.size(); ++c) {
      if (sources[c] >= 0)
        sets_.Join(firsts_[layer.output] + c, firsts_[layer.inputs[operand]] + sources[c]);
    }
  }
}

int ChannelTies::CountLocked(size_t point) {
  int count = 0;
  for (int c = 0; c < plan_.points[point].channels(); ++c)
    count += SetOf(point, c) == kLocked ? 1 : 0;
  return count;
}

void ChannelTies::Lock(size_t point) {
  for (size_t channel = firsts_[point]; channel < firsts_[point + 1]; ++channel)
    sets_.Join(kLocked, channel);
}

std::set<size_t> ScaledCrossings(const Int8Plan& plan, const QuantInfo& info) {
  std::set<size_t> crossings;
  for (size_t i = 0; i < plan.points.size(); ++i) {
    if (plan.points[i].is_exchanged() && info.gains.contains(plan.points[i].key))
      crossings.insert(i);
  }
  return crossings;
}

void CheckGains(const Int8Plan& plan, const QuantInfo& info) {
  ChannelTies ties(plan, ScaledCrossings(plan, info));
  std::vector<float> of_set(ties.size());
  of_set[ChannelTies::kLocked] = 1;
  for (size_t i = 0; i < plan.points.size(); ++i) {
    const Point& point = plan.points[i];
    const auto given = info.gains.find(point.key);
    bool fits = given == info.gains.end() || std::ssize(given->second) == point.channels();
    for (int c = 0;
         const float gain : fits ? GainsOf(info, point, point.channels()) : std::vector<float>()) {
      float& shared = of_set[ties.SetOf(i, c++)];
      fits = fits && std::isnormal(gain) && gain > 0 && (shared == 0 || shared == gain);
      shared = gain;
    }
    if (!fits)
      throw Error("the gains of '{}' do not fit the model; run calib mode again", point.key);
  }
}

}  // namespace dpuforge::quantizer
