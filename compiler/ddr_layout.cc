#include "compiler/ddr_layout.h"

#include <algorithm>
#include <ranges>

#include "base/arena.h"
#include "base/math.h"
#include "op_registry/array.h"
#include "op_registry/compiled_model.h"
#include "op_registry/fixed_point.h"
#include "op_registry/strides.h"

namespace dpuforge::compiler {
namespace {

constexpr int64_t kAlignment = 16;  // The width of the memory port.

bool HasUser(const xir::Op& op, std::string_view type) {
  return std::ranges::count(op.users(), type, &xir::Op::type) > 0;
}
bool IsGiven(const xir::Op& op) { return op.type() == "upload" || IsConstant(op); }

// Reshapes and the host need dense tensors.
bool CanLiveIn(const xir::Op& piece, const xir::Op& concat) {
  return !IsGiven(piece) && piece.type() != "reshape-fix" && !HasUser(piece, "reshape-fix") &&
         !HasUser(piece, "download") && RescaleShift(piece, concat) == 0;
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

}  // namespace

DdrLayout::DdrLayout(std::span<xir::Op* const> ops) {
  FindOwners(ops);
  PlaceConstants(ops);
  PlaceMaps(ops);
  for (int64_t& bytes : region_bytes_) {
    bytes = RoundUp(bytes, kAlignment);
    if (bytes <= dpu::kMaxRegionBytes) continue;
    throw Error(
        "a DPU subgraph needs a memory region of {} MiB, and the limit is 512; use a smaller input "
        "or split the model",
        bytes >> 20);
  }
  constants_.resize(region_bytes_[kConstants]);
}

void DdrLayout::FindOwners(std::span<xir::Op* const> ops) {
  const auto own = [](const xir::Op* op) { return Place{op, 0, op->shape().back()}; };
  for (const xir::Op* op : std::views::reverse(ops)) {
    Place next = places_.try_emplace(op, own(op)).first->second;
    if (op->type() != "concat-fix" ||
        NormalizeAxis(op->attr<int>("axis"), op->rank()) != op->rank() - 1)
      continue;
    for (const xir::Op* piece : op->inputs()) {
      if (CanLiveIn(*piece, *op)) places_.try_emplace(piece, next);
      next.offset += piece->shape().back();
    }
  }
  for (const xir::Op* op : ops) {
    if (op->type() != "reshape-fix" && op->type() != "download") continue;
    // Inputs and outputs have regions of their own, so a reshape from one to the other must copy.
    const xir::Op* owner = places_.at(&op->input()).owner;
    if (!IsGiven(*owner) || !HasUser(*op, "download")) places_.at(op).owner = owner;
  }
}

DdrLayout::Address DdrLayout::AddConstant(std::string_view bytes) {
  const size_t hash = std::hash<std::string_view>()(bytes);
  for (auto [same, end] = constant_offsets_.equal_range(hash); same != end; ++same) {
    if (constants_.compare(same->second, bytes.size(), bytes) == 0)
      return {kConstants, same->second};
  }
  const int64_t offset = RoundUp(std::ssize(constants_), kAlignment);
  constants_.resize(offset);
  constants_ += bytes;
  constant_offsets_.emplace(hash, offset);
  region_bytes_[kConstants] = std::ssize(constants_);
  return {kConstants, offset};
}

void DdrLayout::PlaceConstants(std::span<xir::Op* const> ops) {
  for (const xir::Op* op : ops) {
    if (!IsConvolution(*op)) continue;
    addresses_[&op->input(0, "weights")] = AddConstant(StoredWeights(*op));
    const Address biases = AddConstant(xir::Bytes::Of(StoredBiases(*op)).view());
    biases_[op] = {.region = kConstants, .offset = biases.offset, .channels = op->shape().back()};
    for (const xir::Op* bias : op->inputs("bias")) addresses_[bias] = biases;
  }
  for (const xir::Op* op : ops) {
    if (IsConstant(*op) && !addresses_.contains(op))
      addresses_[op] = AddConstant(ConstantBytes(*op).view());
  }
}

void DdrLayout::PlaceMaps(std::span<xir::Op* const> ops) {
  for (const xir::Op* op : ops) {
    const xir::Op* owner = places_.at(op).owner;
    if ((op->type() != "upload" && op->type() != "download") || addresses_.contains(owner))
      continue;
    const Region region = op->type() == "upload" ? kInputs : kOutputs;
    addresses_[owner] = {region, region_bytes_[region]};
    region_bytes_[region] += RoundUp(op->output().bytes(), kAlignment);
  }
  std::unordered_map<const xir::Op*, size_t> indices;
  std::vector<const xir::Op*> owners;
  std::vector<Lifetime> lifetimes;
  for (int step = 0; const xir::Op* op : ops) {
    std::vector<const xir::Op*> touched = {op};
    touched.insert(touched.end(), op->inputs().begin(), op->inputs().end());
    for (const xir::Op* tensor : touched) {
      if (!places_.contains(tensor) || addresses_.contains(places_.at(tensor).owner)) continue;
      const xir::Op* owner = places_.at(tensor).owner;
      if (indices.try_emplace(owner, lifetimes.size()).second) {
        owners.push_back(owner);
        lifetimes.push_back({owner->output().bytes(), step, step});
      }
      lifetimes[indices[owner]].last_step = step;
    }
    ++step;
  }
  const ArenaPlan plan = PlanArena(lifetimes, kAlignment);
  for (size_t i = 0; i < owners.size(); ++i) addresses_[owners[i]] = {kWorkspace, plan.offsets[i]};
  region_bytes_[kWorkspace] = plan.bytes;
}

View DdrLayout::ViewOf(const xir::Op& op) const {
  const Place& place = places_.at(&op);
  const Address& address = addresses_.at(place.owner);
  const int channels = op.shape().back();
  const int width = op.rank() > 1 ? op.shape()[op.rank() - 2] : 1;
  const int height = static_cast<int>(op.output().elements() / channels / width);
  return {address.region, address.offset + place.offset, height,          width,
          channels,       width * place.pixel_step,      place.pixel_step};
}

}  // namespace dpuforge::compiler
