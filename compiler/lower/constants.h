// The constant region of a DPU subgraph.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

namespace dpuforge::compiler {

// Offsets count bytes in the order in which they were given. In DDR the kernels of a convolution
// change places among themselves, so that one LOAD fills a weight bank without skipping a byte.
class Constants {
 public:
  explicit Constants(int banks) : banks_(banks) {}

  // Both return the offset. Equal constants are stored once.
  int64_t Add(std::string_view bytes) { return AddKernels(bytes, 0); }
  int64_t AddKernels(std::string_view bytes, int count);

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  // The number of kernels that start at an offset, or 0.
  [[nodiscard]] int KernelsAt(int64_t offset) const;

  [[nodiscard]] int64_t AddressOf(int64_t offset) const;
  [[nodiscard]] std::string InDdr() const;

 private:
  struct Block {
    int64_t bytes;
    int kernels;
  };

  int banks_;
  std::string bytes_;
  std::map<int64_t, Block> blocks_;                   // By offset.
  std::unordered_multimap<size_t, int64_t> offsets_;  // By hash.
};

}  // namespace dpuforge::compiler
