// Gives every tensor of a DPU subgraph its place in a buffer, and every buffer its place in DDR.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "compiler/lower/constants.h"
#include "compiler/lower/layer.h"
#include "op_registry/int8/moves.h"
#include "op_registry/numeric/strides.h"
#include "xir/graph.h"

namespace dpuforge::compiler {

// AMD's use of the base-address registers, which its runtime's zero-copy buffers rely on.
enum Region : uint8_t { kConstants, kWorkspace, kInputs, kOutputs, kUsedRegions };

// A tensor of any rank in a buffer.
struct Place {
  int buffer = kConstantBuffer;
  int64_t offset = 0;
  xir::Shape shape = {};
  Strides strides = {};

  [[nodiscard]] Place Along(int axis, int first, int count, int step = 1) const;
  [[nodiscard]] Place Source(const Move& move) const;
  [[nodiscard]] Place Destination(const Move& move) const;
  [[nodiscard]] Place BroadcastTo(const xir::Shape& larger) const;
  [[nodiscard]] Place Reshaped(const xir::Shape& other) const;  // It must be dense.
  [[nodiscard]] bool is_dense() const;

  // The last axis is the channels, the one before it the width, and all others the height. Nothing
  // if a view cannot express the strides.
  [[nodiscard]] std::optional<View> AsView() const;
};

struct Buffer {
  Region region;
  int64_t bytes;
  int64_t spare_bytes = 0;  // After them, for pixels that are computed only to fill a band.
  std::optional<int64_t> address = std::nullopt;  // None for a tensor that stays on chip.
};

// When a plan has a buffer in DDR, counted in segments.
struct BufferUse {
  Range segments;
  bool overreaches = false;  // Channel augmentation addresses a few bytes beyond either end.
};

// Slices and reshapes share their input's bytes, and what a concat joins is written straight into
// it, wherever that is possible. Every byte has one writer.
class Storage {
 public:
  Storage(std::span<xir::Op* const> ops, const dpu::Target& target);

  [[nodiscard]] const Place& PlaceOf(const xir::Op& op) const { return places_.at(&op); }
  [[nodiscard]] View ViewOf(const xir::Op& op) const;

  // A convolution's parameters as the DPU holds them. It has biases even if the op has none.
  struct Parameters {
    View weights;
    View biases;
  };
  [[nodiscard]] const Parameters& ParametersOf(const xir::Op& conv) const {
    return parameters_.at(&conv);
  }

  // Room for what lowering invents. Equal constants are stored once.
  Place AddTemporary(const xir::Shape& shape) { return AddBuffer(kWorkspace, shape); }
  View AddConstant(std::span<const int8_t> values, int height, int width);
  // The same for the weights of a CONV, with a row for each output channel.
  View AddKernels(std::span<const int8_t> values, int height, int width);
  // Whether a row ends with its buffer, which then may get room for further pixels.
  [[nodiscard]] bool CanGrow(const View& row) const;
  void Grow(const View& view);
  // Appends the values of a view of the constants, row by row.
  void CopyValues(const View& view, std::vector<int8_t>& values) const;
  [[nodiscard]] int8_t ConstantAt(int64_t offset) const {
    return static_cast<int8_t>(constants_.bytes()[offset]);
  }

  // `uses` has an entry for each buffer. The workspace is reused once a buffer is dead. Throws
  // Error if a region would be larger than the DPU can address.
  void AssignAddresses(std::span<const BufferUse> uses);

  [[nodiscard]] const std::vector<Buffer>& buffers() const { return buffers_; }
  [[nodiscard]] int64_t region_bytes(int region) const {
    return region == kConstants ? std::ssize(constants_.bytes()) : region_bytes_[region];
  }
  [[nodiscard]] const Constants& constants() const { return constants_; }

 private:
  Place AddBuffer(Region region, const xir::Shape& shape);
  View AddBytes(std::span<const int8_t> values, int height, int width, int kernels);
  void PlaceConstants(std::span<xir::Op* const> ops);
  void PlacePorts(std::span<xir::Op* const> ops);
  void PlacePieces(const xir::Op& concat);
  void Offer(const xir::Op& op, const Place& place);
  [[nodiscard]] std::optional<Place> Alias(const xir::Op& op) const;

  std::unordered_map<const xir::Op*, Place> places_;
  std::unordered_map<const xir::Op*, Parameters> parameters_;
  std::vector<Buffer> buffers_ = {{kConstants, 0, 0, 0}};
  Constants constants_;
  std::array<int64_t, kUsedRegions> region_bytes_ = {};
};

// The one view of a place that is known to have one.
[[nodiscard]] View ViewOf(const Place& place);

}  // namespace dpuforge::compiler
