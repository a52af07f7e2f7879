// A run of layers that hand their results to each other through the banks.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/schedule/dataflow.h"

namespace dpuforge::compiler {

// A map in one group of banks. Its rows go round the group; once round is a lap, and only a few
// laps are on chip at a time.
struct Store {
  int height;
  int width;
  int channels;
  int packing = 1;       // Consecutive rows in one bank. A window's vertical stride dictates it.
  int origin = 0;        // Row 0 is this many rows into its lap.
  bool sliced = false;   // It holds one chunk of its channels at a time.
  bool repeats = false;  // All its rows are the same.
  // A CONV reads all the words of a pixel. For one that should read only some, a row starts with
  // planes, each of which has the same few words of every pixel. The other words follow as usual.
  int planes = 0;
  int plane_words = 1;

  // Of a pixel of so many words.
  [[nodiscard]] int PlanarWords(int words) const { return std::min(planes * plane_words, words); }

  [[nodiscard]] int LapOf(int row, const dpu::Target& target) const {
    return FloorDiv(row + origin, packing * target.group_banks);
  }
};

// A list of stages, which nearly always has one. That one stays off the heap: the search builds
// millions of lists, and each allocation costs more the larger the graph is.
class Writers {
 public:
  Writers() = default;
  explicit Writers(int stage) : only_(stage) {}

  void Add(int stage) {
    if (only_) several_.push_back(*only_);
    only_.reset();
    several_.push_back(stage);
  }

  [[nodiscard]] const int* begin() const { return only_ ? &*only_ : several_.data(); }
  [[nodiscard]] const int* end() const { return begin() + (only_ ? 1 : several_.size()); }
  [[nodiscard]] bool empty() const { return begin() == end(); }

 private:
  std::optional<int> only_;
  std::vector<int> several_;
};

// Some channels of a store.
struct Operand {
  int store = 0;
  int word = 0;  // Within a pixel.
  int channels = 0;
  Writers writers = {};
};

// With channel augmentation a loaded pixel is a whole kernel row. Of the bytes that the view's row
// spans, only these are real, and LOAD makes the others 0.
using RealBytes = std::optional<Range>;

// A load, a layer, or a copy that gives a map the layout which its reader needs.
struct Stage {
  int op;
  const Layer* layer;  // Null for a load.
  int height;
  int width;
  Operand output;
  std::vector<Operand> inputs = {};
  Axis rows = {};
  Axis columns = {};
  View weights = {};

  View ddr = {};  // What a load reads, or where the result belongs.
  RealBytes real_bytes = std::nullopt;
  bool saves = false;
  // Of the layer that it is or that it loads for. Its maps then have a row for each parcel.
  const Parcels* parcels = nullptr;

  // A depthwise layer may leave its input's planes to CONV, which has a diagonal matrix for each.
  bool shared = false;
  View diagonals = {};

  // See tails.h.
  struct Tail {
    int rows = 0;
    int parts = 0;
    int first_store = 0;  // Of its inputs. Its results are in the next.
  };
  Tail tail = {};

  int instruction_rows = 1;
  bool heavy = false;  // See `Fusion::heavy_words`.
  int band = 1;        // Output rows in one step.
  int phase = 0;       // A phase ends before the next one begins.

  [[nodiscard]] dpu::Engine engine() const;
  // The input channels that a CONV reads while it makes `channels`.
  [[nodiscard]] int Depth(int channels) const {
    return layer->is_ramp ? channels : weights.channels;
  }
  // Whether one instruction can go on from a row to the next in the same bank.
  [[nodiscard]] bool JoinsLaps(std::span<const Store> stores) const;
  // In each bank that holds its weights.
  [[nodiscard]] int64_t WeightWords(int channels, const dpu::Target& target) const;
};

struct Segment {
  std::vector<Store> stores;
  std::vector<Stage> stages;  // Writers come first.
  bool has_prefix = false;
  bool reads_back = false;  // It loads something that it has saved, so it cannot be tiled.
};

// Which depthwise layers leave some channels to CONV.
enum class Sharing : uint8_t {
  kNone,
  kDirect,    // Those whose input can be written in planes.
  kByCopies,  // The others too, after a copy.
};

// The choices that shape a segment.
struct Fusion {
  // A CONV with more words of weights than this makes all its rows in one step, as a phase of its
  // own. Its weights then pass through the banks once, but its maps must fit them whole.
  int64_t heavy_words = INT64_MAX;
  // The segment will be run for some output channels at a time. The layers before its last CONV
  // that reads from the banks are its prefix: they run once, and their results stay on chip.
  bool chunked = false;
  bool augment = true;
  Sharing sharing = Sharing::kNone;
  uint64_t ramps_on_conv = 0;  // One bit for each of the segment's layers.
};

// Nothing if the instructions cannot express it. The result points into `nodes`.
[[nodiscard]] std::optional<Segment> BuildSegment(std::span<const Node> nodes, Range layers,
                                                  const Fusion& fusion, const dpu::Target& target);

}  // namespace dpuforge::compiler
