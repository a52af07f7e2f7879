#include "compiler/lower/siblings.h"

#include <map>
#include <numeric>
#include <span>

namespace dpuforge::compiler {
namespace {

// Steps of CONV for one pixel of one word. Parting the results takes about two, with its overhead.
constexpr int kLeastSteps = 6;

bool MayHaveSiblings(const Layer& layer, const dpu::Target& target) {
  return layer.mixes_channels() && !layer.alone && layer.weights.buffer == kConstantBuffer &&
         layer.rows.spread == 1 && layer.columns.spread == 1 &&
         layer.output.channels < target.lanes &&
         layer.weights.width * target.Words(layer.weights.channels) >= kLeastSteps;
}

bool AreAlike(const Layer& a, const Layer& b) {
  return a.inputs == b.inputs && a.rows == b.rows && a.columns == b.columns &&
         a.output.height == b.output.height && a.output.width == b.output.width &&
         a.stage.shift_bias == b.stage.shift_bias && a.stage.shift_cut == b.stage.shift_cut &&
         a.stage.activation == b.stage.activation;
}

void AddFamily(std::span<const Layer> family, Storage& storage, std::vector<Layer>& layers) {
  std::vector<int8_t> weights;
  std::vector<int8_t> biases;
  for (const Layer& sibling : family) {
    storage.CopyValues(sibling.weights, weights);
    storage.CopyValues(sibling.biases, biases);
  }
  const int channels = static_cast<int>(biases.size());
  Layer joined = family[0];
  joined.output =
      ViewOf(storage.AddTemporary({joined.output.height, joined.output.width, channels}));
  joined.weights = storage.AddKernels(weights, channels, joined.weights.width);
  joined.biases = storage.AddConstant(biases, 1, 1);
  layers.push_back(joined);
  for (int first = 0; const Layer& sibling : family) {
    const int own = sibling.output.channels;
    Layer& part = layers.emplace_back(Layer{
        .op = sibling.op, .inputs = {joined.output.Channels(0, own)}, .output = sibling.output});
    if (first > 0) {  // Only a convolution can move lanes.
      std::vector<int8_t> picks(static_cast<size_t>(own) * channels);
      for (int c = 0; c < own; ++c) picks[c * channels + first + c] = 1;
      part.unit = Layer::Unit::kConv;
      part.inputs = {joined.output};
      part.weights = storage.AddKernels(picks, own, 1);
      part.biases = storage.AddConstant(std::vector<int8_t>(own), 1, 1);
    }
    first += own;
  }
}

}  // namespace

std::vector<Layer> JoinSiblings(std::vector<Layer> layers, Storage& storage,
                                const dpu::Target& target) {
  // A sibling moves up to the first of its family, whose input it shares.
  std::vector<std::vector<Layer>> families;
  std::multimap<int, size_t> open;  // By the buffer that they read.
  for (Layer& layer : layers) {
    size_t own = families.size();
    if (MayHaveSiblings(layer, target)) {
      for (auto [other, end] = open.equal_range(layer.inputs[0].buffer); other != end; ++other) {
        const std::vector<Layer>& family = families[other->second];
        const int channels = std::accumulate(
            family.begin(), family.end(), layer.output.channels,
            [](int sum, const Layer& sibling) { return sum + sibling.output.channels; });
        if (channels <= target.lanes && AreAlike(family[0], layer)) own = other->second;
      }
      if (own == families.size()) open.emplace(layer.inputs[0].buffer, own);
    }
    if (own == families.size()) families.emplace_back();
    families[own].push_back(std::move(layer));
  }
  layers.clear();
  for (std::vector<Layer>& family : families) {
    if (family.size() == 1) {
      layers.push_back(std::move(family[0]));
    } else {
      AddFamily(family, storage, layers);
    }
  }
  return layers;
}

}  // namespace dpuforge::compiler
