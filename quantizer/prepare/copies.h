// Gives a tensor more than 8 bits, by computing each of its channels several times.
//
// The copies are rounded a fraction of a step apart, and the layers that read them take their mean,
// so two copies halve the step. It pays most in a network's first layers, whose few channels hold
// both strong edges and faint texture.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "xir/graph.h"

namespace dpuforge::quantizer {

inline constexpr int kMaxCopies = 4;

// By the first convolution that makes the tensor: how often it makes each channel.
using Copies = std::map<std::string, int>;

// The convolution, and all ops that must have the same copies: the activations, pools, sums and
// products that follow it, and whatever else those read. Only convolutions make these tensors anew
// or read them otherwise. It is empty if they cannot have that many copies.
[[nodiscard]] std::vector<xir::Op*> CopiedOps(xir::Op& convolution, int copies);

// Throws Error for an entry that does not fit the graph.
void CopyChannels(xir::Graph& graph, const Copies& copies);

// What sets the copies of a layer's input or result apart: the share of a step for each channel.
[[nodiscard]] double InputDither(const xir::Op& layer, int channel);
[[nodiscard]] double OutputDither(const xir::Op& layer, int channel);

}  // namespace dpuforge::quantizer
