// Enlarges the tokens of a running sum that are always small, as a class token may be.
//
// A LayerNorm brings such a token to the size of the others, together with its noise. It also
// undoes any gain on a token, so a sum that only LayerNorms read may have one for each.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "xir/graph.h"

namespace dpuforge::quantizer {

inline constexpr float kMaxTokenGain = 16;

// By the first sum of a chain: a whole number for each token.
using TokenGains = std::map<std::string, std::vector<float>>;

// The chain of sums that starts at `first`. It is empty unless their tokens can have gains.
[[nodiscard]] std::vector<xir::Op*> SumsOfTokens(xir::Op& first);

// Multiplies all that is added to each chain. Throws Error for an entry that does not fit.
void GainTokens(xir::Graph& graph, const TokenGains& gains);

}  // namespace dpuforge::quantizer
