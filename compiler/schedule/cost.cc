#include "compiler/schedule/cost.h"

#include <algorithm>

#include "dpu/timing.h"

namespace dpuforge::compiler {
namespace {

using dpu::kBankWords;
using Unit = Layer::Unit;

// The CPU, video and other cores share the memory, so a byte costs something even while the DPU has
// time to spare. This is half of its time on the bus.
constexpr double kCyclesPerByte = 0.5 / dpu::kDdrBytesPerCycle;

class Estimator {
 public:
  Estimator(const Segment& segment, const Order& order, const Tiling& tiling, const Widths& widths,
            const dpu::Target& target)
      : segment_(segment),
        order_(order),
        tiling_(tiling),
        widths_(widths),
        target_(target),
        chunks_(tiling.Chunks(segment)) {}

  Cost Run() {
    int laps = 1;
    for (size_t index = 0; index < segment_.stages.size(); ++index) {
      const Stage& stage = segment_.stages[index];
      const double width = static_cast<double>(widths_.stage_totals[index]) / tiling_.strips;
      if (stage.layer == nullptr) {
        AddLoad(stage, width);
      } else {
        AddCompute(stage, width);
      }
      if (stage.saves) AddSave(stage);
      conv_until_.push_back(conv_);
      laps = std::max(
          laps, CeilDiv(stage.height,
                        stage.band > 1 ? std::max(stage.band, target_.group_banks) : INT32_MAX));
    }
    AddWeights(Unit::kConv);
    AddWeights(Unit::kAlu);

    // What the other engines do while the pipeline fills and drains is not hidden.
    const double rounds = 1.0 * laps * tiling_.strips * chunks_;
    const double busiest =
        std::max({loads_ + weights_, saves_, conv_ + stalls_, misc_, in_series_});
    const double lesser = std::min(conv_, misc_);
    const double exposed = (loads_ + saves_ + lesser) / (rounds + 1) + reloads_exposed_;
    const double charge = kCyclesPerByte * bytes_ + 2 * dpu::kComputeOverhead;
    return {busiest + exposed + charge,
            std::max(busiest,
                     std::max(conv_ + stalls_, misc_) + kTightShare * (loads_ + saves_ + lesser)) +
                exposed + charge};
  }

 private:
  // Without spare laps the engines still overlap a little, row by row.
  static constexpr double kTightShare = 0.7;

  [[nodiscard]] int Channels(const Operand& operand) const {
    return tiling_.Held(segment_.stores[operand.store], operand.channels);
  }
  // Passes over a strip, of which the last may have fewer channels.
  [[nodiscard]] double Passes(const Operand& operand) const {
    if (segment_.stores[operand.store].sliced)
      return 1.0 * tiling_.strips * operand.channels / Channels(operand);
    return 1.0 * tiling_.strips * (tiling_.keep_input ? 1 : chunks_);
  }

  [[nodiscard]] double RowCycles(const View& view, double width, int channels) const {
    if (view.pixel_step == 0) return width * dpu::TransferCycles(1, channels, true, target_);
    return dpu::TransferCycles(width, channels, view.pixel_step <= channels || view.width == 1,
                               target_);
  }

  void AddLoad(const Stage& stage, double width) {
    const Store& store = segment_.stores[stage.output.store];
    const int lap_rows = store.packing * target_.group_banks;
    const double rows =
        Passes(stage.output) *
        (store.repeats ? std::min(stage.height, order_.stores[stage.output.store].laps * lap_rows)
                       : stage.height);
    const double cycles = rows * RowCycles(stage.ddr, width, Channels(stage.output));
    loads_ += cycles;
    bytes_ += rows * width * Channels(stage.output);
    // A kept input has no spare laps, so each strip of it is waited for.
    if (tiling_.keep_input && !store.sliced) reloads_exposed_ += kTightShare * cycles;
  }

  void AddSave(const Stage& stage) {
    bytes_ += 1.0 * stage.height * stage.width * stage.ddr.channels;
    saves_ += CeilDiv(stage.height, 2) * Passes(stage.output) *
              RowCycles(stage.ddr, 1.0 * stage.width / tiling_.strips, Channels(stage.output));
  }

  void AddCompute(const Stage& stage, double width) {
    const Unit unit = stage.layer->unit;
    const int words = target_.Words(Channels(stage.output));
    const double length = width / stage.columns.spread;
    const int packing = segment_.stores[stage.output.store].packing;
    if (unit == Unit::kElew) {
      const int bands = stage.instruction_rows > 1
                            ? packing * CeilDiv(stage.height, packing * stage.instruction_rows)
                            : stage.height;
      misc_ += Passes(stage.output) * bands * stage.columns.spread *
               dpu::ComputeCycles(length, words, static_cast<double>(stage.inputs.size()));
      return;
    }
    const double bands =
        Passes(stage.output) * CeilDiv(stage.height, stage.rows.spread * stage.instruction_rows);
    for (int down = 0; down < stage.rows.spread; ++down) {
      for (int across = 0; across < stage.columns.spread; ++across) {
        const double taps = stage.rows.phase(down).kernel * stage.columns.phase(across).kernel;
        if (unit == Unit::kConv) {
          conv_ +=
              bands * words *
              dpu::ComputeCycles(length, target_.Words(stage.Depth(Channels(stage.output))), taps);
        } else {
          misc_ += bands * dpu::ComputeCycles(length, words, std::max(taps, dpu::kMinAluTaps));
        }
      }
    }
  }

  // The weight banks keep the latest 2,048 words, so what has been pushed out is loaded again.
  void AddWeights(Unit unit) {
    const bool conv = unit == Unit::kConv;
    std::vector<int64_t> words(segment_.stages.size());
    int64_t total = 0;
    for (size_t index = 0; index < words.size(); ++index) {
      const Stage& stage = segment_.stages[index];
      if (stage.layer != nullptr && stage.layer->unit == unit)
        total += words[index] = stage.WeightWords(Channels(stage.output), target_);
    }
    if (total == 0) return;
    std::vector<int> loads(words.size(), total <= kBankWords ? 1 : 0);
    if (total > kBankWords) {
      std::vector<int64_t> loaded_at(words.size(), INT32_MIN);
      int64_t next = 0;
      for (const Step& step : order_.steps) {
        if (words[step.stage] == 0 || next - loaded_at[step.stage] <= kBankWords) continue;
        loaded_at[step.stage] = next;
        next += words[step.stage];
        ++loads[step.stage];
      }
    }
    const bool stay = tiling_.keep_input ? total * chunks_ <= kBankWords : total <= kBankWords;
    for (size_t index = 0; index < words.size(); ++index) {
      if (words[index] == 0) continue;
      const Stage& stage = segment_.stages[index];
      const double times = 1.0 * loads[index] * (stay ? 1 : tiling_.strips);
      const double banks = conv ? stage.output.channels : chunks_;
      const double bank_words =
          static_cast<double>(words[index]) / (conv ? target_.Words(Channels(stage.output)) : 1);
      weights_ += times * banks * (bank_words + (conv ? kMergedShare : 1) * dpu::kTransferOverhead);
      bytes_ += times * stage.weights.width * stage.output.channels *
                (conv ? stage.Depth(Channels(stage.output)) : 1);
      // What follows a layer of one row cannot start until all its weights have come.
      if (conv && stage.height == 1)
        in_series_ = std::max(in_series_, weights_ + conv_ - conv_until_[index]);
      // Weights that all stay for many bands and fill more than half the banks cannot be fetched
      // ahead in full.
      if (conv && stage.band < stage.height && words[index] <= kBankWords) {
        stalls_ += times * chunks_ * target_.lanes *
                   static_cast<double>(std::max<int64_t>(2 * words[index] - kBankWords, 0));
      }
    }
  }

  // Short kernels share their LOADs.
  static constexpr double kMergedShare = 0.5;

  const Segment& segment_;
  const Order& order_;
  const Tiling& tiling_;
  const Widths& widths_;
  const dpu::Target& target_;
  int chunks_;

  // Cycles, but for the last.
  double loads_ = 0;
  double weights_ = 0;
  double saves_ = 0;
  double conv_ = 0;
  double misc_ = 0;
  double stalls_ = 0;
  double in_series_ = 0;
  std::vector<double> conv_until_;  // The end of each stage.
  double reloads_exposed_ = 0;
  double bytes_ = 0;
};

}  // namespace

Cost EstimateCost(const Segment& segment, const Order& order, const Tiling& tiling,
                  const Widths& widths, const dpu::Target& target) {
  return Estimator(segment, order, tiling, widths, target).Run();
}

}  // namespace dpuforge::compiler
