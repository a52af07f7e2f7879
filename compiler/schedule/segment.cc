#include "compiler/schedule/segment.h"

#include <algorithm>

#include "compiler/lower/parcels.h"
#include "compiler/schedule/bands.h"
#include "dpu/forms.h"

namespace dpuforge::compiler {
namespace {

using Unit = Layer::Unit;
using dpu::Form;

constexpr int kNone = -1;

const Layer& PlainCopy() {
  static const Layer copy;
  return copy;
}

bool IsPointwise(const Layer& layer) {
  return layer.rows == Axis() && layer.columns == Axis() &&
         layer.save_mode == dpu::Save::Mode::kCopy;
}

// A window of one pixel with a stride is a view with a step, and needs no other pixel.
bool Subsamples(const Axis& axis) { return axis.stride > 1 && axis == Axis{.stride = axis.stride}; }

class SegmentBuilder {
 public:
  SegmentBuilder(std::span<const Node> nodes, Range layers, const Fusion& fusion,
                 const dpu::Target& target)
      : nodes_(nodes), layers_(layers), fusion_(fusion), target_(target), values_(layers.size()) {
    const size_t usual = size_t{2} * layers.size() + 1;
    segment_.stages.reserve(usual);
    segment_.stores.reserve(usual);
    holdings_.reserve(usual);
    last_read_phases_.reserve(usual);
  }

  std::optional<Segment> Build() {
    for (int index = layers_.begin; index < layers_.end; ++index) NoteReads(index);
    if (fusion_.chunked) FindPrefix();
    if (fusion_.chunked && !CanChunk()) return std::nullopt;
    if (!fusion_.chunked) ChoosePixelBytes();
    for (int index = layers_.begin; index < layers_.end; ++index) PlanGathers(index);
    for (int index = layers_.begin; index < layers_.end; ++index) AddLayer(index);
    for (Stage& stage : segment_.stages) {
      if (!ChooseBand(stage, segment_.stores, target_)) return std::nullopt;
    }
    return std::move(segment_);
  }

 private:
  // What a layer of the segment computes.
  struct Value {
    int wanted_packing =
        0;  // By the windows that read it alone: none yet, or kNone if they differ.
    bool convolved = false;  // A CONV reads it alone, and needs its pixels side by side.
    int readers = 0;         // On chip.
    bool in_planes = false;  // One of them would like it so.
    bool read_back = false;
    bool waits = false;  // Its layer reads something back.
    std::optional<Operand> home = std::nullopt;
    bool gathered = false;
    int stage = kNone;
  };

  // A view in the layout that some reader needs, which other readers can share.
  struct Holding {
    View view;
    int packing;
    bool sliced;
    RealBytes real_bytes;
    Operand operand;  // A gather has no writers until it is first read.
  };

  [[nodiscard]] bool Inside(int layer) const { return layer >= layers_.begin; }
  Value& ValueOf(int layer) { return values_[layer - layers_.begin]; }
  [[nodiscard]] const Layer& LayerAt(int index) const {
    const Node& node = nodes_[index];
    return node.on_conv && (fusion_.ramps_on_conv >> (index - layers_.begin) & 1) != 0
               ? *node.on_conv
               : node.layer;
  }

  // Channels can be joined and cut on chip only between words.
  [[nodiscard]] bool IsOnChip(const Read& read) const {
    bool any = false;
    bool aligned = true;
    for (const Piece& piece : read.pieces) {
      if (!Inside(piece.writer)) continue;
      any = true;
      aligned = aligned && piece.channels.begin % target_.lanes == 0 &&
                piece.first_channel % target_.lanes == 0 &&
                (&piece == &read.pieces.back() || piece.channels.end % target_.lanes == 0);
    }
    return any && aligned;
  }

  [[nodiscard]] bool Saves(int index) {
    const Node& node = nodes_[index];
    return node.is_result || ValueOf(index).read_back || node.last_reader < 0 ||
           node.last_reader >= layers_.end;
  }

  // Whether a copy has to pick the rows or the columns that a CONV reads from the banks.
  [[nodiscard]] bool PicksFirst(const Layer& layer) const {
    return layer.unit == Unit::kConv && (Subsamples(layer.rows) || Subsamples(layer.columns)) &&
           !MayEmit(target_, Form::kStrideOverKernel);
  }

  // Whether the two operands of an ELEW have to lie alike in their banks.
  [[nodiscard]] bool Aligns(const Layer& layer) const {
    return layer.has_two_operands() && !MayEmit(target_, Form::kSumPositions);
  }

  [[nodiscard]] bool Shares(const Layer& layer, Sharing least = Sharing::kDirect) const {
    return fusion_.sharing >= least && CanShare(layer, target_);
  }

  [[nodiscard]] bool IsWhole(const Piece& piece) const {
    return piece.channels.size() == LayerAt(piece.writer).output.channels;
  }

  void NoteReads(int index) {
    const Node& node = nodes_[index];
    const Layer& layer = LayerAt(index);
    const auto read_back = [&](const std::vector<int>& writers) {
      for (const int writer : writers) {
        if (!Inside(writer)) continue;
        ValueOf(writer).read_back = ValueOf(index).waits = segment_.reads_back = true;
      }
    };
    read_back(node.weight_writers);
    for (const Read& read : node.inputs) {
      for (const Piece& piece : read.pieces) {
        if (!Inside(piece.writer)) continue;
        ++ValueOf(piece.writer).readers;
        ValueOf(piece.writer).in_planes |= layer.group_channels > 0 || Shares(layer);
      }
      if (!IsOnChip(read)) {
        read_back(read.writers);
      } else if (read.pieces.size() == 1 && layer.unit != Unit::kElew && !PicksFirst(layer)) {
        Value& value = ValueOf(read.pieces[0].writer);
        const int packing = PackingToRead(layer, layer.rows, target_);
        value.wanted_packing =
            value.wanted_packing == 0 || value.wanted_packing == packing ? packing : kNone;
        value.convolved |= layer.unit == Unit::kConv && IsWhole(read.pieces[0]);
      }
    }
  }

  [[nodiscard]] bool IsChunked(int layer) const {
    return fusion_.chunked && layer >= first_chunked_;
  }

  void FindPrefix() {
    first_chunked_ = layers_.begin;
    for (int index = layers_.begin; index < layers_.end; ++index) {
      if (LayerAt(index).mixes_channels() && IsOnChip(nodes_[index].inputs[0]))
        first_chunked_ = index;
    }
    segment_.has_prefix = first_chunked_ > layers_.begin;
  }

  // After the prefix, every layer must need only its own channels of what the others compute.
  [[nodiscard]] bool CanChunk() const {
    const int channels = LayerAt(first_chunked_).channels();
    const auto is_chunked = [&](const Piece& piece) { return IsChunked(piece.writer); };
    return !segment_.reads_back &&
           std::ranges::all_of(
               nodes_.subspan(first_chunked_, layers_.end - first_chunked_), [&](const Node& node) {
                 return node.layer.output.channels == channels &&
                        node.layer.save_mode == dpu::Save::Mode::kCopy &&
                        std::ranges::all_of(node.inputs, [&](const Read& read) {
                          return !IsOnChip(read) || node.layer.mixes_channels() ||
                                 (read.pieces.size() == 1 && is_chunked(read.pieces[0]));
                        });
               });
  }

  // If no layer tells the channels apart, rows are cut into whatever pixels fill the lanes best.
  void ChoosePixelBytes() {
    constexpr int kMostWords = 16;
    const View& shape = LayerAt(layers_.begin).output;
    const auto is_alike = [&](const View& view) {
      return view.has_dense_rows() && view.width == shape.width && view.channels == shape.channels;
    };
    if (shape.channels % target_.lanes == 0 || segment_.reads_back) return;
    for (const Node& node : nodes_.subspan(layers_.begin, layers_.size())) {
      const Layer& layer = node.layer;
      if ((layer.unit != Unit::kElew && layer.mode != dpu::AluMode::kHardSigmoid) ||
          !IsPointwise(layer) || !is_alike(layer.output) ||
          !std::ranges::all_of(layer.inputs, is_alike) ||
          std::ranges::any_of(node.inputs, [&](const Read& read) {
            return IsOnChip(read) && read.pieces.size() > 1;
          })) {
        return;
      }
    }
    const int row_bytes = shape.width * shape.channels;
    int least_words = shape.width * target_.Words(shape.channels);
    for (int bytes = 1; bytes <= std::min(row_bytes, kMostWords * target_.lanes); ++bytes) {
      const int words = row_bytes / bytes * target_.Words(bytes);
      if (row_bytes % bytes != 0 || words >= least_words) continue;
      least_words = words;
      pixel_bytes_ = bytes;
    }
  }

  [[nodiscard]] View Recut(View view) const {
    if (pixel_bytes_ == 0) return view;
    view.width = view.width * view.channels / pixel_bytes_;
    view.pixel_step = view.channels = pixel_bytes_;
    return view;
  }

  Operand AddStore(const View& view, int packing, bool sliced) {
    segment_.stores.push_back({view.height, view.width, view.channels, packing, 0, sliced});
    last_read_phases_.push_back(kNone);
    return {static_cast<int>(segment_.stores.size()) - 1, 0, view.channels};
  }

  int AddStage(Stage stage) {
    stage.phase = phase_;
    for (const Operand& input : stage.inputs) last_read_phases_[input.store] = phase_;
    segment_.stages.push_back(std::move(stage));
    return static_cast<int>(segment_.stages.size()) - 1;
  }

  // A packing of 0 matches any.
  Holding* Find(const View& view, int packing, bool sliced, const RealBytes& real_bytes = {}) {
    const auto found = std::ranges::find_if(holdings_, [&](const Holding& h) {
      return h.view == view && (packing == 0 || h.packing == packing) && h.sliced == sliced &&
             h.real_bytes == real_bytes;
    });
    return found != holdings_.end() ? &*found : nullptr;
  }

  // The pieces of a concatenation are written straight into it, unless they have to stand alone.
  void PlanGathers(int index) {
    const Layer& layer = LayerAt(index);
    const int packing = std::max(PackingToRead(layer, layer.rows, target_), 1);
    const bool saves_gaps = MayEmit(target_, Form::kSaveGaps);
    const bool sums_step = packing % 2 == 1 || MayEmit(target_, Form::kSumBankStep);
    for (size_t k = 0; k < layer.inputs.size(); ++k) {
      const Read& read = nodes_[index].inputs[k];
      if (read.pieces.size() < 2 || !IsOnChip(read) ||
          Find(layer.inputs[k], packing, false) != nullptr)
        continue;
      const Operand gather = AddStore(layer.inputs[k], packing, false);
      holdings_.push_back({layer.inputs[k], packing, false, {}, gather});
      for (const Piece& piece : read.pieces) {
        if (!Inside(piece.writer) || !IsWhole(piece)) continue;
        Value& value = ValueOf(piece.writer);
        const Layer& writer = LayerAt(piece.writer);
        if (value.home || value.convolved || !CanWrite(writer, packing, target_) ||
            (!saves_gaps && Saves(piece.writer)) || (!sums_step && writer.has_two_operands()))
          continue;
        value.home =
            Operand{gather.store, piece.channels.begin / target_.lanes, piece.channels.size()};
        value.gathered = true;
      }
    }
  }

  Operand Load(int op, const View& view, int packing, int origin, bool sliced,
               const RealBytes& real_bytes = {}) {
    if (const Holding* held = Find(view, packing, sliced, real_bytes)) return held->operand;
    Operand operand = AddStore(view, std::max(packing, 1), sliced);
    Store& store = segment_.stores.back();
    store.repeats = view.row_step == 0 && view.height > 1;
    store.origin = origin;
    operand.writers = Writers(AddStage({.op = op,
                                        .layer = nullptr,
                                        .height = view.height,
                                        .width = view.width,
                                        .output = operand,
                                        .ddr = view,
                                        .real_bytes = real_bytes}));
    holdings_.push_back({view, store.packing, sliced, real_bytes, operand});
    return operand;
  }

  // Few channels leave most lanes idle, so LOAD packs a whole kernel row into each pixel.
  RealBytes Augment(Stage& stage, View& view) const {
    const auto [kernel, pad] = stage.columns.phase(0);
    const int channels = kernel * view.channels;
    if (!fusion_.augment || !stage.layer->mixes_channels() || view.buffer == kConstantBuffer ||
        !view.has_dense_rows() || stage.rows.spread > 1 ||
        !CanAugment(stage.columns, view.channels, target_)) {
      return std::nullopt;
    }
    const Range real = {pad * view.channels, (pad + view.width) * view.channels};
    view = {view.buffer,
            view.offset - real.begin,
            view.height,
            CeilDiv(stage.width, stage.columns.spread),
            channels,
            view.row_step,
            int64_t{stage.columns.stride} * view.channels};
    stage.columns = {.spread = stage.columns.spread};
    stage.weights.width /= kernel;
    stage.weights.pixel_step = stage.weights.channels = channels;
    return real;
  }

  Operand LoadFor(Stage& stage, View view) {
    if (Subsamples(stage.rows))
      view = view.Rows(0, stage.height, std::exchange(stage.rows.stride, 1));
    if (Subsamples(stage.columns))
      view = view.Columns(0, stage.width, std::exchange(stage.columns.stride, 1));
    const RealBytes real_bytes = Augment(stage, view);
    const int packing = PackingToRead(*stage.layer, stage.rows, target_);
    const bool copied = stage.layer->group_channels > 0 || Shares(*stage.layer, Sharing::kByCopies);
    const int origin =
        copied || IsAligned(view) ? 0 : OriginToRead(stage, view.height, packing, target_);
    return Load(stage.op, view, packing, origin, reads_chunks_, real_bytes);
  }

  // Whether an ELEW of the segment needs row 0 of this view where computed maps have theirs.
  [[nodiscard]] bool IsAligned(const View& view) const {
    return std::ranges::any_of(
        nodes_.subspan(layers_.begin, layers_.size()), [&](const Node& node) {
          return node.layer.has_two_operands() && std::ranges::count(node.layer.inputs, view) > 0 &&
                 Aligns(node.layer);
        });
  }

  Operand Written(const Piece& piece) {
    const int writer = ValueOf(piece.writer).stage;
    const Operand& whole = segment_.stages[writer].output;
    return {whole.store, whole.word + piece.first_channel / target_.lanes,
            pixel_bytes_ > 0 ? pixel_bytes_ : piece.channels.size(), Writers(writer)};
  }

  int AddCopy(int op, const Operand& from, const Operand& to) {
    const Store& store = segment_.stores[from.store];
    return AddStage({.op = op,
                     .layer = &PlainCopy(),
                     .height = store.height,
                     .width = store.width,
                     .output = to,
                     .inputs = {from}});
  }

  // LOAD cannot leave gaps between pixels, so what comes from DDR is copied in too.
  void FillGather(int op, const View& view, const Read& read, Operand& gather) {
    for (auto piece = read.pieces.begin(); piece != read.pieces.end(); ++piece) {
      const int first = piece->channels.begin;
      Operand from;
      if (Inside(piece->writer)) {
        from = Written(*piece);
      } else {
        while (piece + 1 != read.pieces.end() && !Inside(piece[1].writer)) ++piece;
        from = Load(op, view.Channels(first, piece->channels.end - first), 0, 0, false);
      }
      gather.writers.Add(
          from.store == gather.store
              ? *from.writers.begin()
              : AddCopy(op, from, {gather.store, first / target_.lanes, from.channels}));
    }
  }

  Operand Gathered(int op, const View& view, const Read& read, int packing) {
    Operand gather = Find(view, packing, false)->operand;
    if (!gather.writers.empty()) return gather;
    FillGather(op, view, read, gather);
    return Find(view, packing, false)->operand = gather;
  }

  // A copy of just the rows and the columns that a kernel of 1 reads.
  Operand Picked(Stage& stage, View view, const Operand& from) {
    Stage copy = {.op = stage.op,
                  .layer = &PlainCopy(),
                  .height = Subsamples(stage.rows) ? stage.height : view.height,
                  .width = Subsamples(stage.columns) ? stage.width : view.width,
                  .output = {},
                  .inputs = {from}};
    if (Subsamples(stage.rows)) std::swap(copy.rows, stage.rows);
    if (Subsamples(stage.columns)) std::swap(copy.columns, stage.columns);
    view = view.Rows(0, copy.height).Columns(0, copy.width);
    Operand picked = copy.output =
        AddStore(view, PackingToRead(*stage.layer, stage.rows, target_), reads_chunks_);
    picked.writers = Writers(AddStage(std::move(copy)));
    return picked;
  }

  Operand Repacked(int op, const View& view, const Operand& from, int packing) {
    if (const Holding* held = Find(view, packing, reads_chunks_)) return held->operand;
    Operand copy = AddStore(view, packing, reads_chunks_);
    copy.writers = Writers(AddCopy(op, from, copy));
    holdings_.push_back({view, packing, reads_chunks_, {}, copy});
    return copy;
  }

  Operand Resolve(Stage& stage, const View& view, const Read& read) {
    if (!IsOnChip(read)) return LoadFor(stage, view);
    const int packing = PackingToRead(*stage.layer, stage.rows, target_);
    const bool several = read.pieces.size() > 1;
    Operand written =
        several ? Gathered(stage.op, view, read, std::max(packing, 1)) : Written(read.pieces[0]);
    if (PicksFirst(*stage.layer)) return Picked(stage, view, written);
    if (several) return written;
    const Store& store = segment_.stores[written.store];
    const bool spans_pixel = target_.Words(written.channels) == target_.Words(store.channels);
    if ((packing == 0 || packing == store.packing) &&
        (stage.layer->unit != Unit::kConv || spans_pixel))
      return written;
    return Repacked(stage.op, view, written, packing);
  }

  // Whether nothing else reads or saves the operand's store, and its writer can make planes.
  bool CanBeInPlanes(const Operand& input, const Read& read) {
    if (!IsOnChip(read) || read.pieces.size() > 1 || ValueOf(read.pieces[0].writer).readers > 1)
      return false;
    const Stage& writer = segment_.stages[*input.writers.begin()];
    return !writer.saves && writer.layer->unit != Unit::kAlu &&
           input.channels == segment_.stores[input.store].channels;
  }

  // A shared stage's planes are counted once the tiling is known.
  void PutInPlanes(Stage& stage, const Read& read) {
    Operand& input = stage.inputs[0];
    const int group = stage.layer->group_channels;
    if (!CanBeInPlanes(input, read)) {
      if (group == 0 && fusion_.sharing != Sharing::kByCopies) return;
      const Store from = segment_.stores[input.store];
      Operand copy =
          AddStore({.height = from.height, .width = from.width, .channels = input.channels},
                   from.packing, reads_chunks_);
      copy.writers = Writers(AddCopy(stage.op, input, copy));
      input = copy;
    }
    stage.shared = group == 0;
    if (stage.shared) return;
    Store& store = segment_.stores[input.store];
    store.plane_words = target_.Words(group);
    store.planes = CeilDiv(store.channels, group);
  }

  // Such a layer is alone in its segment.
  void AddParcels(Stage stage, bool chunked) {
    const Layer& layer = *stage.layer;
    const auto as_rows = [&](View view, int pixels) {
      view.height = static_cast<int>(layer.parcels->bands.size()) * target_.group_banks;
      view.width = pixels;
      return view;
    };
    stage.inputs = {
        Load(stage.op, as_rows(layer.inputs[0], layer.parcels->input_pixels), 1, 0, reads_chunks_)};
    stage.parcels = segment_.stages.back().parcels = layer.parcels.get();
    stage.ddr = as_rows(layer.output, layer.parcels->output_pixels);
    stage.height = stage.ddr.height;
    stage.width = stage.ddr.width;
    stage.rows = stage.columns = {};
    stage.output = AddStore(stage.ddr, 1, chunked);
    AddStage(std::move(stage));
  }

  [[nodiscard]] int PackingOf(const Operand& operand) const {
    return segment_.stores[operand.store].packing;
  }

  // The operand with fewer rows in a bank is copied, since that takes several rows at a time.
  void AlignOperands(Stage& stage) {
    const int packing = std::max(PackingOf(stage.inputs[0]), PackingOf(stage.inputs[1]));
    for (size_t k = 0; Operand& input : stage.inputs) {
      const View view = Recut(stage.layer->inputs[k++]);
      if (PackingOf(input) != packing) input = Repacked(stage.op, view, input, packing);
    }
  }

  [[nodiscard]] int PackingToWrite(const Stage& stage, int wanted) const {
    const Layer& layer = *stage.layer;
    const auto steps_by_two = [&](const Operand& input) { return 2 * PackingOf(input) == wanted; };
    const bool allowed = !layer.has_two_operands() || MayEmit(target_, Form::kSumBankStep) ||
                         std::ranges::none_of(stage.inputs, steps_by_two);
    return wanted > 0 && allowed && CanWrite(layer, wanted, target_) ? wanted
                                                                     : NaturalPacking(layer);
  }

  // An ELEW may write over an operand that nothing else is still going to read.
  std::optional<Operand> Overwritable(int index, const Stage& stage, int packing) {
    if (stage.layer->unit != Unit::kElew || !IsPointwise(*stage.layer)) return std::nullopt;
    for (size_t k = 0; k < stage.inputs.size(); ++k) {
      const Read& read = nodes_[index].inputs[k];
      const Operand& input = stage.inputs[k];
      if (!IsOnChip(read) || read.pieces.size() > 1 || !IsWhole(read.pieces[0])) continue;
      const int writer = read.pieces[0].writer;
      if (!ValueOf(writer).gathered && nodes_[writer].last_reader == index &&
          last_read_phases_[input.store] < phase_ &&
          segment_.stores[input.store].packing == packing) {
        return Operand{input.store, 0, input.channels};
      }
    }
    return std::nullopt;
  }

  void AddLayer(int index) {
    const Node& node = nodes_[index];
    const Layer& layer = LayerAt(index);
    Value& value = ValueOf(index);
    const View to = Recut(layer.output);
    Stage stage = {.op = layer.op,
                   .layer = &layer,
                   .height = to.height,
                   .width = to.width,
                   .output = {},
                   .rows = layer.rows,
                   .columns = layer.columns,
                   .weights = layer.weights,
                   .ddr = to,
                   .saves = Saves(index)};
    const bool heavy =
        layer.mixes_channels() && stage.WeightWords(to.channels, target_) > fusion_.heavy_words;
    if (value.waits) ++phase_;
    reads_chunks_ = IsChunked(index) && !layer.mixes_channels();
    if (layer.parcels) return AddParcels(std::move(stage), IsChunked(index));
    stage.inputs.reserve(layer.inputs.size());
    for (size_t k = 0; k < layer.inputs.size(); ++k)
      stage.inputs.push_back(Resolve(stage, Recut(layer.inputs[k]), node.inputs[k]));
    if (Aligns(layer)) AlignOperands(stage);
    if (layer.group_channels > 0 || Shares(layer)) PutInPlanes(stage, node.inputs[0]);

    const int packing = PackingToWrite(stage, value.wanted_packing);
    if (!value.home && (!value.in_planes || value.readers > 1))
      value.home = Overwritable(index, stage, packing);
    if (!value.home) {
      value.home = AddStore(pixel_bytes_ > 0 ? to : to.Channels(0, layer.channels()), packing,
                            IsChunked(index));
    }
    stage.output = *value.home;
    if (heavy) stage.band = stage.height;
    stage.heavy = heavy;
    phase_ += heavy ? 1 : 0;
    value.stage = AddStage(std::move(stage));
    phase_ += heavy ? 1 : 0;
  }

  std::span<const Node> nodes_;
  Range layers_;
  const Fusion& fusion_;
  const dpu::Target& target_;

  std::vector<Value> values_;
  std::vector<Holding> holdings_;
  std::vector<int> last_read_phases_;  // Of each store.
  int pixel_bytes_ = 0;                // 0 if pixels stay as they are.
  int first_chunked_ = 0;
  bool reads_chunks_ = false;  // The layer that is being added.
  int phase_ = 0;
  Segment segment_;
};

}  // namespace

dpu::Engine Stage::engine() const {
  if (layer == nullptr) return dpu::Engine::kLoad;
  return layer->unit == Unit::kConv ? dpu::Engine::kConv : dpu::Engine::kMisc;
}

bool Stage::JoinsLaps(std::span<const Store> stores) const {
  if (!heavy || rows != Axis() || columns != Axis()) return false;
  const auto is_plain = [](const Store& store) {
    return store.packing == 1 && store.origin == 0 && store.planes == 0 && !store.repeats;
  };
  return is_plain(stores[inputs[0].store]) && is_plain(stores[output.store]);
}

int64_t Stage::WeightWords(int channels, const dpu::Target& target) const {
  if (layer == nullptr || !layer->has_weights()) return 0;
  return int64_t{weights.width} * target.Words(channels) *
         (layer->unit == Unit::kConv ? target.Words(Depth(channels)) : 1);
}

std::optional<Segment> BuildSegment(std::span<const Node> nodes, Range layers, const Fusion& fusion,
                                    const dpu::Target& target) {
  return SegmentBuilder(nodes, layers, fusion, target).Build();
}

}  // namespace dpuforge::compiler
