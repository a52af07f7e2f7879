#include "quantizer/equalize/step_search.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/interrupt.h"

namespace dpuforge::quantizer {
namespace {

constexpr std::array kStarts = {1.001, 0.6, 0.8, 1.25, 1.6, 2.1};
constexpr int kMaxSweeps = 6;
constexpr double kInexactPenalty = 1e4;

// What some tensors ask of a channel. The bounds are on the square of its unit.
struct Demand {
  double noise = 0;
  double low = 0;
  double high = INFINITY;

  Demand operator+(const Demand& other) const {
    return {noise + other.noise, std::max(low, other.low), std::min(high, other.high)};
  }
};

Demand DemandOf(const ScaledTensor::Entry& entry, double square_scale) {
  const double low = entry.need * entry.need * square_scale;
  return {entry.noise / square_scale, low, entry.exact ? low : INFINITY};
}

double SquareScale(int position) { return std::ldexp(1.0, 2 * position); }

struct Choice {
  double square;  // Of the unit.
  double cost;
};

Choice Choose(const ScaledChannel& channel, const Demand& demand) {
  const double limit = channel.limit * channel.limit;
  const double slope = limit > 0 ? channel.penalty / limit : 0;
  double square = demand.noise > 0 ? std::sqrt(channel.reading / demand.noise) : 0;
  if (slope > 0 && square > limit)
    square = std::max(limit, std::sqrt(channel.reading / (demand.noise + slope)));
  square = std::min(std::max(square, demand.low), demand.high);
  if (square <= 0) return {channel.unit * channel.unit, 0};
  return {square, demand.noise * (square + kInexactPenalty * std::max(demand.low - square, 0.0)) +
                      channel.reading / square + slope * std::max(square - limit, 0.0)};
}

// Moves each tensor's position while that helps. Returns whether any moved; `totals` gets the sum
// of all demands.
bool Sweep(std::span<ScaledTensor> tensors, std::span<const ScaledChannel> channels,
           std::vector<Demand>& totals) {
  CheckInterrupt();
  std::vector<std::vector<Demand>> later(tensors.size());
  totals.assign(channels.size(), {});
  for (size_t t = tensors.size(); t-- > 0;) {
    const double scale = SquareScale(tensors[t].position);
    for (const ScaledTensor::Entry& entry : tensors[t].entries) {
      later[t].push_back(totals[entry.channel]);
      totals[entry.channel] = totals[entry.channel] + DemandOf(entry, scale);
    }
  }
  totals.assign(channels.size(), {});
  bool moved = false;
  for (size_t t = 0; t < tensors.size(); ++t) {
    ScaledTensor& tensor = tensors[t];
    const auto cost_at = [&](int position) {
      const double scale = SquareScale(position);
      double cost = tensor.locked_noise / scale;
      for (size_t e = 0; const ScaledTensor::Entry& entry : tensor.entries)
        cost += Choose(channels[entry.channel],
                       totals[entry.channel] + later[t][e++] + DemandOf(entry, scale))
                    .cost;
      return cost;
    };
    double least = cost_at(tensor.position);
    for (const int direction : {1, -1}) {
      for (int next = tensor.position + direction; next >= tensor.lowest && next <= tensor.highest;
           next += direction) {
        const double cost = cost_at(next);
        if (!(cost < least * (1 - 1e-4))) break;
        least = cost;
        tensor.position = next;
        moved = true;
      }
    }
    const double scale = SquareScale(tensor.position);
    for (const ScaledTensor::Entry& entry : tensor.entries)
      totals[entry.channel] = totals[entry.channel] + DemandOf(entry, scale);
  }
  return moved;
}

}  // namespace

int FittingPosition(const ScaledTensor& tensor, std::span<const ScaledChannel> channels,
                    double slack) {
  double room = INFINITY;
  for (const ScaledTensor::Entry& entry : tensor.entries) {
    if (entry.need > 0) room = std::min(room, slack * channels[entry.channel].unit / entry.need);
  }
  return std::max(std::min(std::ilogb(room), tensor.highest), tensor.lowest);
}

void SearchSteps(std::span<ScaledTensor> tensors, std::span<ScaledChannel> channels) {
  double least = INFINITY;
  std::vector<int> best_positions;
  std::vector<Demand> best_totals;
  std::vector<Demand> totals;
  for (const double start : kStarts) {
    for (ScaledTensor& tensor : tensors) tensor.position = FittingPosition(tensor, channels, start);
    for (int sweep = 0; sweep < kMaxSweeps && Sweep(tensors, channels, totals);) ++sweep;
    double cost = 0;
    for (const ScaledTensor& tensor : tensors)
      cost += tensor.locked_noise / SquareScale(tensor.position);
    for (size_t c = 0; c < channels.size(); ++c) cost += Choose(channels[c], totals[c]).cost;
    if (!best_positions.empty() && !(cost < least)) continue;
    least = cost;
    best_totals = totals;
    best_positions.clear();
    for (const ScaledTensor& tensor : tensors) best_positions.push_back(tensor.position);
  }
  for (size_t t = 0; t < tensors.size(); ++t) tensors[t].position = best_positions[t];
  for (size_t c = 0; c < channels.size(); ++c) {
    channels[c].unit = std::sqrt(Choose(channels[c], best_totals[c]).square);
    channels[c].noise = best_totals[c].noise;
  }
}

}  // namespace dpuforge::quantizer
