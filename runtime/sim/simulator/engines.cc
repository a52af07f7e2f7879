#include "runtime/sim/simulator/engines.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace dpuforge::simulator {
namespace {

using dpu::AluMode;

// A window that fits the banks has far fewer values, even where its pixels overlap.
constexpr int64_t kMaxWindowValues = int64_t{1} << 26;

// Adds the dot products of `x` with two kernels, `stride` apart. One row of a kernel has at most
// 2^16 values, so its sum fits 32 bits.
void AddDots(const int16_t* x, const int16_t* weights, int stride, int count, int64_t* sums) {
  int32_t first = 0;
  int32_t second = 0;
  for (int i = 0; i < count; ++i) {
    first += x[i] * weights[i];
    second += x[i] * weights[stride + i];
  }
  sums[0] += first;
  sums[1] += second;
}

}  // namespace

void Engines::operator()(const dpu::Load& load) {
  const int word_bytes = target_.Words(load.channels) * target_.lanes;
  result_.assign(word_bytes, spare_lanes_);
  for (int pixel = 0; pixel < load.length; ++pixel) {
    const auto [begin, end] = load.RealBytes(pixel);
    if (end - begin < load.channels) std::fill_n(result_.begin(), load.channels, 0);
    if (load.fill) {
      std::fill_n(result_.begin() + begin, end - begin, *load.fill);
    } else if (begin < end) {
      std::copy_n(&memory_[load.region][load.DdrOffset(pixel) + begin], end - begin,
                  &result_[begin]);
    }
    banks_.Write(load.start + pixel * load.bank_step, word_bytes, result_.data());
  }
}

void Engines::operator()(const dpu::Save& save) {
  using Mode = dpu::Save::Mode;
  result_.assign(save.channels, save.fill);
  for (int pixel = 0; pixel < save.length; ++pixel) {
    int8_t* out = &memory_[save.region][save.DdrOffset(pixel)];
    if (save.mode != Mode::kFill)
      banks_.Read(save.start + pixel * save.bank_step, save.channels, result_.data());
    if (save.mode == Mode::kCopy || save.mode == Mode::kFill) {
      std::ranges::copy(result_, out);
    } else {
      const auto largest = std::ranges::max_element(result_);
      *out = save.mode == Mode::kMax ? *largest : static_cast<int8_t>(largest - result_.begin());
    }
  }
}

// Lays the window out densely, as [row][column][depth][channel], with its padding filled in.
void Engines::GatherWindow(const dpu::Window& window, int depth, int16_t padding) {
  const int lanes = window.words * target_.lanes;
  const int64_t values = int64_t{window.height()} * window.width() * depth * lanes;
  if (values > kMaxWindowValues) {
    throw Error("its window of {} values is far larger than the banks", values);
  }
  window_.assign(values, padding);
  for (int row = window.first_row; row <= window.last_row; ++row) {
    const dpu::BankAddress start = window.input.At(row);
    for (int column = window.first_column; column <= window.last_column; ++column) {
      for (int slice = 0; slice < depth; ++slice) {
        banks_.Read(start + (column * window.input.pixel_step + slice * window.words),
                    window.channels,
                    &window_[((row * window.width() + column) * depth + slice) * lanes]);
      }
    }
  }
}

void Engines::WriteResult(const dpu::Rows& output, int rows, int length, int bytes) {
  for (int row = 0; row < rows; ++row) {
    const dpu::BankAddress start = output.At(row);
    for (int pixel = 0; pixel < length; ++pixel) {
      banks_.Write(start + pixel * output.pixel_step, bytes,
                   &result_[(row * length + pixel) * bytes]);
    }
  }
}

int8_t Engines::FinishSum(const dpu::OutputStage& stage, int64_t sum, int bias) {
  peak_accumulator_ = std::max(peak_accumulator_, std::abs(stage.Accumulate(sum, bias)));
  return stage.Finish(sum, bias);
}

void Engines::operator()(const dpu::Conv& conv) {
  const dpu::Window& window = conv.window;
  const int lanes = target_.lanes;  // Even on every size.
  const int pixel_values = window.words * lanes;
  const int row_values = window.kernel_w * pixel_values;
  const int kernel_values = window.kernel_h * row_values;
  GatherWindow(window, 1, 0);
  weights_.resize(static_cast<size_t>(lanes) * kernel_values);
  for (int lane = 0; lane < lanes; ++lane) {
    banks_.Read({target_.first_weight_bank() + lane, conv.weights_word}, kernel_values,
                &weights_[lane * kernel_values]);
  }
  bias_.resize(lanes);
  banks_.Read({target_.bias_bank(), conv.bias_word}, lanes, bias_.data());

  result_.clear();
  std::vector<int64_t> sums(lanes);
  for (int row = 0; row < window.rows; ++row) {
    for (int pixel = 0; pixel < window.length; ++pixel) {
      std::ranges::fill(sums, 0);
      for (int j = 0; j < window.kernel_h; ++j) {
        const int corner = (row * window.stride_h + j) * window.width() + pixel * window.stride_w;
        for (int lane = 0; lane < lanes; lane += 2) {
          AddDots(&window_[corner * pixel_values], &weights_[lane * kernel_values + j * row_values],
                  kernel_values, row_values, &sums[lane]);
        }
      }
      for (int lane = 0; lane < lanes; ++lane)
        result_.push_back(FinishSum(conv.stage, sums[lane], bias_[lane]));
    }
  }
  WriteResult(conv.output, window.rows, window.length, lanes);
}

// Lays the weights out as [tap][depth][channel].
void Engines::GatherAluWeights(const dpu::Alu& alu) {
  const int lanes = target_.lanes;
  std::vector<int8_t> stored(static_cast<size_t>(alu.tap_words()) * lanes);
  weights_.clear();
  for (int tap = 0; tap < alu.window.kernel_h * alu.window.kernel_w; ++tap) {
    banks_.Read({target_.alu_weight_bank(), alu.weights_word + tap * alu.weights_step},
                static_cast<int>(stored.size()), stored.data());
    if (alu.mode != AluMode::kDepthwiseWide) {
      weights_.insert(weights_.end(), stored.begin(), stored.end());
      continue;
    }
    for (int word = 0; word < alu.tap_words(); word += 2) {
      const int wide = stored[word * lanes + 1] * 256 + static_cast<uint8_t>(stored[word * lanes]);
      weights_.insert(weights_.end(), lanes, static_cast<int16_t>(wide));
    }
  }
}

// `value` is the sum or the maximum over one channel of one kernel position.
int8_t Engines::FinishAlu(const dpu::Alu& alu, int64_t value, int channel) {
  switch (alu.mode) {
    case AluMode::kDepthwise:
      return FinishSum(alu.stage, value, bias_[channel]);
    case AluMode::kDepthwiseNoBias:
    case AluMode::kDepthwiseWide:
      return FinishSum(alu.stage, value, 0);
    case AluMode::kAveragePool:
      return dpu::ScaleSum(value, alu.multiplier, alu.pool_shift);
    case AluMode::kMaxPool:
    case AluMode::kMaxReduce:
      return dpu::Requantize(value, alu.pool_shift);
    case AluMode::kHardSigmoid:
      return dpu::HardSigmoid(static_cast<int>(value), alu.stage.shift_bias, alu.stage.shift_cut);
    case AluMode::kPrelu:
    case AluMode::kLeakyRelu:
      // AMD's simulator picks the shift by the sign of the product; hardware may differ.
      if (value < 0) value *= alu.mode == AluMode::kPrelu ? weights_[channel] : alu.multiplier;
      return dpu::Requantize(value, value < 0 ? alu.negative_shift : alu.positive_shift);
  }
  throw InternalError("unresolved ALU mode");
}

void Engines::operator()(const dpu::Alu& alu) {
  const dpu::Window& window = alu.window;
  const int channels = window.words * target_.lanes;
  const bool takes_maximum = alu.mode == AluMode::kMaxPool || alu.mode == AluMode::kMaxReduce;
  const int16_t neutral = takes_maximum ? INT8_MIN : 0;
  GatherWindow(window, alu.kernel_depth, neutral);
  if (alu.tap_words() > 0) GatherAluWeights(alu);
  bias_.resize(channels);
  banks_.Read({target_.bias_bank(), alu.bias_word}, channels, bias_.data());

  result_.clear();
  const int row_vectors = window.kernel_w * alu.kernel_depth;
  std::vector<int64_t> values(channels);
  const auto combine = [&](const int16_t* x, int vector) {
    if (takes_maximum) {
      for (int c = 0; c < channels; ++c) values[c] = std::max<int64_t>(values[c], x[c]);
    } else if (alu.is_depthwise()) {
      const int16_t* w = &weights_[vector * channels];
      for (int c = 0; c < channels; ++c) values[c] += x[c] * w[c];
    } else {
      for (int c = 0; c < channels; ++c) values[c] += x[c];
    }
  };
  for (int row = 0; row < window.rows; ++row) {
    for (int pixel = 0; pixel < window.length; ++pixel) {
      std::ranges::fill(values, neutral);
      for (int j = 0; j < window.kernel_h; ++j) {
        const int corner = (row * window.stride_h + j) * window.width() + pixel * window.stride_w;
        for (int i = 0; i < row_vectors; ++i) {
          combine(&window_[(corner * alu.kernel_depth + i) * channels], j * row_vectors + i);
        }
      }
      for (int c = 0; c < channels; ++c) result_.push_back(FinishAlu(alu, values[c], c));
    }
  }
  WriteResult(alu.output, window.rows, window.length, channels);
}

void Engines::operator()(const dpu::Elew& elew) {
  const int channels = elew.words * target_.lanes;
  const int shift = elew.shift + dpu::kGuardBits * (elew.multiply ? 2 : 1);
  std::vector<int8_t> operand_bytes(channels);
  std::vector<int> values(channels);
  result_.clear();
  for (int row = 0; row < elew.rows; ++row) {
    for (int pixel = 0; pixel < elew.length; ++pixel) {
      std::ranges::fill(values, elew.multiply ? 1 : 0);
      for (const dpu::Elew::Operand& operand : elew.operands) {
        banks_.Read(operand.input.At(row, pixel), channels, operand_bytes.data());
        for (int c = 0; c < channels; ++c) {
          const int aligned = dpu::AlignOperand(operand_bytes[c], operand.shift_read);
          values[c] = elew.multiply ? values[c] * aligned : values[c] + aligned;
        }
      }
      for (const int value : values)
        result_.push_back(dpu::Requantize(value, shift, elew.activation));
    }
  }
  WriteResult(elew.output, elew.rows, elew.length, channels);
}

}  // namespace dpuforge::simulator
