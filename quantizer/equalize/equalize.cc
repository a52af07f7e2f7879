#include "quantizer/equalize/equalize.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "quantizer/equalize/channel_ties.h"
#include "quantizer/equalize/sensitivity.h"
#include "quantizer/equalize/step_search.h"
#include "quantizer/positions/positions.h"
#include "quantizer/positions/solver.h"
#include "quantizer/prepare/weights.h"

namespace dpuforge::quantizer {
namespace {

constexpr int kPasses = 3;
constexpr size_t kLocked = ChannelTies::kLocked;
// Our rounding takes back much of the error of weights and biases, and nearly all that meets a
// mean.
constexpr double kWeightNoise = 0.5;
constexpr double kBiasNoise = 0.3;
constexpr double kMeanShare = 0.05;
constexpr double kBiasLevels = 124;      // Leaves room for its correction.
constexpr double kSettledPenalty = 100;  // On leaving a range that will not be chosen again.
constexpr double kMaxUnit = 0x1p30;
constexpr double kRelu6 = 6;
constexpr double kPeerFactor = 8;
constexpr double kFewValues = 1024;
constexpr double kLargeMapPixels = 2000;

bool IsLargeMap(const TensorStatistics& seen) {
  return seen.values_per_channel() >= kLargeMapPixels * static_cast<double>(seen.samples());
}

// What a channel will reach on other data. The less has been seen of it, the closer that is to what
// its whole tensor reaches.
double RangeOf(const TensorStatistics& seen, int channel, Saturation saturation) {
  const double whole = std::max(-seen.histogram().min(), seen.histogram().max());
  const double peak = seen.Peak(channel);
  if (peak == 0) return whole;
  const double margin = saturation.outliers > 0 ? 1 : 1 + 1 / std::sqrt(seen.samples());
  const double spread = std::abs(seen.Mean(channel)) + 4 * std::sqrt(seen.Variance(channel));
  const double prior =
      std::min(16 * peak, whole * 4 / (seen.ShareNotZero(channel) * seen.values_per_channel()));
  const double range =
      std::min(whole, std::max({seen.Peak(channel, saturation.outliers) * margin, spread, prior}));
  return IsLargeMap(seen) ? std::min(range, std::max(spread, range * saturation.kept_share))
                          : range;
}

// The same for all channels of a crossing. A class's score, or any channel of which few values have
// been seen, may yet reach what those of about its size do.
std::vector<double> RangesOfPeers(const TensorStatistics& seen, int channels) {
  std::vector<double> ranges(channels);
  const double margin = 1 + 1 / std::sqrt(seen.samples());
  for (int c = 0; c < channels; ++c)
    ranges[c] = seen.Peak(c) > 0 ? seen.Peak(c) * margin : RangeOf(seen, c, {});
  std::vector<double> sorted = ranges;
  std::ranges::sort(sorted);
  for (double& range : ranges) range = *(std::ranges::upper_bound(sorted, kPeerFactor * range) - 1);
  return ranges;
}

// A layer with weights, in terms of the sets of its channels.
struct Link {
  const Int8Layer* layer;
  Kernels kernels;
  double levels;
  std::vector<size_t> inputs = {};
  std::vector<size_t> outputs = {};
  std::vector<float> peaks = {};    // Over the taps, by output and input; 0 under a dead input.
  std::vector<double> powers = {};  // Of the inputs, summed over the taps.
  int position = 0;                 // Of the weights.
  size_t group = kLocked;           // Of its outputs.
};

// Sets of channels that meet in tensors, and are therefore searched together.
struct Group {
  std::vector<size_t> sets;
  std::vector<size_t> maps;  // Those of `Equalizer::maps_`.
  std::vector<Link*> producers;
  std::vector<Link*> readers;
};

// Tensors whose entries name sets, as they are gathered.
class TensorDraft {
 public:
  void Add(size_t set, double need, double noise, bool exact = false) {
    if (set == kLocked) {
      tensor_.locked_noise += noise;
      if (need > 0) tensor_.highest = std::min(tensor_.highest, std::ilogb(1 / need));
      return;
    }
    ScaledTensor::Entry& entry = entries_.try_emplace(set, set, 0, 0).first->second;
    entry = {set, std::max(entry.need, need), entry.noise + noise, entry.exact || exact};
  }
  ScaledTensor& tensor() { return tensor_; }
  ScaledTensor Finish() {
    for (const auto& entry : entries_) tensor_.entries.push_back(entry.second);
    return std::move(tensor_);
  }

 private:
  ScaledTensor tensor_;
  std::map<size_t, ScaledTensor::Entry> entries_;
};

class Equalizer {
 public:
  Equalizer(const Model& model, std::span<const TensorStatistics> statistics, QuantInfo plain,
            Saturation saturation, const std::set<size_t>& crossings)
      : model_(model),
        plan_(model.plan),
        statistics_(statistics),
        info_(std::move(plain)),
        ties_(plan_, crossings),
        white_costs_(EstimateSensitivities(plan_, statistics, Noise::kWhite, crossings)),
        costs_(EstimateSensitivities(plan_, statistics, Noise::kSmooth, crossings)),
        channels_(ties_.size()),
        alike_(plan_.points.size()) {
    LockWhatMustStay();
    GatherMaps(saturation, crossings);
    for (const Int8Layer& layer : plan_.layers) {
      if (!layer.parameters.empty()) links_.push_back(MakeLink(layer));
    }
    FormGroups();
  }

  QuantInfo Run() {
    for (int pass = 0; pass < kPasses; ++pass) {
      for (const auto& [number, group] : groups_) Search(number, group, pass);
    }
    return Finish();
  }

 private:
  [[nodiscard]] bool EndsInRelu6(size_t point) const {
    const std::optional<size_t> layer = plan_.points[point].layer;
    return layer && plan_.layers[*layer].ops.activation == dpu::Activation::kRelu6;
  }

  void LockWhatMustStay() {
    for (size_t i = 0; i < plan_.points.size(); ++i) {
      if (!IsFreeToMove(model_, plan_.points[i])) ties_.Lock(i);
    }
    for (const Int8Layer& layer : plan_.layers) {
      if (KeepsWeights(model_, layer)) ties_.Lock(layer.output);
      for (const size_t input : layer.inputs) {
        if (KeepsWeights(model_, layer) || (layer.inputs.size() > 1 && EndsInRelu6(input)))
          ties_.Lock(input);
      }
    }
    // A ReLU6 either clamps at 6.0 or leaves that to saturation, in all channels alike.
    for (size_t i = 0; i < plan_.points.size(); ++i) {
      if (EndsInRelu6(i) && ties_.CountLocked(i) > 0) ties_.Lock(i);
    }
  }

  // The range of a curve's input beyond which saturation does no harm.
  [[nodiscard]] double RangeThrough(const Int8Layer& layer, int channel,
                                    Saturation saturation) const {
    const Curve& curve = *layer.curve();
    const double rising =
        curve.kind.gates ? RangeOf(statistics_[layer.output], channel, saturation) : 0;
    return std::max<double>(curve.reach, rising);
  }

  // Points that share a position are one map.
  void GatherMaps(Saturation saturation, const std::set<size_t>& crossings) {
    for (const Int8Layer& layer : plan_.layers) {
      if (layer.copies()) alike_.Join(layer.inputs[0], layer.output);
      for (const size_t input : layer.inputs) {
        if (layer.joins() && ties_.CountLocked(input) == 0) alike_.Join(input, layer.output);
      }
    }
    std::map<size_t, const Int8Layer*> curves;  // By the input that nothing else reads.
    for (const Int8Layer& layer : plan_.layers) {
      const Point& input = plan_.points[layer.inputs[0]];
      if (layer.curve() != nullptr && input.tensor->only_user() == &layer.head())
        curves[layer.inputs[0]] = &layer;
    }
    std::map<size_t, TensorDraft> drafts;
    for (size_t i = 0; i < plan_.points.size(); ++i) {
      const Point& point = plan_.points[i];
      TensorDraft& draft = drafts[alike_.Find(i)];
      const bool locked = ties_.CountLocked(i) > 0;
      if (locked)
        draft.tensor().highest = std::min(draft.tensor().highest, info_.activations.at(point.key));
      if (!locked && EndsInRelu6(i)) draft.tensor().lowest = dpu::kRelu6Position + 1;
      const bool rounds = !point.layer || !(plan_.layers[*point.layer].copies() ||
                                            plan_.layers[*point.layer].joins());
      const bool by_peers = crossings.contains(i) &&
                            (point.is_last || statistics_[i].values_per_channel() < kFewValues);
      const std::vector<double> of_peers =
          by_peers ? RangesOfPeers(statistics_[i], point.channels()) : std::vector<double>();
      for (int c = 0; c < point.channels(); ++c) {
        const size_t set = ties_.SetOf(i, c);
        double range =
            by_peers ? of_peers[c]
                     : RangeOf(statistics_[i], c,
                               point.is_last || EndsInRelu6(i) ? Saturation{saturation.outliers}
                                                               : saturation);
        if (const auto reader = curves.find(i); reader != curves.end())
          range = std::min(range, RangeThrough(*reader->second, c, saturation));
        const bool exact = EndsInRelu6(i) && statistics_[i].Peak(c, saturation.outliers) >= kRelu6;
        draft.Add(set, set == kLocked ? 0 : range / INT8_MAX, rounds ? white_costs_[i][c] : 0,
                  exact);
      }
    }
    for (auto& [first, draft] : drafts) {
      if (ScaledTensor map = draft.Finish(); !map.entries.empty()) maps_[first] = std::move(map);
    }
  }

  Link MakeLink(const Int8Layer& layer) {
    Link link = {&layer, Kernels(layer), model_.SchemeOf(layer, 0).levels().second};
    const Kernels& kernels = link.kernels;
    const TensorStatistics& input = statistics_[layer.inputs[0]];
    std::vector<float> alive;
    for (int i = 0; i < kernels.in_channels; ++i) {
      const int c = i % plan_.points[layer.inputs[0]].channels();
      link.inputs.push_back(ties_.SetOf(layer.inputs[0], c));
      link.powers.push_back(kWeightNoise * kernels.window.taps() *
                            (input.Variance(c) + kMeanShare * input.Mean(c) * input.Mean(c)));
      alive.push_back(input.Peak(c) > 0 ? 1 : 0);
    }
    const std::span<const float> weights = ConstantValues<float>(*layer.parameters[0].tensor);
    const int depth = kernels.group_inputs();
    link.peaks.resize(static_cast<size_t>(kernels.out_channels) * depth);
    for (int o = 0; o < kernels.out_channels; ++o) {
      link.outputs.push_back(ties_.SetOf(layer.output, o));
      float* peaks = &link.peaks[static_cast<size_t>(o) * depth];
      const float* counts = &alive[kernels.FirstInput(o)];
      for (int first = 0; first < kernels.size(); first += depth) {
        const float* tap = &weights[kernels.First(o) + first * kernels.step()];
        for (int i = 0; i < depth; ++i) peaks[i] = std::max(peaks[i], std::abs(tap[i]) * counts[i]);
      }
    }
    return link;
  }

  // Also gives each set its first unit: the one that fills the maps.
  void FormGroups() {
    DisjointSets joined(ties_.size());
    std::vector<double> units(ties_.size());
    for (const auto& [first, map] : maps_) {
      const double most = std::ranges::max(map.entries, {}, &ScaledTensor::Entry::need).need;
      const double scale = std::max(std::min(most > 0 ? 1 / most : 1, std::ldexp(1.0, map.highest)),
                                    std::ldexp(1.0, map.lowest));
      for (const ScaledTensor::Entry& entry : map.entries) {
        joined.Join(entry.channel, map.entries[0].channel);
        units[entry.channel] = std::max(units[entry.channel], entry.need * scale);
      }
    }
    for (size_t set = kLocked + 1; set < units.size(); ++set)
      channels_[set].unit = units[set] > 0 ? units[set] : 1;
    for (const auto& [first, map] : maps_) {
      Group& group = groups_[joined.Find(map.entries[0].channel)];
      group.maps.push_back(first);
      for (const ScaledTensor::Entry& entry : map.entries) group.sets.push_back(entry.channel);
    }
    for (auto& [number, group] : groups_) {
      std::ranges::sort(group.sets);
      group.sets.erase(std::ranges::unique(group.sets).begin(), group.sets.end());
    }
    for (Link& link : links_) {
      link.group = joined.Find(std::ranges::max(link.outputs));
      if (link.group != kLocked) groups_[link.group].producers.push_back(&link);
      if (const size_t read = joined.Find(std::ranges::max(link.inputs)); read != kLocked)
        groups_[read].readers.push_back(&link);
    }
  }

  [[nodiscard]] ScaledTensor WeightsOf(const Link& link) const {
    const int depth = link.kernels.group_inputs();
    std::vector<float> units;
    std::vector<double> powers(link.kernels.groups);
    for (const size_t set : link.inputs) {
      const double unit = channels_[set].unit;
      powers[units.size() / depth] += link.powers[units.size()] / (unit * unit);
      units.push_back(static_cast<float>(unit));
    }
    TensorDraft draft;
    for (int o = 0; o < link.kernels.out_channels; ++o) {
      const float* peaks = &link.peaks[static_cast<size_t>(o) * depth];
      const float* of_inputs = &units[link.kernels.FirstInput(o)];
      const float most = std::transform_reduce(
          peaks, peaks + depth, of_inputs, 0.0F, [](float a, float b) { return std::max(a, b); },
          std::multiplies());
      // Weights of zero are exact.
      draft.Add(
          link.outputs[o], most / link.levels,
          most > 0 ? costs_[link.layer->output][o] * powers[o / link.kernels.group_outputs()] : 0);
    }
    return draft.Finish();
  }

  [[nodiscard]] ScaledTensor BiasOf(const Link& link) const {
    TensorDraft draft;
    for (size_t o = 0;
         const float bias : ConstantValues<float>(*link.layer->parameters[1].tensor)) {
      draft.Add(link.outputs[o], std::abs(bias) / kBiasLevels,
                kBiasNoise * costs_[link.layer->output][o]);
      ++o;
    }
    return draft.Finish();
  }

  // Tells the channels that `link` reads what their units cost it.
  void AddReader(Link& link, double penalty_factor) {
    if (link.group == kLocked) link.position = FittingPosition(WeightsOf(link), channels_);
    const Kernels& kernels = link.kernels;
    const int depth = kernels.group_inputs();
    const double step = std::ldexp(1.0, -link.position);
    std::vector<double> noises(kernels.groups);
    std::vector<float> fullness(
        kernels.in_channels);  // Of the range, by the largest weight at unit 1.
    std::vector<int> fullest(kernels.in_channels);
    for (int o = 0; o < kernels.out_channels; ++o) {
      const double true_step = step * channels_[link.outputs[o]].unit;
      noises[o / kernels.group_outputs()] += costs_[link.layer->output][o] * true_step * true_step;
      const auto scale = static_cast<float>(1 / (true_step * link.levels));
      const float* peaks = &link.peaks[static_cast<size_t>(o) * depth];
      for (int i = kernels.FirstInput(o), k = 0; k < depth; ++i, ++k) {
        fullest[i] = peaks[k] * scale > fullness[i] ? o : fullest[i];
        fullness[i] = std::max(fullness[i], peaks[k] * scale);
      }
    }
    double whole = 0;
    for (int i = 0; i < kernels.in_channels; ++i)
      whole += noises[i / depth] * link.powers[i] / std::pow(channels_[link.inputs[i]].unit, 2);
    for (int i = 0; i < kernels.in_channels; ++i) {
      if (link.inputs[i] == kLocked || fullness[i] == 0) continue;
      ScaledChannel& channel = channels_[link.inputs[i]];
      channel.reading += noises[i / depth] * link.powers[i];
      if (channel.limit > 0 && channel.limit * fullness[i] <= 1) continue;
      // The output's unit has to grow with it. If that is locked, all the weights lose a bit.
      const size_t output = link.outputs[fullest[i]];
      channel.limit = 1 / fullness[i];
      channel.penalty =
          penalty_factor * (output == kLocked
                                ? 3 * whole
                                : channels_[output].noise * std::pow(channels_[output].unit, 2));
    }
  }

  // The first pass does not look at the readers, which have no positions yet.
  void Search(size_t number, const Group& group, int pass) {
    for (const size_t set : group.sets)
      channels_[set] = {.unit = channels_[set].unit, .noise = channels_[set].noise};
    for (Link* reader : pass > 0 ? group.readers : std::vector<Link*>())
      AddReader(*reader, pass == kPasses - 1 && reader->group <= number ? kSettledPenalty : 1);
    std::vector<ScaledTensor> tensors;
    tensors.reserve(group.maps.size() + 2 * group.producers.size());
    for (const size_t map : group.maps) tensors.push_back(maps_.at(map));
    for (const Link* producer : group.producers) tensors.push_back(WeightsOf(*producer));
    for (const Link* producer : group.producers) {
      if (producer->layer->parameters.size() > 1) tensors.push_back(BiasOf(*producer));
    }
    for (ScaledTensor& tensor : tensors) {
      for (ScaledTensor::Entry& entry : tensor.entries)
        entry.channel = std::ranges::lower_bound(group.sets, entry.channel) - group.sets.begin();
    }
    std::vector<ScaledChannel> channels;
    channels.reserve(group.sets.size());
    for (const size_t set : group.sets) channels.push_back(channels_[set]);
    SearchSteps(tensors, channels);
    for (size_t c = 0; const size_t set : group.sets) {
      channels_[set] = channels[c++];
      channels_[set].unit = std::clamp(channels_[set].unit, 1 / kMaxUnit, kMaxUnit);
    }
    auto next = tensors.begin();
    for (const size_t map : group.maps) maps_.at(map).position = next++->position;
    for (Link* producer : group.producers) producer->position = next++->position;
  }

  QuantInfo Finish() {
    for (size_t i = 0; i < plan_.points.size(); ++i) {
      const Point& point = plan_.points[i];
      if (const auto map = maps_.find(alike_.Find(i)); map != maps_.end())
        info_.activations[point.key] = map->second.position;
      if (ties_.CountLocked(i) == point.channels()) continue;
      for (int c = 0; c < point.channels(); ++c)
        info_.gains[point.key].push_back(static_cast<float>(1 / channels_[ties_.SetOf(i, c)].unit));
    }
    constexpr double kSlack = 1.01;
    for (const Link& link : links_) {
      if (link.group == kLocked && std::ranges::max(link.inputs) == kLocked) continue;
      const std::vector<Point>& parameters = link.layer->parameters;
      info_.parameters[parameters[0].key] = FittingPosition(WeightsOf(link), channels_, kSlack);
      if (parameters.size() > 1)
        info_.parameters[parameters[1].key] = FittingPosition(BiasOf(link), channels_, kSlack);
    }
    SolvePositions(plan_, info_);
    return std::move(info_);
  }

  const Model& model_;
  const Int8Plan& plan_;
  std::span<const TensorStatistics> statistics_;
  QuantInfo info_;
  ChannelTies ties_;
  Sensitivities white_costs_;
  Sensitivities costs_;                  // Of smooth noise.
  std::vector<ScaledChannel> channels_;  // By set.
  DisjointSets alike_;                   // Points with one position.
  std::map<size_t, ScaledTensor> maps_;  // By their first point.
  std::vector<Link> links_;
  std::map<size_t, Group> groups_;  // By their first set, which puts producers first.
};

}  // namespace

QuantInfo Equalize(const Model& model, std::span<const TensorStatistics> statistics,
                   QuantInfo plain, Saturation saturation, const std::set<size_t>& crossings) {
  return Equalizer(model, statistics, std::move(plain), saturation, crossings).Run();
}

bool HasLargeMaps(std::span<const TensorStatistics> statistics) {
  return std::ranges::any_of(statistics, IsLargeMap);
}

std::set<size_t> UnevenCrossings(const Int8Plan& plan,
                                 std::span<const TensorStatistics> statistics) {
  constexpr float kUneven = 4;
  std::set<size_t> uneven;
  for (size_t i = 0; i < plan.points.size(); ++i) {
    const Point& point = plan.points[i];
    if (!point.is_exchanged()) continue;
    float least = INFINITY;
    float most = 0;
    for (int c = 0; c < point.channels(); ++c) {
      const float peak = statistics[i].Peak(c);
      if (peak > 0) least = std::min(least, peak);
      most = std::max(most, peak);
    }
    if (most > (point.is_last ? kPeerFactor : kUneven) * least) uneven.insert(i);
  }
  return uneven;
}

}  // namespace dpuforge::quantizer
