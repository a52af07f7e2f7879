#include "compiler/schedule/cost.h"

#include <algorithm>
#include <cmath>

#include "compiler/lower/parcels.h"
#include "compiler/lower/prices.h"

namespace dpuforge::compiler {
namespace {

using dpu::kBankWords;
using Unit = Layer::Unit;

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
      const double misc_before = misc_;
      if (stage.parcels != nullptr) {
        if (stage.layer != nullptr) AddParcels(stage);
      } else if (stage.layer == nullptr) {
        AddLoad(stage, width);
      } else {
        AddCompute(stage, width);
        if (stage.saves) AddSave(stage);
      }
      conv_until_.push_back(conv_);
      if (misc_ > misc_before) stalls_ += HeavyNeighbours(index) * (misc_ - misc_before) / 2;
      if (segment_.has_prefix && !segment_.stores[stage.output.store].sliced)
        prefix_ = {std::max(conv_, misc_), loads_};
      laps = std::max(
          laps, CeilDiv(stage.height,
                        stage.band > 1 ? std::max(stage.band, target_.group_banks) : INT32_MAX));
    }
    AddWeights(Unit::kConv);
    AddWeights(Unit::kAlu);

    // What the other engines do while the pipeline fills and drains is not hidden.
    const double rounds = 1.0 * laps * tiling_.strips * chunks_;
    std::vector<int> planes = Share(rounds);
    // The chunks' transfers cannot start until the prefix is done.
    const double after_prefix = prefix_.compute + std::max(loads_ - prefix_.loads, saves_);
    const double busiest =
        std::max({loads_ + weights_, saves_, conv_ + stalls_, misc_, in_series_, after_prefix});
    const double lesser = std::min(conv_, misc_);
    const double exposed = (loads_ + saves_ + lesser) / (rounds + 1) + reloads_exposed_;
    const double charge = kCyclesPerByte * bytes_ + 2 * dpu::kComputeOverhead;
    return {busiest + exposed + charge,
            std::max(busiest,
                     std::max(conv_ + stalls_, misc_) + kTightShare * (loads_ + saves_ + lesser)) +
                exposed + charge,
            std::move(planes),
            weights_ + loads_,
            conv_,
            misc_,
            bytes_};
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

  // A heavy stage hands all its rows over at once, and wants all of them at once. So CONV waits for
  // half of MISC's work on one side of such a stage, and for all of it between two.
  [[nodiscard]] int HeavyNeighbours(size_t index) const {
    const auto is_heavy = [&](const Stage& stage) {
      return stage.heavy && stage.height > target_.group_banks;
    };
    const Stage& stage = segment_.stages[index];
    if (segment_.stages.back().phase == 0) return 0;
    bool after = false;
    for (const Operand& input : stage.inputs) {
      for (const int writer : input.writers) after |= is_heavy(segment_.stages[writer]);
    }
    const bool before = index + 1 < segment_.stages.size() && is_heavy(segment_.stages[index + 1]);
    return (after ? 1 : 0) + (before ? 1 : 0);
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

  void AddParcels(const Stage& stage) {
    const Operand& input = stage.inputs[0];
    const ParcelWork work = WorkOf(*stage.layer, Channels(input), Channels(stage.output), target_);
    loads_ += Passes(input) * work.load_cycles;
    saves_ += Passes(stage.output) * work.save_cycles;
    (stage.layer->unit == Unit::kConv ? conv_ : misc_) +=
        Passes(stage.output) * work.compute_cycles;
    bytes_ += Passes(input) * work.loaded_bytes + Passes(stage.output) * work.saved_bytes;
    if (tiling_.keep_input) reloads_exposed_ += kTightShare * work.load_cycles;
  }

  [[nodiscard]] double ElewInstructions(const Stage& stage) const {
    const int packing = segment_.stores[stage.output.store].packing;
    const int bands = stage.instruction_rows > 1
                          ? packing * CeilDiv(stage.height, packing * stage.instruction_rows)
                          : stage.height;
    return Passes(stage.output) * bands * stage.columns.spread;
  }

  // What changes for each word of a shared stage that goes from the ALU to CONV.
  struct Move {
    double conv;
    double misc;
    double weights;
    double bytes;
    int words;  // That have yet to go.
  };

  [[nodiscard]] Move MoveOf(size_t index) const {
    const Stage& stage = segment_.stages[index];
    const double length = static_cast<double>(widths_.stage_totals[index]) / tiling_.strips;
    const double taps = stage.weights.width;
    const double passes = Passes(stage.output);
    const Stage& writer = segment_.stages[*stage.inputs[0].writers.begin()];
    const double loads = conv_weights_stay_ ? chunks_ : passes;
    return {
        passes * CeilDiv(stage.height, target_.group_banks) * dpu::ComputeCycles(length, 1, taps),
        (writer.layer->unit == Unit::kElew ? ElewInstructions(writer) * dpu::kComputeOverhead : 0) -
            passes * CeilDiv(stage.height, stage.instruction_rows) * length *
                std::max(taps, dpu::kMinAluTaps),
        loads * target_.lanes * (taps + kMergedShare * dpu::kTransferOverhead),
        loads * target_.lanes * target_.lanes * taps, target_.Words(Channels(stage.output))};
  }

  // Moves one word at a time, as long as that gains.
  std::vector<int> Share(double rounds) {
    std::vector<Move> moves;
    for (size_t index = 0; index < segment_.stages.size(); ++index) {
      if (segment_.stages[index].shared) moves.push_back(MoveOf(index));
    }
    std::vector<int> planes(moves.size());
    const auto cost = [&](const Move& move) {
      const double conv = conv_ + move.conv;
      const double misc = misc_ + move.misc;
      return std::max({conv + stalls_, misc, loads_ + weights_ + move.weights}) +
             std::min(conv, misc) / (rounds + 1) + kCyclesPerByte * move.bytes;
    };
    while (!moves.empty()) {
      const auto best = std::ranges::min_element(moves, {}, [&](const Move& move) {
        return move.words > 0 && move.misc < 0
                   ? (move.conv + kCyclesPerByte * move.bytes) / -move.misc
                   : INFINITY;
      });
      if (best->words == 0 || cost(*best) >= cost({})) break;
      --best->words;
      ++planes[best - moves.begin()];
      conv_ += best->conv;
      misc_ += best->misc;
      weights_ += best->weights;
      bytes_ += best->bytes;
    }
    return planes;
  }

  void AddCompute(const Stage& stage, double width) {
    const Unit unit = stage.layer->unit;
    const int words = target_.Words(Channels(stage.output));
    const double length = width / stage.columns.spread;
    if (unit == Unit::kElew) {
      const Store& store = segment_.stores[stage.output.store];
      const int parts = std::max(CeilDiv(store.PlanarWords(words), store.plane_words), 1);
      misc_ += ElewInstructions(stage) *
               (dpu::ComputeCycles(length, words, static_cast<double>(stage.inputs.size())) +
                (parts - 1) * dpu::kComputeOverhead);
      return;
    }
    const double bands =
        Passes(stage.output) * CeilDiv(stage.height, stage.rows.spread * stage.instruction_rows);
    if (stage.JoinsLaps(segment_.stores) && 2 * length <= kMaxLength) {
      const int laps = CeilDiv(stage.height, stage.instruction_rows);
      conv_ -= Passes(stage.output) * words * dpu::kComputeOverhead *
               (laps - std::ceil(laps * length / kMaxLength));
    }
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
    if (conv) conv_weights_stay_ = stay;
    const double most_lead = kUsableBankShare * kBankWords * target_.lanes;
    double lead = most_lead;
    for (size_t index = 0; index < words.size(); ++index) {
      if (words[index] == 0) continue;
      const Stage& stage = segment_.stages[index];
      const double times = 1.0 * loads[index] * (stay ? 1 : tiling_.strips);
      const double banks = conv ? stage.output.channels : chunks_;
      const double bank_words =
          static_cast<double>(words[index]) / (conv ? target_.Words(Channels(stage.output)) : 1);
      const int blocks = conv ? target_.Words(Channels(stage.output)) : 1;
      const double groups = CeilDiv(blocks, BlocksAtOnce(static_cast<int>(bank_words), true));
      const double cycles = times * banks * (bank_words + dpu::kTransferOverhead * groups / blocks);
      weights_ += cycles;
      // LOAD can be ahead of CONV by no more than the banks hold.
      if (conv && total > kBankWords && times == 1) {
        lead += conv_until_[index] - (index > 0 ? conv_until_[index - 1] : 0) - cycles;
        stalls_ -= std::min(lead, 0.0);
        lead = std::clamp(lead, 0.0, most_lead);
      }
      bytes_ += times * stage.weights.width * stage.output.channels *
                (conv ? stage.Depth(Channels(stage.output)) : 1);
      // What follows a layer of one row cannot start until all its weights have come.
      if (conv && stage.height == 1)
        in_series_ = std::max(in_series_, weights_ + conv_ - conv_until_[index]);
      // Weights that all stay for many bands and fill more than half the banks cannot be fetched
      // ahead in full.
      if (conv && (stage.band < stage.height || (stay && tiling_.strips > 1)) &&
          words[index] <= kBankWords) {
        stalls_ += times * chunks_ * target_.lanes *
                   static_cast<double>(std::max<int64_t>(2 * words[index] - kBankWords, 0));
      }
    }
  }

  // The rest holds the weights that are in use.
  static constexpr double kUsableBankShare = 0.75;
  // The diagonals of several planes share their LOADs.
  static constexpr double kMergedShare = 0.5;

  const Segment& segment_;
  const Order& order_;
  const Tiling& tiling_;
  const Widths& widths_;
  const dpu::Target& target_;
  int chunks_;
  bool conv_weights_stay_ = true;

  // Cycles, but for the last.
  double loads_ = 0;
  double weights_ = 0;
  double saves_ = 0;
  double conv_ = 0;
  double misc_ = 0;
  double stalls_ = 0;
  struct {
    double compute = 0;
    double loads = 0;
  } prefix_;
  double in_series_ = 0;
  std::vector<double> conv_until_;  // The end of each stage.
  double reloads_exposed_ = 0;
  double bytes_ = 0;
};

}  // namespace

int BlocksAtOnce(int kernel_words, bool load_is_busiest) {
  constexpr int kGroupWords = 128;
  constexpr int kLongGroupWords = kBankWords / 3;
  constexpr int kMostBlocks = 16;
  return std::clamp((load_is_busiest ? kLongGroupWords : kGroupWords) / std::max(kernel_words, 1),
                    1, kMostBlocks);
}

Cost EstimateCost(const Segment& segment, const Order& order, const Tiling& tiling,
                  const Widths& widths, const dpu::Target& target) {
  return Estimator(segment, order, tiling, widths, target).Run();
}

}  // namespace dpuforge::compiler
