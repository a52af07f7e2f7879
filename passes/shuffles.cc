// Finds channel shuffles and pixel shuffles, however reshapes, transposes and gathers spell them.
// A chain of such ops is run on the indices of its input, and judged by where they land.
#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>

#include "op_registry/numeric/strides.h"
#include "op_registry/registry.h"
#include "op_registry/rewrite.h"
#include "passes/passes.h"

namespace dpuforge::passes {
namespace {

constexpr size_t kMaxChain = 10;
constexpr int kMaxFactor = 8;

using Indices = std::vector<int32_t>;

bool Moves(const xir::Op& op) {
  const std::string& type = op.type();
  return op.data_type() == xir::kFloat32 &&
         (type == "reshape" || type == "transpose" || type == "strided_slice" ||
          type == "gather-channels" || (type == "take" && IsConstant(op.input(1))));
}

// Whether the op keeps the chain off the DPU.
bool Scrambles(const xir::Op* op) {
  return op->type() == "take" || (op->type() == "transpose" && op->rank() != 4);
}

// A float kernel that only moves elements will move any four bytes.
Indices Follow(const xir::Op& op, Indices indices) {
  const OpDef& def = *FindOpDef(op.type());
  if (def.is_view()) return indices;
  std::vector<const void*> inputs = {indices.data()};
  if (op.type() == "take") inputs.push_back(ConstantBytes(op.input(1)).view().data());
  Indices moved(op.output().elements());
  ThreadPool pool;
  def.prepare(op)({inputs, moved.data(), pool});
  return moved;
}

// A tensor of rank 4 seen as [N, H, W, C].
struct MapView {
  MapView(const xir::Op& op, const xir::Ints& order)
      : order(order),
        shape(Permuted(op.shape(), order)),
        strides(Permuted(DenseStrides(op.shape()), order)) {}

  [[nodiscard]] int64_t At(int image, int row, int column, int channel) const {
    return image * strides[0] + row * strides[1] + column * strides[2] + channel * strides[3];
  }

  xir::Ints order;
  xir::Shape shape;
  Strides strides;
};

// Each cell of `up` x `up` pixels of the result comes from one cell of `down` x `down` pixels of
// the source. `channels` counts the elements of both cells in the order of `pixel-shuffle`.
struct Shuffle {
  int up;
  int down;
  xir::Ints channels = {};
};

std::optional<Shuffle> Match(const MapView& from, const MapView& to, const Indices& indices) {
  const int up = std::max(to.shape[1] / from.shape[1], 1);
  const int down = std::max(from.shape[1] / to.shape[1], 1);
  if (from.shape[0] != to.shape[0] || std::max(up, down) > kMaxFactor ||
      int64_t{from.shape[1]} * up != int64_t{to.shape[1]} * down ||
      int64_t{from.shape[2]} * up != int64_t{to.shape[2]} * down) {
    return std::nullopt;
  }
  Shuffle shuffle = {up, down};
  for (int k = 0; k < to.shape[3] * up * up; ++k) {
    const int32_t first = indices[to.At(0, k / up % up, k % up, k / up / up)];
    const auto along = [&](int axis) {
      return static_cast<int>(first / from.strides[axis] % from.shape[axis]);
    };
    if (along(0) != 0 || along(1) >= down || along(2) >= down) return std::nullopt;
    shuffle.channels.push_back((along(3) * down + along(1)) * down + along(2));
    for (int line = 0; line < to.shape[0] * to.shape[1] / up; ++line) {
      const int image = line / (to.shape[1] / up);
      const int y = line % (to.shape[1] / up);
      for (int x = 0; x < to.shape[2] / up; ++x) {
        if (indices[to.At(image, y * up + k / up % up, x * up + k % up, k / up / up)] !=
            first + from.At(image, y * down, x * down, 0)) {
          return std::nullopt;
        }
      }
    }
  }
  return shuffle;
}

xir::Op& PickChannels(xir::Op& map, const xir::Ints& channels, Builder& builder) {
  const int step = channels.size() > 1 ? channels[1] - channels[0] : 1;
  if (step < 1 || std::ranges::adjacent_find(
                      channels, [&](int a, int b) { return b - a != step; }) != channels.end())
    return builder.Add("gather-channels", {&map}, {{"channels", channels}});
  if (std::ssize(channels) == map.shape()[3]) return map;
  xir::Ints end = map.shape();
  end[3] = channels.back() + 1;
  return builder.Add("strided_slice", {&map},
                     {{"begin", xir::Ints{0, 0, 0, channels[0]}},
                      {"end", end},
                      {"strides", xir::Ints{1, 1, 1, step}}});
}

xir::Op& Apply(const Shuffle& shuffle, xir::Op& map, Builder& builder) {
  const auto scale = [&](xir::Op& x, int factor, bool upscale) -> xir::Op& {
    return factor == 1
               ? x
               : builder.Add("pixel-shuffle", {&x}, {{"scale", factor}, {"upscale", upscale}});
  };
  return scale(PickChannels(scale(map, shuffle.down, false), shuffle.channels, builder), shuffle.up,
               true);
}

// `chain` ends in the op to replace, and is listed from there.
xir::Op* ReplaceChain(std::span<xir::Op* const> chain, Builder& builder) {
  xir::Op& source = chain.back()->input();
  if (source.rank() != 4 || std::ranges::none_of(chain, Scrambles)) return nullptr;
  Indices indices(source.output().elements());
  std::iota(indices.begin(), indices.end(), 0);
  for (const xir::Op* op : std::views::reverse(chain)) indices = Follow(*op, std::move(indices));
  const std::array<xir::Ints, 2> layouts = {{{0, 1, 2, 3}, {0, 2, 3, 1}}};
  for (const xir::Ints& before : layouts) {
    for (const xir::Ints& after : layouts) {
      if (const auto shuffle = Match({source, before}, {*chain[0], after}, indices))
        return &builder.Transpose(Apply(*shuffle, builder.Transpose(source, before), builder),
                                  InverseOrder(after));
    }
  }
  return nullptr;
}

xir::Op* FindShuffle(xir::Op& op, Builder& builder) {
  if (op.rank() != 4 ||
      std::ranges::all_of(op.users(), [](const xir::Op* user) { return Moves(*user); }))
    return nullptr;
  std::vector<xir::Op*> chain;
  for (xir::Op* link = &op; Moves(*link) && chain.size() < kMaxChain; link = &link->input())
    chain.push_back(link);
  for (; !chain.empty(); chain.pop_back()) {
    if (xir::Op* replacement = ReplaceChain(chain, builder)) return replacement;
  }
  return nullptr;
}

}  // namespace

void RecognizeShuffles(xir::Graph& graph) { Sweep(graph, {FindShuffle}); }

}  // namespace dpuforge::passes
