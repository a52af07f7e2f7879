#include "compiler/lower/constants.h"

#include "base/math.h"
#include "compiler/lower/layer.h"
#include "op_registry/model/compiled_model.h"

namespace dpuforge::compiler {

int64_t Constants::AddKernels(std::string_view bytes, int count) {
  const size_t hash = std::hash<std::string_view>()(bytes);
  for (auto [same, end] = offsets_.equal_range(hash); same != end; ++same) {
    const Block& block = blocks_.at(same->second);
    if (block.kernels == count && this->bytes().substr(same->second, block.bytes) == bytes)
      return same->second;
  }
  const int64_t offset = std::ssize(bytes_);
  bytes_ += bytes;
  bytes_.resize(RoundUp(std::ssize(bytes_), kAlignment));
  blocks_[offset] = {std::ssize(bytes), count};
  offsets_.emplace(hash, offset);
  return offset;
}

int Constants::KernelsAt(int64_t offset) const {
  const auto found = blocks_.find(offset);
  return found != blocks_.end() ? found->second.kernels : 0;
}

int64_t Constants::AddressOf(int64_t offset) const {
  const auto& [start, block] = *std::prev(blocks_.upper_bound(offset));
  if (block.kernels == 0) return offset;
  const int64_t each = block.bytes / block.kernels;
  return start + StoredKernelIndex((offset - start) / each, block.kernels, banks_) * each +
         (offset - start) % each;
}

std::string Constants::InDdr() const {
  std::string stored = bytes_;
  for (const auto& [start, block] : blocks_) {
    for (int kernel = 0; kernel < block.kernels; ++kernel) {
      const int64_t each = block.bytes / block.kernels;
      bytes_.copy(&stored[AddressOf(start + kernel * each)], each, start + kernel * each);
    }
  }
  return stored;
}

}  // namespace dpuforge::compiler
