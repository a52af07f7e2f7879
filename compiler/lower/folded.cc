#include "compiler/lower/folded.h"

#include "compiler/lower/windows.h"
#include "op_registry/model/compiled_model.h"

namespace dpuforge::compiler {
namespace {

using Taps = std::vector<FoldedAxis::Tap>;

// Evenly spaced rows or columns.
struct Lines {
  int first;
  int count;
  int step = 1;
};

// What one layer does along one axis, in folded pixels.
struct Slide {
  Lines inputs;
  Lines outputs;
  Axis axis;
  std::vector<Taps> taps;  // Of each phase. `Tap::input` counts from the start of its window.
  int slots = 1;           // The outputs in a pixel.
};

Taps FromWindowStart(Taps taps, int pad) {
  for (FoldedAxis::Tap& tap : taps) tap.input += pad;
  return taps;
}

std::vector<Slide> Unfolded(const Window& window, const WindowAxis& axis) {
  std::vector<Slide> slides;
  for (const auto& [piece, plain, first_taps] : PartsOf(window, axis)) {
    Slide& slide =
        slides.emplace_back(Slide{{piece.first_input, piece.axis.input, piece.input_step},
                                  {piece.first_output, piece.axis.output, piece.output_step},
                                  plain,
                                  {}});
    for (int phase = 0; phase < plain.spread; ++phase) {
      Taps& taps = slide.taps.emplace_back();
      for (int i = 0; i < plain.phase(phase).kernel; ++i)
        taps.push_back({first_taps[phase] + i * piece.tap_step, i, 0, 0});
    }
  }
  return slides;
}

// `count` outputs of one phase.
Slide OfPhase(const FoldedAxis& folded, int first, int count, int slots) {
  const int phases = static_cast<int>(folded.phases.size());
  const auto& [kernel, pad, taps] = folded.phases[first % phases];
  const int start = first / phases * folded.stride - pad;
  const int begin = std::max(start, 0);
  const int end = count > 1 ? folded.input : std::min(start + kernel, folded.input);
  return {{begin, end - begin},
          {first, count, phases},
          {.stride = count > 1 ? folded.stride : 1, .phases = {{{kernel, begin - start}}}},
          {FromWindowStart(taps, pad)},
          slots};
}

// With `joined`, that is the axis of all the whole pixels.
std::vector<Slide> Folded(const FoldedAxis& folded, int outputs, const Axis* joined) {
  const int phases = static_cast<int>(folded.phases.size());
  const int slots = folded.fold.outputs;
  const int whole = outputs / slots;
  std::vector<Slide> slides;
  if (joined != nullptr) {
    Slide& slide = slides.emplace_back(Slide{{0, folded.input}, {0, whole}, *joined, {}, slots});
    for (int phase = 0; phase < phases; ++phase)
      slide.taps.push_back(FromWindowStart(folded.phases[phase].taps, joined->phase(phase).pad));
  }
  for (int phase = 0; joined == nullptr && phase < std::min(phases, whole); ++phase)
    slides.push_back(OfPhase(folded, phase, CeilDiv(whole - phase, phases), slots));
  if (outputs % slots != 0) slides.push_back(OfPhase(folded, whole, 1, outputs % slots));
  return slides;
}

// A pixel has the channels of its first row's pixels, then those of its second row, and so on.
View FoldedMap(Lowering& lowering, View from, const Fold& fold) {
  const int across = fold.columns.fold.inputs;
  if (fold.IsInPlace(from)) return from.WithPixelsJoined(across);
  from.width = std::min(from.width, fold.columns.input * across);
  if (across > 1 && !from.has_dense_rows()) {
    const View dense = lowering.TemporaryLike(from);
    lowering.Copy(from, dense);
    from = dense;
  }
  const int down = fold.rows_in_pixel();
  const int bytes = across * from.channels;
  const View to = lowering.Temporary(fold.rows ? fold.rows->input : from.height, fold.columns.input,
                                     down * bytes);
  const auto clear = [&](const View& view) {
    lowering.Fill(view, std::vector<int8_t>(view.channels));
  };
  for (int slot = 0; slot < down; ++slot) {
    const int rows = std::clamp(CeilDiv(from.height - slot, down), 0, to.height);
    const View part = to.Channels(slot * bytes, bytes);
    if (rows < to.height) clear(part.Rows(rows, to.height - rows));
    if (rows == 0) continue;
    const View source = from.Rows(slot, rows, down).WithPixelsJoined(across);
    if (source.width > 0) lowering.Copy(source, part.Rows(0, rows).Columns(0, source.width));
    const int rest = from.width % across * from.channels;
    if (rest == 0) continue;
    const View last = part.Rows(0, rows).Columns(source.width, 1);
    lowering.Copy(source.Columns(source.width, 1).Channels(0, rest), last.Channels(0, rest));
    clear(last.Channels(rest, bytes - rest));
  }
  return to;
}

class FoldedKernels {
 public:
  FoldedKernels(Storage& storage, const Kernels& kernels, const Window& window, const Fold& fold)
      : storage_(storage),
        kernels_(kernels),
        stored_at_(InverseOrder(StoredTapOrder(window))),
        width_(window.w.kernel),
        across_(fold.columns.fold.inputs),
        depth_(fold.rows_in_pixel() * across_ * kernels.inputs()) {}

  // Sets the layer's weights, and repeats its biases.
  void Give(Layer& layer, const Slide& y, const Slide& x) {
    int taps = 0;
    layer.first_taps.clear();
    for (int down = 0; down < y.axis.spread; ++down) {
      for (int across = 0; across < x.axis.spread; ++across) {
        layer.first_taps.push_back(taps);
        taps += y.axis.phase(down).kernel * x.axis.phase(across).kernel;
      }
    }
    const int outputs = x.slots * kernels_.outputs();
    std::vector<int8_t> values(static_cast<size_t>(outputs) * taps * depth_);
    for (int phase = 0; const int first : layer.first_taps) {
      const int across = phase % x.axis.spread;
      for (const FoldedAxis::Tap& row : y.taps[phase / x.axis.spread]) {
        for (const FoldedAxis::Tap& column : x.taps[across]) {
          const int tap = first + row.input * x.axis.phase(across).kernel + column.input;
          if (column.output_slot < x.slots) Place(row, column, tap, taps, values);
        }
      }
      ++phase;
    }
    layer.weights = storage_.AddKernels(values, outputs, taps);
    if (x.slots == 1) return;
    std::vector<int8_t> biases;
    for (int slot = 0; slot < x.slots; ++slot) storage_.CopyValues(layer.biases, biases);
    layer.biases = storage_.AddConstant(biases, 1, 1);
  }

 private:
  // Copies one tap of the op to tap number `tap` of `taps`.
  void Place(const FoldedAxis::Tap& row, const FoldedAxis::Tap& column, int tap, int taps,
             std::vector<int8_t>& values) const {
    const int source = stored_at_[row.index * width_ + column.index];
    const int channel = (row.input_slot * across_ + column.input_slot) * kernels_.inputs();
    for (int o = 0; o < kernels_.outputs(); ++o) {
      const size_t output = static_cast<size_t>(column.output_slot) * kernels_.outputs() + o;
      const Range own = kernels_.InputsOf(o);
      for (int c = own.begin; c < own.end; ++c)
        values[(output * taps + tap) * depth_ + channel + c] = kernels_.At(storage_, o, source, c);
    }
  }

  Storage& storage_;
  const Kernels& kernels_;
  std::vector<int> stored_at_;
  int width_;
  int across_;
  int depth_;
};

}  // namespace

void AddFolded(Lowering& lowering, const Layer& whole, const Kernels& kernels, const Window& window,
               const Fold& fold) {
  const std::vector<Slide> down =
      fold.rows ? Folded(*fold.rows, window.h.output, nullptr) : Unfolded(window, window.h);
  const bool joins = fold.phases != Fold::Phases::kApart;
  const Axis joined = joins ? fold.JoinedColumns() : Axis();
  const std::vector<Slide> across =
      Folded(fold.columns, window.w.output, joins ? &joined : nullptr);
  FoldedKernels weights(lowering.storage, kernels, window, fold);
  const size_t first = lowering.layers.size();
  for (int image = 0; image < whole.output.height / window.h.output; ++image) {
    const View from =
        FoldedMap(lowering, whole.inputs[0].Rows(image * window.h.input, window.h.input), fold);
    for (const Slide& y : down) {
      const View rows = whole.output.Rows(image * window.h.output + y.outputs.first,
                                          y.outputs.count, y.outputs.step);
      if (y.axis.phase(0).kernel == 0) {
        lowering.Fill(rows, BlankPixel(whole, lowering.storage));
        continue;
      }
      for (const Slide& x : across) {
        Layer layer = whole;
        layer.rows = y.axis;
        layer.columns = x.axis;
        layer.inputs = {from.Rows(y.inputs.first, y.inputs.count, y.inputs.step)
                            .Columns(x.inputs.first, x.inputs.count)};
        layer.output = rows.WithPixelsJoined(fold.columns.fold.outputs)
                           .Columns(x.outputs.first, x.outputs.count, x.outputs.step)
                           .Channels(0, x.slots * rows.channels);
        weights.Give(layer, y, x);
        AddInAllowedForms(lowering, std::move(layer));
      }
    }
  }
  if (fold.parcels) lowering.Parcel(first);
}

}  // namespace dpuforge::compiler
