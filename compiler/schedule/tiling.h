// How a segment is cut into passes that fit the banks. A pass runs every step of the segment, for
// one strip of columns and one chunk of channels.
#pragma once

#include <vector>

#include "compiler/schedule/segment.h"

namespace dpuforge::compiler {

struct Tiling {
  int strips = 1;
  int chunk_channels = 0;  // Of a chunked segment; a whole number of words.
  // A CONV reads the same input for every chunk. Either a strip of that stays on chip while all the
  // weights pass by, or a chunk's weights stay while all the strips do.
  bool keep_input = false;

  [[nodiscard]] int Chunks(const Segment& segment) const {
    return chunk_channels > 0 ? CeilDiv(segment.stages.back().output.channels, chunk_channels) : 1;
  }
  // Of a store's `channels`, those that one pass holds at most.
  [[nodiscard]] int Held(const Store& store, int channels) const {
    return store.sliced ? std::min(channels, chunk_channels) : channels;
  }
};

// The columns that a strip saves of a map.
[[nodiscard]] Range OwnColumns(int width, int strip, int strips);

// The columns that each stage computes in one strip, and that each store holds. Neighbouring strips
// both compute what their windows share.
struct Columns {
  std::vector<Range> stages;
  std::vector<Range> stores;
};
void FindColumns(const Segment& segment, int strip, int strips, Columns& columns);

// The same over all strips.
struct Widths {
  std::vector<int64_t> stage_totals;
  std::vector<int> widest_stages;
  std::vector<int> widest_stores;
  bool has_lone_pixel = false;  // Some CONV makes a single pixel that is padded on both sides.
};
[[nodiscard]] Widths MeasureStrips(const Segment& segment, int strips);

// With more, some strip would have nothing to save.
[[nodiscard]] int MostStrips(const Segment& segment);

// Whether the lengths, steps and weights of the stages fit their fields and banks.
[[nodiscard]] bool FitsInstructions(const Segment& segment, const Tiling& tiling,
                                    const Widths& widths, const dpu::Target& target);

}  // namespace dpuforge::compiler
