// Winograd's F(2x2, 3x3) in integers, for an instruction set that multiplies int16.
//
// The weights' transform is doubled along each axis to keep it whole, so the result is four times
// the windows' sum. That fits 32 bits for `kMaxProducts`, and sums on the way may wrap around.
#pragma once

#include "runtime/kernels/convolution_loops.h"

namespace dpuforge::kernels {

template <class Words>
DPUFORGE_INLINE void TransformLine(Words& a, Words& b, Words& c, Words& d) {
  const Words second = b;
  a = a - c;
  d = second - d;
  b = second + c;
  c = c - second;
}

template <class Isa>
void TransformTiles(const TileJob& given) {
  using Words = Isa::Words;
  const TileJob job = given;
  for (int tile = 0; tile < job.tiles; ++tile) {
    for (int at = 0; at < job.pixel_bytes; at += sizeof(Words)) {
      const std::byte* from = job.input + job.windows[tile] + at;
      Words x[4][4];
      DPUFORGE_UNROLL
      for (int row = 0; row < 4; ++row, from += job.input_pitch) {
        DPUFORGE_UNROLL
        for (int i = 0; i < 4; ++i) x[row][i] = Load<Words>(from + i * job.pixel_bytes);
        TransformLine(x[row][0], x[row][1], x[row][2], x[row][3]);
      }
      std::byte* to = job.planes + job.places[tile] + at;
      DPUFORGE_UNROLL
      for (int i = 0; i < 4; ++i) {
        TransformLine(x[0][i], x[1][i], x[2][i], x[3][i]);
        DPUFORGE_UNROLL
        for (int row = 0; row < 4; ++row) Store(to + (4 * row + i) * job.plane_bytes, x[row][i]);
      }
    }
  }
}

// Keeps the sums of a point as they are.
template <class Isa, int kVectors>
struct SumOutput {
  using Ints = Isa::Ints;

  DPUFORGE_INLINE SumOutput(const std::byte* /*biases*/, const Rounding& /*rounding*/) {}

  [[nodiscard]] DPUFORGE_INLINE Ints Start(int /*v*/) const { return Ints{}; }

  DPUFORGE_INLINE void Finish(const Ints (&sums)[kVectors], std::byte* to, int /*count*/) const {
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; ++v) Store(to + v * sizeof(Ints), sums[v]);
  }
};

template <class Isa, int kVectors, bool kLeaky>
void FinishTiles(const WinogradJob& given) {
  using Ints = Isa::Ints;
  using Bits = Vector<uint32_t, sizeof(Ints)>;
  const WinogradJob job = given;
  const FixedOutput<Isa, kVectors, kLeaky> output(job.products.biases, job.products.rounding);
  for (int tile = 0; tile < job.products.pixels; ++tile) {
    Ints sums[4][kVectors];
    DPUFORGE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const std::byte* from = job.products.output + job.products.outputs[tile] + v * sizeof(Ints);
      Bits halves[2][4];
      DPUFORGE_UNROLL
      for (int row = 0; row < 4; ++row) {
        Bits m[4];
        DPUFORGE_UNROLL
        for (int i = 0; i < 4; ++i, from += job.sum_plane_bytes) m[i] = Load<Bits>(from);
        halves[0][row] = m[0] + m[1] + m[2];
        halves[1][row] = m[1] - m[2] - m[3];
      }
      DPUFORGE_UNROLL
      for (int column = 0; column < 2; ++column) {
        const auto& m = halves[column];
        sums[column][v] = (Ints(m[0] + m[1] + m[2]) >> 2) + output.Start(v);
        sums[2 + column][v] = (Ints(m[1] - m[2] - m[3]) >> 2) + output.Start(v);
      }
    }
    DPUFORGE_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (const int at = job.outputs[4 * tile + i]; at < job.outputs_end)
        output.Finish(sums[i], job.output + at, job.products.channels);
    }
  }
}

template <class Isa, class Product>
void Winograd(const WinogradJob& job) {
  constexpr int kVectors = Product::kVectors;
  DenseJob products = job.products;
  for (int point = 0; point < kTilePoints; ++point) {
    products.upcoming = products.weights + job.weight_bytes;
    DenseBlock<Product, SumOutput<Isa, kVectors>, kVectors>(products);
    products.input += job.plane_bytes;
    products.weights += job.weight_bytes;
    products.output += job.sum_plane_bytes;
  }
  if (job.products.rounding.leaky) return FinishTiles<Isa, kVectors, true>(job);
  FinishTiles<Isa, kVectors, false>(job);
}

template <class Isa, class Product>
inline constexpr WinogradKernel kWinograd = {kFormat<Isa, Product>, TransformTiles<Isa>,
                                             Winograd<Isa, Product>};

}  // namespace dpuforge::kernels
