// Winograd's F(4x4, 3x3) in integers, for an instruction set that multiplies int16.
//
// The points are 0, 1, -1, 2, -2 and infinity. The weights' transform is scaled to keep it whole,
// so the result is 576 times the windows' sum, and wraps around. 576 is 9 * 64, and 9 has an
// inverse modulo 2^32, which leaves the sum's last 26 bits: all of it, up to `kMaxTileSum`.
//
// A tile with one or two outputs along an axis reads its inputs as 0, 1, 2, 1, 2, 3. The points 2
// and -2 then vanish, and its outputs are the first and the last.
#pragma once

#include "runtime/kernels/convolution_loops.h"

namespace dpuforge::kernels {

// Values grow at most tenfold, so those of a tile fit 16 bits.
template <class Words>
DPUFORGE_INLINE void TransformLine(Words (&x)[kAxisPoints]) {
  const Words even = x[4] - x[2];
  const Words odd = x[3] - x[1];
  const Words far_even = x[4] - x[2] * 4;
  const Words far_odd = x[3] - x[1] * 4;
  x[0] = (x[0] - x[2]) * 4 + even;
  x[5] = x[5] - x[3] - odd * 4;
  x[1] = far_even + far_odd;
  x[2] = far_even - far_odd;
  x[3] = even + odd * 2;
  x[4] = even - odd * 2;
}

template <class Isa>
void TransformTiles(const TileJob& given) {
  using Words = Isa::Words;
  const TileJob job = given;
  for (int t = 0; t < job.count; ++t) {
    const Tile tile = job.tiles[t];
    // From the first three inputs of an axis to the last three.
    const int64_t down = (tile.rows > kShortTile ? 3 : 1) * job.input_pitch;
    const int64_t across = (tile.columns > kShortTile ? 3 : 1) * job.pixel_bytes;
    for (int at = 0; at < job.pixel_bytes; at += sizeof(Words)) {
      Words lines[kAxisPoints][kAxisPoints];
      DPUFORGE_UNROLL
      for (int row = 0; row < kAxisPoints; ++row) {
        const std::byte* from =
            job.input + tile.window + at + row / 3 * down + row % 3 * job.input_pitch;
        DPUFORGE_UNROLL
        for (int i = 0; i < kAxisPoints; ++i)
          lines[row][i] = Load<Words>(from + i / 3 * across + i % 3 * job.pixel_bytes);
        TransformLine(lines[row]);
      }
      std::byte* to = job.planes + job.places[t] + at;
      DPUFORGE_UNROLL
      for (int i = 0; i < kAxisPoints; ++i) {
        Words line[kAxisPoints];
        DPUFORGE_UNROLL
        for (int row = 0; row < kAxisPoints; ++row) line[row] = lines[row][i];
        TransformLine(line);
        DPUFORGE_UNROLL
        for (int row = 0; row < kAxisPoints; ++row, to += job.plane_bytes) Store(to, line[row]);
        asm("" : "+r"(to));  // Or GCC keeps 36 offsets on the stack.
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

// The outputs take the first four places.
template <class Bits>
DPUFORGE_INLINE void RestoreLine(Bits (&m)[kAxisPoints]) {
  const Bits even = m[1] + m[2];
  const Bits odd = m[1] - m[2];
  const Bits far_even = m[3] + m[4];
  const Bits far_odd = (m[3] - m[4]) * 2;
  m[0] = m[0] + even + far_even;
  m[1] = odd + far_odd;
  m[2] = even + far_even * 4;
  m[3] = odd + (far_odd + m[5]) * 4;
}

// From one vector of each point's sums to those of the tile's outputs.
template <class Ints, int kVectors>
DPUFORGE_INLINE void RestoreTile(const std::byte* from, int64_t plane_bytes, Ints start, int v,
                                 Ints (&sums)[kTileSide][kTileSide][kVectors]) {
  using Bits = Vector<uint32_t, sizeof(Ints)>;
  constexpr uint32_t kNinth = 0x38e38e39;
  static_assert(kNinth * 9 == 1);
  Bits columns[kAxisPoints][kAxisPoints];
  DPUFORGE_UNROLL
  for (auto& column : columns) {
    DPUFORGE_UNROLL
    for (int row = 0; row < kAxisPoints; ++row, from += plane_bytes) column[row] = Load<Bits>(from);
    asm("" : "+r"(from));
    RestoreLine(column);
  }
  DPUFORGE_UNROLL
  for (int row = 0; row < kTileSide; ++row) {
    Bits line[kAxisPoints];
    DPUFORGE_UNROLL
    for (int i = 0; i < kAxisPoints; ++i) line[i] = columns[i][row];
    RestoreLine(line);
    DPUFORGE_UNROLL
    for (int i = 0; i < kTileSide; ++i) sums[row][i][v] = (Ints(line[i] * kNinth) >> 6) + start;
  }
}

template <class Isa, int kVectors, bool kLeaky>
void FinishTiles(const WinogradJob& given) {
  using Ints = Isa::Ints;
  const WinogradJob job = given;
  const FixedOutput<Isa, kVectors, kLeaky> output(job.products.biases, job.products.rounding);
  for (int t = 0; t < job.products.pixels; ++t) {
    Ints sums[kTileSide][kTileSide][kVectors];
#pragma GCC unroll 1
    for (int v = 0; v < kVectors; ++v) {
      RestoreTile(job.products.output + job.products.outputs[t] + v * sizeof(Ints),
                  job.sum_plane_bytes, output.Start(v), v, sums);
    }
    const Tile tile = job.tiles[t];
    const int down = tile.rows > kShortTile ? 1 : 3;
    const int across = tile.columns > kShortTile ? 1 : 3;
    for (int row = 0; row < tile.rows; ++row) {
      std::byte* to = job.output + tile.output + row * job.output_pitch;
      for (int i = 0; i < tile.columns; ++i, to += job.output_pixel_bytes)
        output.Finish(sums[row * down][i * across], to, job.products.channels);
    }
  }
}

template <class Isa, class Product, int kVectors = Product::kVectors>
void Winograd(const WinogradJob& job) {
  if constexpr (kVectors > 1) {
    if (job.products.vectors < kVectors) return Winograd<Isa, Product, kVectors / 2>(job);
  }
  DenseJob products = job.products;
  for (int point = 0; point < kTilePoints; ++point) {
    const TileRange range = job.ranges[point];
    products.windows = job.products.windows + range.first;
    products.outputs = job.products.outputs + range.first;
    products.pixels = range.end - range.first;
    products.upcoming = {products.weights + job.weight_bytes, job.weight_bytes};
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
