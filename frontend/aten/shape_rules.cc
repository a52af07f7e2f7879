#include "frontend/aten/rules.h"
#include "op_registry/strides.h"

namespace dpuforge::frontend::aten {
namespace {

constexpr Aliasing kView = Aliasing::kAlways;
constexpr Aliasing kMayCopy = Aliasing::kWhereStridesAllow;

Results Same(const Node& n) { return n.self(); }

}  // namespace

std::vector<Rule> ShapeRules() {
  return {
      {"clone lift_fresh_copy", Same},
      {"alias detach", Same, kView},
      {"contiguous", Same, kMayCopy},
      {"dropout feature_dropout alpha_dropout feature_alpha_dropout", Same, kView},
      {"view _unsafe_view", [](const Node& n) { return Reshape(n.self(), n.IntList("size")); },
       kView},
      {"reshape", [](const Node& n) { return Reshape(n.self(), n.IntList("shape")); }, kMayCopy},
      {"flatten.using_ints",
       [](const Node& n) { return Flatten(n.self(), n.Int("start_dim", 0), n.Int("end_dim", -1)); },
       kMayCopy},
      {"unsqueeze", [](const Node& n) { return Unsqueeze(n.self(), n.Int("dim")); }, kView},
      {"squeeze.dim squeeze.dims",
       [](const Node& n) { return Squeeze(n.self(), n.IntList("dim")); }, kView},
      {"squeeze", [](const Node& n) { return Squeeze(n.self(), IdentityOrder(n.self().rank())); },
       kView},
      {"permute", [](const Node& n) { return Permute(n.self(), n.IntList("dims")); }, kView},
      {"transpose.int",
       [](const Node& n) { return SwapAxes(n.self(), n.Int("dim0"), n.Int("dim1")); }, kView},
      {"t", [](const Node& n) { return SwapAxes(n.self(), 0, -1); }, kView},
      {"cat concat concatenate",
       [](const Node& n) { return Concat(n.Tensors("tensors"), n.Int("dim", 0)); }},
      {"_assert_tensor_metadata _assert_scalar", [](const Node&) { return Results(); }},
  };
}

}  // namespace dpuforge::frontend::aten
