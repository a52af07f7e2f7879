#include "dpu/footprint.h"

#include <algorithm>

#include "base/error.h"

namespace dpuforge::dpu {
namespace {

class Collector {
 public:
  explicit Collector(const Target& target) : target_(target) {}

  Footprint footprint;

  void operator()(std::monostate /*init*/) {}

  void operator()(const Load& load) {
    footprint.writes.push_back(Pixels(load));
    for (int pixel = 0; pixel < load.length; ++pixel) {
      const ByteRange real = load.RealBytes(pixel);
      AddDdr({load.region, load.DdrOffset(pixel) + real.begin, load.DdrOffset(pixel) + real.end});
    }
  }

  void operator()(const Save& save) {
    if (save.mode != Save::Mode::kFill) footprint.reads.push_back(Pixels(save));
    for (int pixel = 0; pixel < save.length; ++pixel) {
      AddDdr({save.region, save.DdrOffset(pixel), save.DdrOffset(pixel) + save.bytes_per_pixel()});
    }
  }

  void operator()(const Conv& conv) {
    const Window& window = conv.window;
    ReadWindow(window, window.words);
    for (int lane = 0; lane < target_.lanes; ++lane) {
      footprint.reads.push_back({{target_.first_weight_bank() + lane, conv.weights_word},
                                 window.kernel_h * window.kernel_w * window.words});
    }
    footprint.reads.push_back({{target_.bias_bank(), conv.bias_word}, 1});
    AddRows(footprint.writes, conv.output, window.rows, window.length, 1);
  }

  void operator()(const Alu& alu) {
    const Window& window = alu.window;
    ReadWindow(window, window.words * alu.kernel_depth);
    if (alu.tap_words() > 0) {
      footprint.reads.push_back({{target_.alu_weight_bank(), alu.weights_word},
                                 alu.tap_words(),
                                 window.kernel_h * window.kernel_w,
                                 alu.weights_step});
    }
    if (alu.mode == AluMode::kDepthwise) {
      footprint.reads.push_back({{target_.bias_bank(), alu.bias_word}, window.words});
    }
    AddRows(footprint.writes, alu.output, window.rows, window.length, window.words);
  }

  void operator()(const Elew& elew) {
    for (const Elew::Operand& operand : elew.operands) {
      AddRows(footprint.reads, operand.input, elew.rows, elew.length, elew.words);
    }
    AddRows(footprint.writes, elew.output, elew.rows, elew.length, elew.words);
  }

 private:
  [[nodiscard]] BankSpan Pixels(const Transfer& transfer) const {
    return {transfer.start, target_.Words(transfer.channels), transfer.length, transfer.bank_step};
  }

  void AddDdr(const DdrSpan& span) {
    if (span.begin >= span.end) return;
    std::vector<DdrSpan>& spans = footprint.ddr;
    if (!spans.empty() && span.begin >= spans.back().begin && span.begin <= spans.back().end) {
      spans.back().end = std::max(spans.back().end, span.end);
    } else {
      spans.push_back(span);
    }
  }

  static void AddRows(std::vector<BankSpan>& spans, const Rows& rows, int count, int length,
                      int words) {
    for (int row = 0; row < count; ++row)
      spans.push_back({rows.At(row), words, length, rows.pixel_step});
  }

  // A stride beyond the kernel skips rows and columns.
  void ReadWindow(const Window& window, int pixel_words) {
    const auto read = [&](int row, int first, int last, int every) {
      if (first > last) return;
      footprint.reads.push_back({window.input.At(row, first), pixel_words,
                                 (last - first) / every + 1, every * window.input.pixel_step});
    };
    for (int row = window.first_row; row <= window.last_row; ++row) {
      if (row % window.stride_h >= window.kernel_h) continue;
      if (window.kernel_w >= window.stride_w) {
        read(row, window.first_column, window.last_column, 1);
        continue;
      }
      for (int tap = 0; tap < window.kernel_w; ++tap) {
        const int first =
            window.first_column + FloorMod(tap - window.first_column, window.stride_w);
        read(row, first, window.last_column, window.stride_w);
      }
    }
  }

  const Target& target_;
};

}  // namespace

Footprint FootprintOf(const Operation& operation, const Target& target) {
  Collector collector(target);
  std::visit(collector, operation);
  return std::move(collector.footprint);
}

void CheckDdrBounds(const Program& program, const Target& target, const Regions& regions) {
  const std::vector<Operation> operations = Resolve(program, target);
  for (size_t index = 0; index < operations.size(); ++index) {
    const bool saves = std::holds_alternative<Save>(operations[index]);
    if (!saves && !std::holds_alternative<Load>(operations[index])) continue;
    for (const DdrSpan& span : FootprintOf(operations[index], target).ddr) {
      const Region& region = regions[span.region];
      if (span.end > region.bytes) {
        throw Error("{}: it reaches byte {} of region {}, which has {} bytes",
                    Where(program, index), span.end - 1, span.region, region.bytes);
      }
      if (saves && !region.writable) {
        throw Error("{}: it writes region {}, which holds constants", Where(program, index),
                    span.region);
      }
    }
  }
}

}  // namespace dpuforge::dpu
