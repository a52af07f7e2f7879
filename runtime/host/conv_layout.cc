#include "runtime/host/conv_layout.h"

#include <algorithm>

#include "base/math.h"
#include "dpu/limits.h"
#include "op_registry/array.h"
#include "op_registry/fixed_point.h"
#include "op_registry/registry.h"

namespace dpuforge::runtime {
namespace {

constexpr int kMaxProducts = 1 << 15;  // Twice their sum, a bias and the rounding then fit 32 bits.
constexpr int64_t kMaxPaddedValues = int64_t{1} << 30;
constexpr int kNoWeight = -1;

}  // namespace

ConvLayout::ConvLayout(const ConvShape& shape, const dpu::OutputStage& output_stage)
    : conv(shape), stage(output_stage) {
  const auto pad = [&](const WindowAxis& axis) {
    int lowest = 0;
    int highest = axis.input - 1;
    for (const Phase& phase : conv.window.Phases(axis)) {
      if (phase.taps.empty()) continue;
      lowest = std::min(lowest, phase.taps.front().offset);
      highest = std::max(highest, (phase.count - 1) * phase.input_step + phase.taps.back().offset);
    }
    return PaddedAxis{-lowest, int64_t{highest} - lowest + 1};
  };
  rows_ = pad(conv.window.h);
  columns_ = pad(conv.window.w);
}

std::optional<ConvLayout> ConvLayout::Of(const xir::Op& op) {
  const ConvArithmetic arithmetic = ConvArithmeticOf(op);
  if (arithmetic.gate || arithmetic.slope) return std::nullopt;
  ConvLayout layout(ReadConvShape(op), arithmetic.stage);
  const ConvShape& conv = layout.conv;
  const std::vector<xir::Op*> operands = Operands(op);
  if (!std::all_of(operands.begin() + 1, operands.end(),
                   [](const xir::Op* p) { return IsConstant(*p); }) ||
      (conv.depthwise && conv.group_outputs() > 1) || layout.stage.shift_cut > dpu::kMaxConvShift ||
      int64_t{conv.window.taps()} * conv.group_inputs() > kMaxProducts ||
      layout.rows_.extent * layout.columns_.extent >
          kMaxPaddedValues / conv.batch / conv.in_channels) {
    return std::nullopt;
  }
  const std::vector<int8_t> bias = StoredBiases(op);
  const int group_outputs = conv.depthwise ? conv.out_channels : conv.group_outputs();
  for (int first = 0; first < conv.out_channels; first += layout.blocks.back().outputs) {
    const int outputs = std::min(kBlockChannels, group_outputs - first % group_outputs);
    layout.blocks.push_back(
        {conv.depthwise ? first : first / group_outputs * conv.group_inputs(), first, outputs});
    layout.biases.resize(layout.blocks.size() * kBlockChannels);
    for (int c = 0; c < outputs; ++c) {
      layout.biases.end()[BlockSlot(c) - kBlockChannels] =
          static_cast<int32_t>(layout.stage.Accumulate(0, bias[first + c]));
    }
  }
  for (const Phase& rows : conv.window.Phases(conv.window.h)) {
    for (const Phase& columns : conv.window.Phases(conv.window.w)) {
      layout.AddPhase(rows, columns, ConstantValues<int8_t>(*operands[1]).data());
    }
  }
  return layout;
}

void ConvLayout::AddPhase(const Phase& rows, const Phase& columns, const int8_t* weights) {
  ConvPhase& phase = phases.emplace_back();
  const Window& window = conv.window;
  const int row_values = static_cast<int>(columns_.extent) * conv.in_channels;
  for (int n = 0; n < conv.batch; ++n) {
    for (int y = 0; y < rows.count; ++y) {
      const int input_row = n * static_cast<int>(rows_.extent) + y * rows.input_step;
      const int output_row = n * window.h.output + rows.first_output + y * rows.output_step;
      for (int x = 0; x < columns.count; ++x) {
        phase.windows.push_back(input_row * row_values + x * columns.input_step * conv.in_channels);
        phase.outputs.push_back(
            (output_row * window.w.output + columns.first_output + x * columns.output_step) *
            conv.out_channels);
      }
    }
  }

  // For each value that a window multiplies: its weight's place in one output channel's kernel.
  std::vector<int> sources;
  const int inputs = conv.group_inputs();
  const auto close_run = [&] {
    if (sources.size() % 2 == 0) return;
    sources.push_back(kNoWeight);
    if (conv.depthwise) {
      phase.runs.push_back(phase.runs.back());
    } else {
      ++phase.runs.back().length;
    }
  };
  for (const Phase::Tap& j : rows.taps) {
    for (const Phase::Tap& i : columns.taps) {
      const int offset =
          (j.offset + rows_.before) * row_values + (i.offset + columns_.before) * conv.in_channels;
      if (conv.depthwise || phase.runs.empty() ||
          phase.runs.back().offset + phase.runs.back().length != offset) {
        if (!conv.depthwise) close_run();
        phase.runs.push_back({offset, 0});
      }
      phase.runs.back().length += inputs;
      const int tap = j.index * window.w.kernel + i.index;
      for (int c = 0; c < inputs; ++c)
        sources.push_back(tap * (conv.depthwise ? conv.in_channels : inputs) + c);
    }
  }
  close_run();

  phase.block_weights = sources.size() * kBlockChannels;
  phase.weights.resize(blocks.size() * phase.block_weights);
  const int64_t channel_step = conv.depthwise ? 1 : window.taps() * inputs;
  for (size_t b = 0; b < blocks.size(); ++b) {
    int16_t* packed = phase.weights.data() + b * phase.block_weights;
    for (int c = 0; c < blocks[b].outputs; ++c) {
      const int8_t* kernel = weights + (blocks[b].first_output + c) * channel_step;
      for (size_t k = 0; k < sources.size(); ++k) {
        if (sources[k] != kNoWeight)
          packed[(k / 2 * kBlockChannels + BlockSlot(c)) * 2 + k % 2] = kernel[sources[k]];
      }
    }
  }
}

const int16_t* ConvLayout::Widen(const int8_t* input, ThreadPool& pool) const {
  thread_local std::vector<int16_t> buffer;
  // A block or a pair may read a little past the last pixel.
  buffer.resize(std::max<size_t>(buffer.size(), padded_values() + kBlockChannels));
  const int64_t row_values = columns_.extent * conv.in_channels;
  const int64_t real_values = int64_t{conv.window.w.input} * conv.in_channels;
  const int height = conv.window.h.input;
  pool.ParallelFor(
      static_cast<int>(conv.batch * rows_.extent), [&, padded = buffer.data()](int index) {
        int16_t* out = padded + index * row_values;
        int16_t* const end = out + row_values;
        const int64_t row = index % rows_.extent - rows_.before;
        if (row >= 0 && row < height) {
          out = std::fill_n(out, columns_.before * conv.in_channels, 0);
          out = std::copy_n(input + (index / rows_.extent * height + row) * real_values,
                            real_values, out);
        }
        std::fill(out, end, 0);
      });
  return buffer.data();
}

}  // namespace dpuforge::runtime
