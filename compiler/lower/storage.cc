#include "compiler/lower/storage.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/arena.h"
#include "op_registry/attributes.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/numeric/array.h"

namespace dpuforge::compiler {
namespace {

constexpr int64_t kMarginBytes = 32;  // An augmented pixel has no more.

bool IsSlice(const xir::Op& op) { return op.type() == "strided_slice-fix"; }
bool IsReshape(const xir::Op& op) { return op.type() == "reshape-fix"; }

// Only a dense tensor can be read in another shape.
bool Suits(const Place& place, const xir::Op& op) {
  return place.AsView() &&
         (place.is_dense() ||
          std::ranges::none_of(op.users(), [](const xir::Op* user) { return IsReshape(*user); }));
}

// The tensor that the first of `pieces` are, if they are its slices along `axis` and in order.
const xir::Op* Rejoined(std::span<xir::Op* const> pieces, int axis, const xir::Op& concat) {
  if (!IsSlice(*pieces[0])) return nullptr;
  const xir::Op& whole = pieces[0]->input();
  int next = 0;
  for (const xir::Op* piece : pieces) {
    if (!IsSlice(*piece) || &piece->input() != &whole || RescaleShift(whole, *piece) != 0 ||
        RescaleShift(whole, concat) != 0) {
      return nullptr;
    }
    const Move move = MovesOf(*piece).blocks[0];
    for (int i = 0; i < whole.rank(); ++i) {
      const bool fits = i == axis ? move[i].from == next : move[i].count == whole.shape()[i];
      if (!fits || move[i].from_step != 1) return nullptr;
    }
    next += move[axis].count;
    if (next == whole.shape()[axis]) return &whole;
  }
  return nullptr;
}

std::string StoredWeights(const xir::Op& conv) {
  const xir::Op& weights = conv.input(0, "weights");
  const std::string_view plain = ConstantBytes(weights).view();
  const std::vector<int> order = StoredTapOrder(ReadWindow(conv));
  const size_t tap_bytes = weights.shape()[3];
  std::string stored;
  for (size_t kernel = 0; kernel < plain.size(); kernel += order.size() * tap_bytes) {
    for (const int tap : order) stored += plain.substr(kernel + tap * tap_bytes, tap_bytes);
  }
  return stored;
}

Place Dense(int buffer, int64_t offset, const xir::Shape& shape) {
  return {buffer, offset, shape, DenseStrides(shape)};
}

}  // namespace

Place Place::Along(int axis, int first, int count, int step) const {
  Place part = *this;
  part.offset += first * strides[axis];
  part.shape[axis] = count;
  part.strides[axis] *= count > 1 ? step : 1;
  return part;
}

Place Place::Source(const Move& move) const {
  Place part = *this;
  for (int axis = 0; const AxisMove& m : move)
    part = part.Along(axis++, m.from, m.count, m.from_step);
  return part;
}

Place Place::Destination(const Move& move) const {
  Place part = *this;
  for (int axis = 0; const AxisMove& m : move) part = part.Along(axis++, m.to, m.count, m.to_step);
  return part;
}

Place Place::BroadcastTo(const xir::Shape& larger) const {
  Place result = {buffer, offset, larger, Strides(larger.size())};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) result.strides[axis + larger.size() - shape.size()] = strides[axis];
  }
  return result;
}

Place Place::Reshaped(const xir::Shape& other) const { return Dense(buffer, offset, other); }

bool Place::is_dense() const {
  const Strides dense = DenseStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

std::optional<View> Place::AsView() const {
  const int rank = static_cast<int>(shape.size());
  View view = {.buffer = buffer, .offset = offset, .channels = shape.back()};
  view.width = rank > 1 ? shape[rank - 2] : 1;
  view.pixel_step = view.width > 1 ? strides[rank - 2] : view.channels;
  view.row_step = view.width * view.pixel_step;
  for (int axis = rank - 3; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    if (view.height == 1) view.row_step = strides[axis];
    if (strides[axis] != view.height * view.row_step) return std::nullopt;
    view.height *= shape[axis];
  }
  if ((view.channels > 1 && strides.back() != 1) || view.pixel_step < 0 || view.row_step < 0)
    return std::nullopt;
  return view;
}

View ViewOf(const Place& place) {
  const std::optional<View> view = place.AsView();
  if (!view) throw InternalError("a tensor's strides fit no view");
  return *view;
}

View Storage::ViewOf(const xir::Op& op) const { return compiler::ViewOf(PlaceOf(op)); }

Storage::Storage(std::span<xir::Op* const> ops, const dpu::Target& target)
    : constants_(target.lanes) {
  PlaceConstants(ops);
  PlacePorts(ops);
  // Backwards, a tensor is offered the place where its reader needs it.
  for (const xir::Op* op : std::views::reverse(ops)) {
    if (!places_.contains(op)) {
      if (IsSlice(*op) || IsReshape(*op) || op->type() == "download") continue;
      places_[op] = AddTemporary(op->shape());
    }
    if (op->type() == "concat-fix") PlacePieces(*op);
    if (IsReshape(*op) && PlaceOf(*op).is_dense())
      Offer(op->input(), PlaceOf(*op).Reshaped(op->input().shape()));
  }
  for (const xir::Op* op : ops) {
    if (places_.contains(op)) continue;
    const std::optional<Place> alias = Alias(*op);
    places_[op] = alias ? *alias : AddTemporary(op->shape());
  }
}

void Storage::Offer(const xir::Op& op, const Place& place) {
  if (Suits(place, op)) places_.try_emplace(&op, place);
}

void Storage::PlacePieces(const xir::Op& concat) {
  const int axis = AxisOf(concat);
  const Place whole = PlaceOf(concat);
  int first = 0;
  for (size_t index = 0; const xir::Op* piece : concat.inputs()) {
    if (const xir::Op* parent = Rejoined(concat.inputs().subspan(index++), axis, concat))
      Offer(*parent, whole.Along(axis, first, parent->shape()[axis]));
    if (RescaleShift(*piece, concat) == 0)
      Offer(*piece, whole.Along(axis, first, piece->shape()[axis]));
    first += piece->shape()[axis];
  }
}

std::optional<Place> Storage::Alias(const xir::Op& op) const {
  const Place& input = PlaceOf(op.input());
  if (!IsSlice(op)) return input.Reshaped(op.shape());
  Place slice = input.Source(MovesOf(op).blocks[0]);
  if (RescaleShift(op.input(), op) != 0 || !Suits(slice, op)) return std::nullopt;
  return slice;
}

Place Storage::AddBuffer(Region region, const xir::Shape& shape) {
  buffers_.push_back({region, xir::ElementCount(shape)});
  return Dense(static_cast<int>(buffers_.size()) - 1, 0, shape);
}

void Storage::CopyValues(const View& view, std::vector<int8_t>& values) const {
  for (int row = 0; row < view.height; ++row) {
    for (int column = 0; column < view.width; ++column) {
      const std::string_view bytes =
          constants_.bytes().substr(view.At(row, column, 0), view.channels);
      values.insert(values.end(), bytes.begin(), bytes.end());
    }
  }
}

bool Storage::CanGrow(const View& row) const {
  return row.buffer != kConstantBuffer && row.At(0, row.width, 0) >= buffers_[row.buffer].bytes;
}

void Storage::Grow(const View& view) {
  Buffer& buffer = buffers_[view.buffer];
  buffer.spare_bytes = std::max(buffer.spare_bytes, view.end() - buffer.bytes);
}

View Storage::AddBytes(std::span<const int8_t> values, int height, int width, int kernels) {
  const int64_t offset =
      constants_.AddKernels({reinterpret_cast<const char*>(values.data()), values.size()}, kernels);
  const int channels = static_cast<int>(std::ssize(values) / height / width);
  return compiler::ViewOf(Dense(kConstantBuffer, offset, {height, width, channels}));
}

View Storage::AddConstant(std::span<const int8_t> values, int height, int width) {
  return AddBytes(values, height, width, 0);
}

View Storage::AddKernels(std::span<const int8_t> values, int height, int width) {
  return AddBytes(values, height, width, height);
}

void Storage::PlaceConstants(std::span<xir::Op* const> ops) {
  for (const xir::Op* op : ops) {
    if (!IsConvolution(*op)) continue;
    const xir::Op& weights = op->input(0, "weights");
    const xir::Shape& shape = weights.shape();
    const int kernels = ReadConvShape(*op).depthwise ? 0 : shape[0];
    const Place stored =
        Dense(kConstantBuffer, constants_.AddKernels(StoredWeights(*op), kernels), shape);
    const View biases = AddConstant(StoredBiases(*op), 1, 1);
    parameters_[op] = {compiler::ViewOf(stored.Reshaped({shape[0], shape[1] * shape[2], shape[3]})),
                       biases};
    // Any other reader needs them in their own order.
    if (std::ranges::all_of(weights.users(), [&](const xir::Op* user) {
          return IsConvolution(*user) && &user->input() != &weights;
        }))
      places_.try_emplace(&weights, stored);
    for (const xir::Op* bias : op->inputs("bias"))
      places_.try_emplace(bias, Dense(kConstantBuffer, biases.offset, bias->shape()));
  }
  for (const xir::Op* op : ops) {
    if (IsConstant(*op) && !places_.contains(op))
      places_[op] = Dense(kConstantBuffer, constants_.Add(ConstantBytes(*op).view()), op->shape());
  }
}

// AMD's runtime copies ports as dense blocks, and may rebase their regions.
void Storage::PlacePorts(std::span<xir::Op* const> ops) {
  const std::unordered_set<const xir::Op*> inside(ops.begin(), ops.end());
  for (const xir::Op* op : ops) {
    if (op->type() == "upload") places_[op] = AddBuffer(kInputs, op->shape());
    const bool leaves =
        op->users().empty() || !std::ranges::all_of(op->users(), [&](const xir::Op* user) {
          return inside.contains(user);
        });
    const xir::Op* result = op->type() == "download" ? &op->input() : op;
    if (leaves && !places_.contains(result)) places_[result] = AddBuffer(kOutputs, op->shape());
  }
}

void Storage::AssignAddresses(std::span<const BufferUse> uses) {
  std::array<int64_t, kUsedRegions> margins = {};
  std::vector<Lifetime> lifetimes;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (uses[i].overreaches) margins[buffers_[i].region] = kMarginBytes;
    // A segment starts while the one before it still runs, so it must not reuse that one's bytes.
    if (buffers_[i].region == kWorkspace && !uses[i].segments.empty())
      lifetimes.push_back({buffers_[i].bytes + buffers_[i].spare_bytes, uses[i].segments.begin,
                           uses[i].segments.end});
  }
  const ArenaPlan arena = PlanArena(lifetimes, kAlignment);
  region_bytes_ = {region_bytes(kConstants), arena.bytes};
  for (size_t i = kConstantBuffer + 1, next = 0; i < buffers_.size(); ++i) {
    Buffer& buffer = buffers_[i];
    if (buffer.region != kWorkspace) {
      buffer.address = margins[buffer.region] + region_bytes_[buffer.region];
      region_bytes_[buffer.region] += RoundUp(buffer.bytes + buffer.spare_bytes, kAlignment);
    } else if (!uses[i].segments.empty()) {
      buffer.address = margins[kWorkspace] + arena.offsets[next++];
    }
  }
  for (int region = 0; int64_t& bytes : region_bytes_) {
    bytes = RoundUp(bytes, kAlignment) + 2 * margins[region++];
    if (bytes <= dpu::kMaxRegionBytes) continue;
    throw Error(
        "a DPU subgraph needs a memory region of {} MiB, and the limit is 512; use a smaller input "
        "or split the model",
        bytes >> 20);
  }
}

}  // namespace dpuforge::compiler
