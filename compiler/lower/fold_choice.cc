#include "compiler/lower/fold_choice.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "base/error.h"
#include "compiler/lower/parcels.h"
#include "compiler/lower/prices.h"

namespace dpuforge::compiler {
namespace {

using enum Fold::Phases;

constexpr int kLongStride = 5;      // So many rows in one bank leave little room for columns.
constexpr int kFewWords = 3;        // With more, the idle lanes of the last are a small loss.
constexpr double kUnhidden = 0.15;  // Of the work of all engines but the busiest.
constexpr double kLeastGain = 0.02;
constexpr double kHopeless = 4;  // Times the best.
constexpr size_t kMostFolds = 4;

class FoldSearch {
 public:
  FoldSearch(const Layer& whole, const Window& window, const dpu::Target& target)
      : from_(whole.inputs[0]),
        to_(whole.output),
        window_(window),
        target_(target),
        images_(to_.height / window.h.output),
        plain_height_(PlainKernel(window, window.h)),
        needed_(NeedsFold(window)) {}

  std::vector<Fold> Run() {
    const auto wastes_lanes = [&](const View& view) {
      return view.channels % target_.lanes != 0 && target_.Words(view.channels) <= kFewWords;
    };
    // Parcels cannot interleave phases, but they can take them as channels.
    const bool spreads_a_row = window_.transposed && SuitsParcels(window_, images_, target_);
    if (!needed_ && !spreads_a_row && !wastes_lanes(from_) && !wastes_lanes(to_) &&
        std::max(window_.h.stride, window_.w.stride) < kLongStride) {
      return {};
    }
    if (plain_height_) TryColumns(std::nullopt);
    for (const int down : InputFolds(window_.h)) {
      const bool gains =
          !window_.transposed && window_.h.stride >= kLongStride && window_.h.stride % down == 0;
      if (down == 1 || !(needed_ || gains)) continue;
      if (const auto rows = FoldAxis(window_, window_.h, {down})) TryColumns(rows);
    }
    return Shortlist();
  }

 private:
  struct Priced {
    double cycles = INFINITY;
    std::optional<Fold> fold = std::nullopt;
  };

  [[nodiscard]] std::vector<int> OutputFolds() const {
    if (!to_.has_dense_rows()) return {1};
    std::vector<int> folds = {1, 2, 3, 4, 5, 6, 8, 16, 32};
    if (window_.transposed) {
      for (const int times : {1, 2, 4, 8, 16}) folds.push_back(times * window_.w.stride);
    }
    std::erase_if(folds, [&](int fold) {
      return fold > 1 &&
             (fold > to_.width || !KernelFits(1, int64_t{fold} * to_.channels, target_));
    });
    return folds;
  }

  void TryColumns(const std::optional<FoldedAxis>& rows) {
    for (const int outputs : OutputFolds()) {
      for (const int inputs : InputFolds(window_.w)) {
        if (auto columns = FoldAxis(window_, window_.w, {inputs, outputs}))
          TryLayouts({rows, std::move(*columns)});
      }
      for (int phases = 2; phases <= kMaxPhases && !rows && !window_.transposed; ++phases) {
        auto columns = FoldAxis(window_, window_.w, {1, outputs, phases});
        if (!columns) continue;
        const Fold fold = {rows, std::move(*columns), kAugmented};
        if (CanJoin(fold) && Augments(fold, fold.JoinedColumns())) Offer(fold);
      }
    }
  }

  void TryLayouts(Fold fold) {
    if (!KernelFits(int64_t{Height(fold)} * fold.columns.largest_kernel(), Depth(fold), target_))
      return;
    if (needed_) Keep(safe_, fold);
    if (SuitsParcels(window_, images_, target_) && fold.columns.stride <= dpu::kMaxConvStride)
      Offer({fold.rows, fold.columns, kApart, true});
    if (CanJoin(fold)) fold.phases = kJoined;
    Offer(fold);
  }

  [[nodiscard]] bool CanJoin(const Fold& fold) const {
    const FoldedAxis& columns = fold.columns;
    const int phases = static_cast<int>(columns.phases.size());
    const auto skips = [&](const FoldedAxis::Phase& phase) {
      return phase.kernel < columns.stride;
    };
    return phases > 1 && phases <= kMaxPhases && to_.width / columns.fold.outputs >= 2 * phases &&
           (fold.phases == kAugmented || std::ranges::none_of(columns.phases, skips));
  }

  [[nodiscard]] bool Augments(const Fold& fold, const Axis& columns) const {
    return !fold.parcels && !window_.transposed && from_.has_dense_rows() &&
           CanAugment(columns, Depth(fold), target_);
  }

  [[nodiscard]] int Height(const Fold& fold) const {
    return fold.rows ? fold.rows->largest_kernel() : plain_height_.value_or(0);
  }
  [[nodiscard]] int Depth(const Fold& fold) const {
    return fold.rows_in_pixel() * fold.columns.fold.inputs * from_.channels;
  }

  // A rough figure, which has only to tell the promising from the hopeless.
  [[nodiscard]] double Cycles(const Fold& fold) const {
    const FoldedAxis& columns = fold.columns;
    const int phases = static_cast<int>(columns.phases.size());
    const int row_layers = fold.rows ? static_cast<int>(fold.rows->phases.size()) : 1;
    const int row_phases = window_.transposed ? window_.h.stride : row_layers;
    const int row_stride = fold.rows            ? fold.rows->stride
                           : window_.transposed ? 1
                                                : window_.h.stride;
    const int depth = Depth(fold);
    const int channels = columns.fold.outputs * to_.channels;
    const int width = CeilDiv(to_.width, columns.fold.outputs);
    const int lanes = fold.parcels ? target_.group_banks : 1;  // That share a row.
    const int band = fold.parcels || row_stride > dpu::kMaxConvStride ? 1 : target_.group_banks;
    const double bands = 1.0 * images_ * row_phases * CeilDiv(window_.h.output, row_phases * band);
    const double length = 1.0 * width / phases / lanes;
    const double rows_read = 1.0 * from_.height / fold.rows_in_pixel() * row_layers;

    double conv = 0;
    double load = 0;
    double bytes = 0;
    for (int index = 0; index < phases; ++index) {
      const FoldedAxis::Phase& own = columns.phases[index];
      const Axis axis = fold.phases != kApart
                            ? fold.JoinedColumns()
                            : Axis{.stride = columns.stride, .phases = {{{own.kernel, own.pad}}}};
      const int kernel = axis.phase(fold.phases != kApart ? index : 0).kernel;
      const bool augments = Augments(fold, axis);
      const int steps = augments ? target_.Words(kernel * depth) : kernel * target_.Words(depth);
      const double instructions = !augments && columns.stride > dpu::kMaxConvStride
                                      ? length
                                      : std::ceil(length / kMaxLength);
      conv += bands * target_.Words(channels) *
              (instructions * dpu::kComputeOverhead + length * Height(fold) * steps);
      load += 1.0 * row_phases * channels * (Height(fold) * steps + dpu::kTransferOverhead);
      bytes += 1.0 * row_phases * channels * Height(fold) * kernel * depth;
      if (index > 0 && fold.phases != kApart) continue;
      const double pixels = augments ? length : columns.input;
      const int pixel_bytes = augments ? kernel * depth : depth;
      load += rows_read * dpu::TransferCycles(pixels, pixel_bytes, true, target_);
      bytes += rows_read * pixels * pixel_bytes;
    }
    const int pieces = fold.phases == kApart ? phases : 1;
    const double save = (fold.parcels ? to_.height / 2.0 : CeilDiv(to_.height, 2)) * pieces *
                        dpu::TransferCycles(1.0 * width / pieces, channels, pieces == 1, target_);
    const double copy =
        fold.IsInPlace(from_)
            ? 0
            : from_.height * dpu::TransferCycles(columns.input, depth / fold.rows_in_pixel(),
                                                 !fold.rows, target_);
    const double busiest = std::max({conv, load, save});
    return busiest + kUnhidden * (conv + load + save - busiest) + copy + kCyclesPerByte * bytes;
  }

  void Keep(Priced& best, const Fold& fold) const {
    if (const double cycles = Cycles(fold); cycles < best.cycles) best = {cycles, fold};
  }

  // A fold that leaves a map's pixels as they are can share a segment with the layer on that side,
  // which only the planner can weigh. So each kind has its own best.
  void Offer(const Fold& fold) {
    const bool changes_input = fold.rows || fold.columns.fold.inputs > 1;
    const bool changes_output = fold.columns.fold.outputs > 1;
    if (changes_input || changes_output || fold.phases == kAugmented) {
      Keep(best_[{changes_input, changes_output, fold.parcels}], fold);
    } else if (!fold.parcels) {
      Keep(plain_, fold);
    }
  }

  [[nodiscard]] std::vector<Fold> Shortlist() const {
    std::vector<Priced> found;
    for (const auto& [kind, best] : best_) {
      if (needed_ || best.cycles < (1 - kLeastGain) * plain_.cycles) found.push_back(best);
    }
    std::ranges::stable_sort(found, {}, &Priced::cycles);
    // Their weights can be large, so the hopeless are not even made.
    const double most = found.empty() ? 0 : kHopeless * found[0].cycles;
    std::erase_if(found, [&](const Priced& priced) { return priced.cycles > most; });
    if (found.size() > kMostFolds) found.erase(found.begin() + kMostFolds, found.end());
    if (needed_) found.insert(found.begin(), safe_);
    std::vector<Fold> folds;
    for (const Priced& priced : found) {
      if (!priced.fold) throw InternalError("no fold fits a window that needs one");
      folds.push_back(*priced.fold);
    }
    return folds;
  }

  const View& from_;
  const View& to_;
  const Window& window_;
  const dpu::Target& target_;
  int images_;
  std::optional<int> plain_height_;
  bool needed_;
  Priced plain_;
  Priced safe_;
  std::map<std::tuple<bool, bool, bool>, Priced> best_;
};

}  // namespace

bool Fold::IsInPlace(const View& input) const {
  const int pixels = columns.fold.inputs;
  return !rows &&
         (pixels == 1 || (input.has_dense_rows() && columns.input * pixels <= input.width));
}

Axis Fold::JoinedColumns() const {
  Axis axis = {.stride = columns.stride, .spread = static_cast<int>(columns.phases.size())};
  Range all;
  for (const FoldedAxis::Phase& phase : columns.phases)
    all.Cover({-phase.pad, phase.kernel - phase.pad});
  for (int index = 0; const FoldedAxis::Phase& phase : columns.phases) {
    axis.phases[index++] = phases == kAugmented ? Axis::Phase{all.size(), -all.begin}
                                                : Axis::Phase{phase.kernel, phase.pad};
  }
  return axis;
}

std::vector<Fold> PromisingFolds(const Layer& whole, const Window& window,
                                 const dpu::Target& target) {
  return FoldSearch(whole, window, target).Run();
}

}  // namespace dpuforge::compiler
