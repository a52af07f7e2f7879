// Gives every tensor of a DPU subgraph its place in DDR.
#pragma once

#include <array>
#include <span>
#include <string>
#include <unordered_map>

#include "compiler/layer.h"
#include "xir/graph.h"

namespace dpuforge::compiler {

// A reshape shares its input's bytes, and what a concat joins is written straight into it where
// that is possible. The workspace is reused once a tensor is dead.
class DdrLayout {
 public:
  // Throws Error if a region would be larger than the DPU can address.
  explicit DdrLayout(std::span<xir::Op* const> ops);

  // The last axis is the channels, the one before it the width, and all others the height.
  [[nodiscard]] View ViewOf(const xir::Op& op) const;

  // The biases of a convolution as the DPU holds them; zeros if it has none.
  [[nodiscard]] View BiasesOf(const xir::Op& conv) const { return biases_.at(&conv); }

  [[nodiscard]] int64_t region_bytes(int region) const { return region_bytes_[region]; }
  [[nodiscard]] const std::string& constants() const { return constants_; }

 private:
  struct Place {
    const xir::Op* owner;  // The dense tensor that it is part of.
    int64_t offset;
    int64_t pixel_step;
  };
  struct Address {
    int region;
    int64_t offset;
  };

  void FindOwners(std::span<xir::Op* const> ops);
  void PlaceConstants(std::span<xir::Op* const> ops);
  void PlaceMaps(std::span<xir::Op* const> ops);
  Address AddConstant(std::string_view bytes);

  std::unordered_map<const xir::Op*, Place> places_;
  std::unordered_map<const xir::Op*, Address> addresses_;  // Of the owners.
  std::unordered_map<const xir::Op*, View> biases_;
  std::unordered_multimap<size_t, int64_t>
      constant_offsets_;  // By hash, so that equal ones are shared.
  std::string constants_;
  std::array<int64_t, kUsedRegions> region_bytes_ = {};
};

}  // namespace dpuforge::compiler
