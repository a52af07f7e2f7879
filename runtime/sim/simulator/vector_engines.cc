#include "runtime/sim/simulator/vector_engines.h"

#include <algorithm>
#include <cstring>

#include "base/math.h"

namespace dpuforge::simulator {
namespace {

constexpr int64_t kMaxWindowBytes = int64_t{1} << 24;

}  // namespace

template <class Visit>
void VectorEngines::ForEachStretch(dpu::BankAddress start, int step, int pixels, int bytes,
                                   const Visit& visit) {
  for (int first = 0, count = 0; first < pixels; first += count) {
    const dpu::BankAddress address = start + first * step;
    int8_t* place = banks_.InOnePiece(address, bytes);
    count = place != nullptr ? pixels - first : 1;
    if (banks_.InOnePiece(address, int64_t{count - 1} * step * target_.lanes + bytes) == nullptr &&
        count > 1)
      count = (dpu::kBankWords - address.word % dpu::kBankWords - target_.Words(bytes)) / step + 1;
    visit(first, count, place);
  }
}

void VectorEngines::ReadPixels(dpu::BankAddress start, int step, int pixels, int bytes, Stage stage,
                               void* to, int64_t pitch) {
  const int64_t bank_pitch = int64_t{step} * target_.lanes;
  const bool dense = bank_pitch == bytes && pitch == bytes;  // A widened pixel needs more.
  ForEachStretch(start, step, pixels, bytes, [&](int first, int count, const int8_t* place) {
    if (place == nullptr) {
      pixel_.resize(bytes);
      banks_.Read(start + first * step, bytes, pixel_.data());
      place = pixel_.data();
    }
    stage({place, bank_pitch, static_cast<std::byte*>(to) + first * pitch, pitch,
           int64_t{bytes} * (dense ? count : 1), dense ? 1 : count});
  });
}

void VectorEngines::WritePixels(dpu::BankAddress start, int step, int pixels, int bytes,
                                const void* from, int64_t pitch) {
  const int64_t bank_pitch = int64_t{step} * target_.lanes;
  const bool dense = bank_pitch == bytes && pitch == bytes;
  ForEachStretch(start, step, pixels, bytes, [&](int first, int count, int8_t* place) {
    const int8_t* in = static_cast<const int8_t*>(from) + first * pitch;
    if (place == nullptr) return banks_.Write(start + first * step, bytes, in);
    set_.copy(
        {in, pitch, place, bank_pitch, int64_t{bytes} * (dense ? count : 1), dense ? 1 : count});
  });
}

void VectorEngines::WriteResult(const dpu::Rows& output, int rows, int length, int bytes) {
  for (int row = 0; row < rows; ++row)
    WritePixels(output.At(row), output.pixel_step, length, bytes,
                result_.data() + int64_t{row} * length * bytes, bytes);
}

bool VectorEngines::operator()(const dpu::Load& load) {
  const int word_bytes = target_.Words(load.channels) * target_.lanes;
  if (load.fill) return false;
  const int8_t* from = memory_[load.region].data();
  if (word_bytes == load.channels && load.zeroed_lead_bytes == 0 && load.zeroed_tail_pixels == 0) {
    WritePixels(load.start, load.bank_step, load.length, word_bytes, from + load.ddr_offset,
                load.ddr_step);
    return true;
  }
  // Only pixels at the two ends are partly zeroed.
  const auto is_whole = [&](int pixel) {
    const dpu::ByteRange real = load.RealBytes(pixel);
    return real.end - real.begin == load.channels;
  };
  result_.Reserve(int64_t{load.length} * word_bytes);
  std::memset(result_.data(), spare_lanes_, int64_t{load.length} * word_bytes);
  const auto load_part = [&](int pixel) {
    std::byte* out = result_.data() + int64_t{pixel} * word_bytes;
    const auto [begin, end] = load.RealBytes(pixel);
    std::memset(out, 0, load.channels);
    if (begin < end) std::memcpy(out + begin, from + (load.DdrOffset(pixel) + begin), end - begin);
  };
  int first = 0;
  int end = load.length;
  while (first < end && !is_whole(first)) load_part(first++);
  while (first < end && !is_whole(end - 1)) load_part(--end);
  if (first < end) {
    set_.copy({from + load.DdrOffset(first), load.ddr_step,
               result_.data() + int64_t{first} * word_bytes, word_bytes, load.channels,
               end - first});
  }
  WritePixels(load.start, load.bank_step, load.length, word_bytes, result_.data(), word_bytes);
  return true;
}

bool VectorEngines::operator()(const dpu::Save& save) {
  if (save.mode != dpu::Save::Mode::kCopy) return false;
  ReadPixels(save.start, save.bank_step, save.length, save.channels, set_.copy,
             &memory_[save.region][save.ddr_offset], save.ddr_step);
  return true;
}

bool VectorEngines::StageWindow(const dpu::Window& window, Stage stage, int value_bytes,
                                int pixel_bytes, int padding) {
  const int64_t pitch = int64_t{window.width()} * pixel_bytes;
  if (window.height() * pitch > kMaxWindowBytes) return false;
  window_.Reserve(window.height() * pitch + kernels::kSlackBytes);
  const int columns = window.last_column - window.first_column + 1;
  const bool full = window.channels * value_bytes == pixel_bytes;
  // Whole pixels that follow each other are one long pixel, unless the ring comes between.
  const bool joined = full && window.input.pixel_step * target_.lanes == window.channels;
  for (int row = 0; row < window.height(); ++row) {
    std::byte* out = window_.data() + row * pitch;
    const bool real =
        row >= window.first_row && row <= window.last_row && columns > 0 && window.channels > 0;
    if (!real || !full) {
      std::memset(out, padding, pitch);
    } else if (columns < window.width()) {
      std::memset(out, padding, int64_t{window.first_column} * pixel_bytes);
      std::memset(out + int64_t{window.last_column + 1} * pixel_bytes, padding,
                  int64_t{window.width() - window.last_column - 1} * pixel_bytes);
    }
    if (!real) continue;
    const dpu::BankAddress start = window.input.At(row, window.first_column);
    out += int64_t{window.first_column} * pixel_bytes;
    const int64_t bytes = int64_t{columns} * window.channels;
    if (const int8_t* place = joined ? banks_.InOnePiece(start, bytes) : nullptr) {
      stage({place, 0, out, 0, bytes, 1});
    } else {
      ReadPixels(start, window.input.pixel_step, columns, window.channels, stage, out, pixel_bytes);
    }
  }
  return true;
}

bool VectorEngines::operator()(const dpu::Conv& conv) {
  const dpu::Window& window = conv.window;
  const kernels::Format& format = set_.dense.format;
  const int lanes = target_.lanes;
  const int value_bytes = kernels::StagedBytes(format);
  const int pixel_bytes = window.words * lanes * value_bytes;
  const int row_values = window.kernel_w * window.words * lanes;
  const int row_depth = RoundUp(row_values, format.step_values);
  const int depth = window.kernel_h * row_depth;
  const std::optional<kernels::Rounding> rounding = kernels::RoundingOf(conv.stage);
  if (!rounding || depth > kernels::kMaxProducts ||
      !StageWindow(window, format.stage, value_bytes, pixel_bytes, kernels::StagedZero(format))) {
    return false;
  }

  const dpu::BankAddress first_weight = {target_.first_weight_bank(), conv.weights_word};
  const int8_t* weights =
      row_depth == row_values ? banks_.InOnePiece(first_weight, depth) : nullptr;
  int64_t weight_pitch = banks_.bank_bytes();
  if (weights == nullptr) {
    weights_.assign(static_cast<size_t>(lanes) * depth, 0);
    for (int lane = 0; lane < lanes; ++lane) {
      for (int j = 0; j < window.kernel_h; ++j) {
        banks_.Read(
            {first_weight.bank + lane, first_weight.word + j * window.kernel_w * window.words},
            row_values, &weights_[lane * depth + j * row_depth]);
      }
    }
    weights = weights_.data();
    weight_pitch = depth;
  }
  biases_.resize(lanes);
  banks_.Read({target_.bias_bank(), conv.bias_word}, lanes, biases_.data());

  const int pitch = window.width() * pixel_bytes;
  const int pixels = window.rows * window.length;
  runs_.resize(window.kernel_h);
  for (int j = 0; j < window.kernel_h; ++j) runs_[j] = {j * pitch, row_depth / format.step_values};
  windows_.resize(pixels);
  outputs_.resize(pixels);
  for (int row = 0, length = window.length; row < window.rows; ++row) {
    const int first = row * window.stride_h * pitch;
    for (int x = 0, step = window.stride_w * pixel_bytes; x < length; ++x)
      windows_[row * length + x] = first + x * step;
  }
  for (int pixel = 0; pixel < pixels; ++pixel) outputs_[pixel] = pixel * lanes;
  result_.Reserve(int64_t{pixels} * lanes);
  for (int lane = 0; lane < lanes;) {
    const kernels::Block block = kernels::Block::Next(format, lanes - lane, format.vectors);
    packed_.Reserve(block.bias_bytes() + block.WeightBytes(depth));
    std::byte* packed = packed_.data() + block.bias_bytes();
    block.PackWeights(weights + lane * weight_pitch, weight_pitch, depth, packed);
    block.PackBiases(&biases_[lane], conv.stage, weights + lane * weight_pitch, weight_pitch, depth,
                     packed_.data());
    set_.dense.run({window_.data(), windows_.data(), outputs_.data(), pixels, runs_.data(),
                    window.kernel_h, packed, packed_.data(), block.vectors(), block.channels(),
                    *rounding, result_.data() + lane});
    lane += block.channels();
  }
  WriteResult(conv.output, window.rows, window.length, lanes);
  return true;
}

bool VectorEngines::Depthwise(const dpu::Alu& alu) {
  const dpu::Window& window = alu.window;
  const kernels::Format& format = set_.depthwise.format;
  const int channels = window.words * target_.lanes;
  const int value_bytes = kernels::StagedBytes(format);
  const int pixel_bytes = channels * value_bytes;
  const int taps = window.kernel_h * window.kernel_w;
  const int depth = RoundUp(taps, format.interleave);
  const std::optional<kernels::Rounding> rounding = kernels::RoundingOf(alu.stage);
  if (!rounding || depth > kernels::kMaxProducts ||
      !StageWindow(window, format.stage, value_bytes, pixel_bytes, kernels::StagedZero(format))) {
    return false;
  }
  const kernels::Block block(format, format.vectors, format.vectors * format.lanes);
  const int span = std::max(channels, block.width());
  const int pitch = window.width() * pixel_bytes;
  windows_.assign(depth, 0);
  weights_.assign(static_cast<size_t>(span) * depth, 0);
  pixel_.resize(channels);
  for (int tap = 0; tap < taps; ++tap) {
    windows_[tap] = tap / window.kernel_w * pitch + tap % window.kernel_w * pixel_bytes;
    banks_.Read({target_.alu_weight_bank(), alu.weights_word + tap * alu.weights_step}, channels,
                pixel_.data());
    for (int c = 0; c < channels; ++c) weights_[c * depth + tap] = pixel_[c];
  }
  biases_.assign(span, 0);
  if (alu.mode == dpu::AluMode::kDepthwise)
    banks_.Read({target_.bias_bank(), alu.bias_word}, channels, biases_.data());

  const int64_t blocks = CeilDiv(span, block.width());
  packed_.Reserve(blocks * (block.bias_bytes() + block.WeightBytes(depth)));
  std::byte* packed = packed_.data() + blocks * block.bias_bytes();
  for (int64_t b = 0; b < blocks; ++b) {
    const int64_t first = std::min<int64_t>(b * block.width(), span - block.width());
    block.PackWeights(&weights_[first * depth], depth, depth,
                      packed + b * block.WeightBytes(depth));
    block.PackBiases(&biases_[first], alu.stage, &weights_[first * depth], depth, depth,
                     packed_.data() + b * block.bias_bytes());
  }
  result_.Reserve(int64_t{window.rows} * window.length * channels);
  for (int64_t row = 0; row < window.rows; ++row) {  // Each pixel is a row of the job.
    set_.depthwise.run({window_.data() + row * window.stride_h * pitch, windows_.data(),
                        depth / format.interleave, packed, packed_.data(), span, channels,
                        window.length, int64_t{window.stride_w} * pixel_bytes, channels, *rounding,
                        result_.data() + row * window.length * channels});
  }
  return true;
}

bool VectorEngines::MaxPool(const dpu::Alu& alu) {
  const dpu::Window& window = alu.window;
  const int channels = window.words * target_.lanes;
  if (alu.pool_shift != 0 || !StageWindow(window, set_.copy, 1, channels, INT8_MIN)) return false;
  const int64_t pitch = int64_t{window.width()} * channels;
  packed_.Reserve(pitch + kernels::kSlackBytes);
  result_.Reserve(int64_t{window.rows} * window.length * channels);
  for (int64_t row = 0; row < window.rows; ++row) {
    set_.max_pool({reinterpret_cast<int8_t*>(window_.data()) + row * window.stride_h * pitch,
                   window.kernel_h, window.width(), channels, window.kernel_w, window.stride_w, 0,
                   window.length, 1, 0, packed_.data(),
                   reinterpret_cast<int8_t*>(result_.data()) + row * window.length * channels});
  }
  return true;
}

bool VectorEngines::operator()(const dpu::Alu& alu) {
  using enum dpu::AluMode;
  const bool multiplies = alu.mode == kDepthwise || alu.mode == kDepthwiseNoBias;
  if (alu.kernel_depth != 1 ||
      !(multiplies ? Depthwise(alu) : alu.mode == kMaxPool && MaxPool(alu)))
    return false;
  WriteResult(alu.output, alu.window.rows, alu.window.length, alu.window.words * target_.lanes);
  return true;
}

bool VectorEngines::operator()(const dpu::Elew& elew) {
  if (elew.operands.size() != 2) return false;
  const std::optional<kernels::Combination> combination =
      kernels::CombinationOf(elew.multiply, elew.operands[0].shift_read,
                             elew.operands[1].shift_read, elew.shift, elew.activation);
  if (!combination) return false;
  const int channels = elew.words * target_.lanes;
  const int64_t row_values = int64_t{elew.length} * channels;
  window_.Reserve(row_values);
  result_.Reserve(elew.rows * row_values);
  for (int row = 0; row < elew.rows; ++row) {
    const std::array places = {reinterpret_cast<int8_t*>(result_.data()) + row * row_values,
                               reinterpret_cast<int8_t*>(window_.data())};
    for (size_t k = 0; k < places.size(); ++k) {
      const dpu::Rows& input = elew.operands[k].input;
      ReadPixels(input.At(row), input.pixel_step, elew.length, channels, set_.copy, places[k],
                 channels);
    }
    set_.combine(*combination, places[0], places[1], places[0], row_values);
  }
  WriteResult(elew.output, elew.rows, elew.length, channels);
  return true;
}

}  // namespace dpuforge::simulator
