// Proves from a graph's structure that the rows of its inputs do not affect each other.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>

#include "xir/graph.h"

namespace dpuforge::passes {

// Position i along `axis` belongs to sample (i / inner) % samples.
struct SampleAxis {
  int axis = 0;
  int inner = 1;
  bool operator==(const SampleAxis&) const = default;
};

struct SampleFlow {
  enum class Verdict : uint8_t {
    kApart,    // Every sample goes through the same computation, on its own.
    kMixed,    // An op works across samples, or treats them differently.
    kUnknown,  // That depends on indices which are computed at run time.
  };
  Verdict verdict = Verdict::kApart;
  std::unordered_map<const xir::Op*, SampleAxis> axes = {};  // Of the ops that hold all samples.
  // Whether smaller shapes alone turn it into the graph of one sample.
  bool scales = true;
};

// The samples are the rows of the inputs that have `samples` rows. A custom op cannot be seen into:
// it is taken to keep a leading axis of samples, and the graph then never `scales`.
[[nodiscard]] SampleFlow FollowSamples(const xir::Graph& graph, int samples);

// Whether a tensor that holds no samples has the same values at the place of each.
[[nodiscard]] bool RepeatsForSamples(const xir::Op& op, const SampleAxis& at, int samples);

// Marks a graph whose samples are apart, but which only a new export can give batch size 1.
inline constexpr std::string_view kSamplesApartAttr = "samples_apart";

}  // namespace dpuforge::passes
