// Vector loops for one instruction set, and the jobs that they take. They know nothing of graphs or
// machine code: the `host` backend and the simulator both lay their work out in these terms.
//
// Offsets and pitches are in bytes.
#pragma once

#include <cstddef>
#include <cstdint>

namespace dpuforge::kernels {

inline constexpr int kCacheLine = 64;

// A kernel may read this far past the end of staged input, and ignores what it finds.
inline constexpr int kSlackBytes = 256;

// `rows` pieces of `bytes` each.
struct Pieces {
  const void* from;
  int64_t from_pitch;
  void* to;
  int64_t to_pitch;
  int64_t bytes;  // Of the source.
  int64_t rows;
};

// How input is copied into the form in which a kernel multiplies it.
enum class Staging : uint8_t {
  kCopy,
  kOffset,  // To uint8, by adding 128. The biases or the runs make up for it.
  kWiden,   // To int16.
};

// From a sum and its bias to int8.
struct Rounding {
  int shift;
  bool leaky;
  int8_t lowest;
  int8_t highest;
};

// A contiguous part of every window.
struct Run {
  int offset;
  int steps;
  int skipped = 0;  // Steps of weights that lie unused before its own.
};

// The weights of a next block of the same size, to be fetched into the cache meanwhile.
struct Upcoming {
  const std::byte* first = nullptr;
  int64_t bytes = 0;
};

// One block of output channels, for some pixels.
struct DenseJob {
  const std::byte* input;
  const int* windows;  // For each pixel: where its window starts in `input`,
  const int* outputs;  // and where its block lies in `output`.
  int pixels;
  const Run* runs;
  int run_count;
  const std::byte* weights;
  const std::byte* biases;
  int vectors;   // 1, 2 or 4.
  int channels;  // Those that are stored.
  Rounding rounding;
  std::byte* output;
  Upcoming upcoming = {};
};

// Rows in which output value i is a weighted sum of the values i after each of the `taps`. The
// weights repeat after `span` values, which are a whole number of pixels and at least a block. The
// last block of a span ends with it, and so may overlap the one before.
struct DepthwiseJob {
  const std::byte* input;
  const int* taps;
  int steps;  // Of `interleave` taps each.
  const std::byte* weights;
  const std::byte* biases;
  int span;
  int row_values;
  int rows;
  int64_t input_pitch;
  int64_t output_pitch;
  Rounding rounding;
  std::byte* output;
};

// Winograd's F(4x4, 3x3): a tile of 6x6 input pixels gives 4x4 outputs, with one product for each
// of its 36 points where the windows have 144. Each point has a plane, with a value for each tile
// and channel. Points are counted column by column.
inline constexpr int kTileSide = 4;
inline constexpr int kAxisPoints = kTileSide + 2;
inline constexpr int kTilePoints = kAxisPoints * kAxisPoints;
inline constexpr int kShortTile = 2;  // Up to this many outputs, points 3 and 4 of an axis are 0.
inline constexpr int kMaxTileSum = (1 << 25) - 1;  // Of a window's products, in magnitude.

struct Tile {
  int window;  // Where it starts in the input,
  int output;  // and in the output.
  int rows;    // These two count its outputs that lie in the map.
  int columns;
};

struct TileRange {
  int first;
  int end;
};

// From staged int16 input to such planes.
struct TileJob {
  const std::byte* input;
  const Tile* tiles;
  const int* places;  // Where each tile's channels lie in a plane.
  int count;
  int pixel_bytes;
  int64_t input_pitch;
  std::byte* planes;
  int64_t plane_bytes;
};

// From those planes to one block of output channels.
struct WinogradJob {
  DenseJob products;  // Of the first point. Its output is a plane of sums, and has no biases.
  const Tile* tiles;
  const TileRange* ranges;  // The tiles that need each point. The others' sums must be 0.
  int64_t plane_bytes;
  int64_t weight_bytes;  // Of each point.
  int64_t sum_plane_bytes;
  std::byte* output;
  int64_t output_pitch;
  int64_t output_pixel_bytes;
};

// The form in which a kernel wants its operands.
struct Format {
  Staging staging;
  int lanes;         // 32-bit sums in a vector.
  int vectors;       // In the widest block.
  int interleave;    // Consecutive weights of one channel that lie together.
  int step_values;   // Of a window, that one step multiplies.
  int weight_bytes;  // Of one packed weight.
  // Products are summed in 16 bits until a run ends, so runs must be cut; see short_sums.h.
  bool short_sums;
  void (*stage)(const Pieces&);
};

struct DenseKernel {
  Format format;
  void (*run)(const DenseJob&);
};

struct DepthwiseKernel {
  Format format;
  void (*run)(const DepthwiseJob&);
};

struct WinogradKernel {
  Format format;
  void (*transform)(const TileJob&);
  void (*run)(const WinogradJob&);
};

// The element-wise engine's arithmetic on two operands.
struct Combination {
  bool multiply;
  int read_shifts[2];
  int shift;  // To the right, from -7 to 15, and with a sum's guard bits.
  int8_t lowest;
};

// Ramps whose sums fit 16 bits. Each has a row of `period` weights and one of biases, which go on
// for `kSlackBytes` values more; the period is a whole number of pixels, and no shorter than that.
struct RampsJob {
  const int16_t* rows;  // The biases are shifted, and include the rounding.
  int64_t period;
  int count;
  int shift;
  int16_t lowest;
  int product_shift;  // From 0 to 14, or negative if there is no product.
};

// One output row of a pool. Scratch holds an input row of int32, and the slack.
struct PoolJob {
  const int8_t* input;  // The first of the windows' rows that is not padding.
  int rows;
  int width;
  int channels;
  int kernel;  // These three are along the row.
  int stride;
  int pad_before;
  int outputs;
  int multiplier;  // These two are an average's. The product of a sum stays below 2^24.
  int shift;
  std::byte* scratch;
  int8_t* output;
};

// A softmax in whole steps, of rows that follow each other. The running sum of a row's powers is
// scaled and rounded, and each element gets the steps by which that rises.
struct ShareJob {
  const int8_t* input;
  int64_t rows;
  int length;
  const int32_t* powers;  // Of a value less its row's largest, so the indices are -255 to 0.
  float halves;           // The half steps that a row adds up to.
  int32_t* sums;          // Scratch for a row, and the slack.
  int8_t* output;
};

// Pixels that follow each other.
struct Rows {
  const int8_t* values;
  int64_t count;
  int length;
};

// These two keep sums within 32 bits.
inline constexpr int kMaxSummedChannels = 2048;  // With scales below 2^15.
inline constexpr int kMaxSummedPixels = 1 << 16;

struct Sums {
  int64_t values;
  int64_t squares;
};

struct Standard {
  float mean;
  float factor;
};

// Rounds half of `x * gain + offset`. With `standards`, which has one for each pixel, x is
// `(value * scale - mean) * factor`. The channels' lists go on for the slack.
struct NormJob {
  Rows input;
  const Standard* standards;
  const float* scales;
  const float* gains;
  const float* offsets;
  int8_t lowest;
  int8_t* output;
};

struct KernelSet {
  const char* name;
  DenseKernel dense;
  DenseKernel dense_non_negative;  // For input without negative values.
  DenseKernel dense_centred = {};  // If the set has it, it beats `dense` where weights are small.
  DenseKernel dense_float;
  WinogradKernel winograd;
  DepthwiseKernel depthwise;
  DepthwiseKernel depthwise_float;
  // In these three, `out` may be an input. The table is indexed by a value's byte.
  void (*combine)(const Combination&, const int8_t* a, const int8_t* b, int8_t* out, int64_t count);
  void (*look_up)(const int8_t* table, const int8_t* in, int8_t* out, int64_t count);
  void (*ramps)(const RampsJob&, int channel, const int8_t* in, int8_t* out, int64_t count);
  void (*copy)(const Pieces&);
  void (*max_pool)(const PoolJob&);
  void (*average_pool)(const PoolJob&);
  void (*share)(const ShareJob&);
  // Gives each pixel's sums, of values times their channels' scales, which go on for the slack.
  void (*sum_pixels)(const Rows&, const int32_t* scales, Sums*);
  void (*sum_channels)(const Rows&, Sums*);  // Adds to each channel's.
  void (*normalize)(const NormJob&);
};

// The sets that this processor can run, the fastest first, and then null.
[[nodiscard]] const KernelSet* const* AvailableSets();

// The fastest, or the one that the environment variable DPUFORGE_KERNELS names. Null for "plain",
// or if there is none. Throws Error for a name that this processor cannot run.
[[nodiscard]] const KernelSet* ChosenSet();

// Each is defined on its own architecture only.
extern const KernelSet kAvx2;
extern const KernelSet kAvx512Vnni;
extern const KernelSet kNeon;

}  // namespace dpuforge::kernels
