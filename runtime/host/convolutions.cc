// Lays convolutions out for the kernels.
#include <algorithm>

#include "base/math.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/array.h"
#include "op_registry/registry.h"
#include "runtime/host/banded_convolution.h"
#include "runtime/host/winograd.h"
#include "runtime/host/zones.h"
#include "runtime/kernels/packing.h"
#include "runtime/kernels/short_sums.h"

namespace dpuforge::runtime {
namespace {

using kernels::Block;

constexpr int kLeastTapValues = 16;  // That are worth skipping.

// A pointwise convolution sees no rows, so any number of pixels can form a band.
ConvShape AsOneColumnIfPointwise(ConvShape conv) {
  const auto pointwise = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 &&
           axis.input == axis.output;
  };
  if (conv.depthwise || !pointwise(conv.window.h) || !pointwise(conv.window.w)) return conv;
  const int pixels = std::exchange(conv.batch, 1) * conv.window.h.input * conv.window.w.input;
  conv.window = {.h = {.input = pixels, .output = pixels}, .w = {}};
  return conv;
}

class DenseConvolution final : public BandedConvolution {
 public:
  DenseConvolution(const ConvShape& conv, const kernels::KernelSet& set,
                   const kernels::DenseKernel& kernel, int value_bytes)
      : BandedConvolution(AsOneColumnIfPointwise(conv), set, kernel.format, value_bytes, false),
        kernel_(kernel) {
    if (conv.group_inputs() % kernel.format.step_values == 0) bands_.ReadInPlaceIfPossible();
  }

  template <class T>
  void Pack(const Parameters<T>& parameters) {
    rounding_ = parameters.rounding;
    const kernels::Format& format = kernel_.format;
    const int64_t channel_bytes = int64_t{conv_.window.taps()} * conv_.group_inputs() * sizeof(T);
    // A block's weights are read once for each tile, so they must stay in the cache.
    const bool deep = channel_bytes * format.vectors * format.lanes > 2 * kLargeBandBytes;
    const int outputs = conv_.group_outputs();
    for (int first = 0; first < conv_.out_channels; first += blocks_.back().channels()) {
      blocks_.push_back(Block::Next(format, outputs - first % outputs, deep ? 2 : format.vectors));
      first_channels_.push_back(first);
    }
    first_channels_.push_back(conv_.out_channels);

    // All the weights are read once for each band, so many of them call for large bands.
    weight_bytes_ = channel_bytes * conv_.out_channels;
    ChooseBandRows(std::clamp(4 * weight_bytes_, kSmallBandBytes, kLargeBandBytes),
                   CeilDiv(2 * kTilePixels, bands_.columns()));
    ChooseChannelSplits(weight_bytes_, blocks_.size());
    for (const Phase& rows : conv_.window.Phases(conv_.window.h)) {
      for (const Phase& columns : conv_.window.Phases(conv_.window.w))
        AddPass(rows, columns, parameters);
    }
  }

 private:
  struct PackedBlock {
    kernels::AlignedBytes memory;  // The biases, and then the weights.
    int64_t bytes = 0;
    std::vector<std::vector<kernels::Run>> runs;  // For each zone.
  };
  struct PlacedZone {
    Stretch rows;
    int columns;
    std::vector<int> windows;  // These two are for each of its pixels in a full band.
    std::vector<int> outputs;
    std::vector<bool> used_steps;
  };
  // One phase.
  struct Pass {
    std::vector<PlacedZone> zones;
    std::vector<kernels::Run> runs;
    std::vector<PackedBlock> blocks;
  };
  // Where a tap's weights lie among those of a channel: in the model, and for the kernel.
  struct TapPlace {
    int64_t from;
    int64_t to;
  };

  // Joins taps that lie side by side into runs, and fills those up to whole steps with zero
  // weights.
  std::vector<TapPlace> JoinTaps(const Phase& rows, const Phase& columns, Pass& pass,
                                 int64_t& depth) const {
    const int inputs = conv_.group_inputs();
    const int step = kernel_.format.step_values;
    std::vector<TapPlace> places;
    int64_t next_offset = -1;
    int64_t run_start = 0;
    for (const Phase::Tap& j : rows.taps) {
      for (const Phase::Tap& i : columns.taps) {
        const int64_t offset = bands_.TapOffset(j, i);
        if (offset != next_offset) {
          depth = run_start = RoundUp(depth, step);
          pass.runs.push_back({static_cast<int>(offset), 0});
        }
        const int64_t tap = j.index * conv_.window.w.kernel + i.index;
        places.push_back({tap * (conv_.depthwise ? conv_.in_channels : inputs), depth});
        depth += inputs;
        pass.runs.back().steps = static_cast<int>(CeilDiv(depth - run_start, step));
        next_offset = offset + int64_t{inputs} * bands_.staged_value_bytes();
      }
    }
    depth = RoundUp(depth, step);
    return places;
  }

  [[nodiscard]] PlacedZone Place(const Zone& zone, const Phase& rows, const Phase& columns,
                                 std::span<const TapPlace> places, int64_t depth) const {
    const int step = kernel_.format.step_values;
    PlacedZone placed = {zone.rows, zone.columns.size(), {}, {}, std::vector<bool>(depth / step)};
    for (int y = 0; y < std::min(band_rows_, zone.rows.size()); ++y) {
      for (int x = zone.columns.first; x < zone.columns.end; ++x) {
        placed.windows.push_back(
            static_cast<int>(y * bands_.row_step() + x * bands_.column_step()));
        placed.outputs.push_back(static_cast<int>(
            (rows.first_output + y * output_step_) * output_pitch() +
            (columns.first_output + x * columns.output_step) * output_pixel_bytes()));
      }
    }
    for (size_t tap = 0, width = columns.taps.size(); tap < places.size(); ++tap) {
      if (!zone.rows.sees[tap / width] || !zone.columns.sees[tap % width]) continue;
      std::fill(placed.used_steps.begin() + places[tap].to / step,
                placed.used_steps.begin() + CeilDiv(places[tap].to + conv_.group_inputs(), step),
                true);
    }
    return placed;
  }

  void CutRuns(const Pass& pass, const Block& block, PackedBlock& packed) const {
    const kernels::Format& format = kernel_.format;
    const std::byte* weights = packed.memory.data() + block.bias_bytes();
    if (format.short_sums && format.staging == kernels::Staging::kOffset) {
      auto [runs, centred] = kernels::CentreRuns(block, pass.runs, weights);
      kernels::AlignedBytes memory;
      packed.bytes = block.bias_bytes() + std::ssize(centred);
      memory.Reserve(packed.bytes);
      std::ranges::copy(centred,
                        std::copy_n(packed.memory.data(), block.bias_bytes(), memory.data()));
      packed.memory = std::move(memory);
      packed.runs.push_back(std::move(runs));
      return;
    }
    const std::vector<kernels::Run> runs =
        format.short_sums ? kernels::SplitRuns(block, pass.runs, weights) : pass.runs;
    for (const PlacedZone& zone : pass.zones) {
      packed.runs.push_back(
          KeepSteps(runs, zone.used_steps, format.step_values * bands_.staged_value_bytes()));
    }
  }

  template <class T>
  void AddPass(const Phase& rows, const Phase& columns, const Parameters<T>& parameters) {
    Pass& pass = passes_.emplace_back();
    int64_t depth = 0;
    const std::vector<TapPlace> places = JoinTaps(rows, columns, pass, depth);
    // Padding must add nothing, which a raised zero does, and so does one times infinity.
    const bool skips = std::is_integral_v<T> && kernels::StagedZero(kernel_.format) == 0 &&
                       conv_.group_inputs() >= kLeastTapValues;
    for (const Zone& zone : skips ? ZonesOf(conv_.window, rows, columns, band_rows_)
                                  : std::vector{WholeZone(rows, columns)})
      pass.zones.push_back(Place(zone, rows, columns, places, depth));

    const int inputs = conv_.group_inputs();
    const int64_t taps = conv_.window.taps();
    const bool as_stored = !conv_.depthwise && std::ssize(places) == taps && depth == taps * inputs;
    std::vector<T> gathered;
    for (size_t b = 0; b < blocks_.size(); ++b) {
      const Block& block = blocks_[b];
      const int first = first_channels_[b];
      gathered.assign(as_stored ? 0 : block.channels() * depth, 0);
      for (int c = 0; c < block.channels() && !as_stored; ++c) {
        const int o = first + c;
        const int outputs = conv_.group_outputs();
        const T* kernel = parameters.weights +
                          (conv_.depthwise ? o % outputs * taps * conv_.in_channels + o / outputs
                                           : o * taps * inputs);
        for (const TapPlace& place : places)
          std::copy_n(kernel + place.from, inputs, &gathered[c * depth + place.to]);
      }
      PackedBlock& packed = pass.blocks.emplace_back();
      packed.bytes = block.bias_bytes() + block.WeightBytes(depth);
      packed.memory.Reserve(packed.bytes);
      parameters.Pack(block, as_stored ? parameters.weights + first * depth : gathered.data(),
                      depth, &parameters.biases[first], packed.memory.data() + block.bias_bytes(),
                      packed.memory.data());
      CutRuns(pass, block, packed);
    }
  }

  [[nodiscard]] Channels Compute(const Task& task) const override {
    const size_t first = blocks_.size() * task.split / task.splits;
    const size_t end = blocks_.size() * (task.split + 1) / task.splits;
    const bool cold = task.first == 0 || weight_bytes_ > 2 * kLargeBandBytes;
    for (const Pass& pass : passes_) {
      for (size_t b = first; b < end; ++b) {
        kernels::Upcoming upcoming;
        if (cold && b + 1 < end && blocks_[b + 1].vectors() == blocks_[b].vectors())
          upcoming = {pass.blocks[b + 1].memory.data(), pass.blocks[b + 1].bytes};
        ComputeBlock(task, pass, b, upcoming);
      }
    }
    return {first_channels_[first], first_channels_[end]};
  }

  void ComputeBlock(const Task& task, const Pass& pass, size_t b,
                    kernels::Upcoming upcoming) const {
    const PackedBlock& packed = pass.blocks[b];
    const std::byte* biases = packed.memory.data();
    const int64_t channel = first_channels_[b];
    const std::byte* input = task.input + channel / conv_.group_outputs() * conv_.group_inputs() *
                                              bands_.staged_value_bytes();
    for (size_t z = 0; z < pass.zones.size(); ++z) {
      const PlacedZone& zone = pass.zones[z];
      const int top = std::max(zone.rows.first, task.first);
      const int pixels = (std::min(zone.rows.end, task.end) - top) * zone.columns;
      if (pixels <= 0) continue;
      kernel_.run({input + (top - task.first) * bands_.row_step(), zone.windows.data(),
                   zone.outputs.data(), pixels, packed.runs[z].data(),
                   static_cast<int>(packed.runs[z].size()), biases + blocks_[b].bias_bytes(),
                   biases, blocks_[b].vectors(), blocks_[b].channels(), rounding_,
                   task.output + (top - task.first) * output_step_ * output_pitch() +
                       channel * value_bytes_,
                   std::exchange(upcoming, {})});
    }
  }

  kernels::DenseKernel kernel_;
  int64_t weight_bytes_ = 0;
  std::vector<Block> blocks_;
  std::vector<int> first_channels_;  // Of each block, and then their end.
  std::vector<Pass> passes_;
};

// A row is taken as one long run of values, so that few channels still fill the vectors.
class DepthwiseConvolution final : public BandedConvolution {
 public:
  DepthwiseConvolution(const ConvShape& conv, const kernels::KernelSet& set,
                       const kernels::DepthwiseKernel& kernel, int value_bytes)
      : BandedConvolution(conv, set, kernel.format, value_bytes, true),
        kernel_(kernel),
        block_(kernel.format, kernel.format.vectors, kernel.format.vectors * kernel.format.lanes) {}

  template <class T>
  void Pack(const Parameters<T>& parameters) {
    rounding_ = parameters.rounding;
    ChooseBandRows(2 * kSmallBandBytes, 2 * bands_.halo_rows());
    // The fewest pixels that waste little of their blocks.
    const int width = block_.width();
    span_ = RoundUp(width, conv_.in_channels);
    while (RoundUp(span_, width) - span_ > span_ / 16 &&
           span_ / conv_.in_channels < bands_.columns())
      span_ += conv_.in_channels;
    for (const Phase& rows : conv_.window.Phases(conv_.window.h)) {
      for (const Phase& columns : conv_.window.Phases(conv_.window.w))
        AddPass(rows, columns, parameters);
    }
  }

 private:
  struct Pass {
    Phase rows;
    Phase columns;
    std::vector<int> taps;
    kernels::AlignedBytes weights;
    kernels::AlignedBytes biases;
  };

  template <class T>
  void AddPass(const Phase& rows, const Phase& columns, const Parameters<T>& parameters) {
    Pass& pass = passes_.emplace_back(Pass{rows, columns, {}, {}, {}});
    std::vector<const T*> sources;
    for (const Phase::Tap& j : rows.taps) {
      for (const Phase::Tap& i : columns.taps) {
        pass.taps.push_back(static_cast<int>(bands_.TapOffset(j, i)));
        sources.push_back(parameters.weights +
                          int64_t{j.index * conv_.window.w.kernel + i.index} * conv_.in_channels);
      }
    }
    const int64_t depth = RoundUp(std::ssize(sources), kernel_.format.interleave);
    pass.taps.resize(depth);
    const int width = block_.width();
    const int blocks = CeilDiv(span_, width);
    pass.weights.Reserve(blocks * block_.WeightBytes(depth));
    pass.biases.Reserve(int64_t{blocks} * block_.bias_bytes());
    std::vector<T> weights(width * depth);
    std::vector<T> biases(width);
    for (int b = 0; b < blocks; ++b) {
      for (int c = 0; c < width; ++c) {
        const int channel = (std::min(b * width, span_ - width) + c) % conv_.in_channels;
        biases[c] = parameters.biases[channel];
        for (size_t tap = 0; tap < sources.size(); ++tap)
          weights[c * depth + tap] = sources[tap][channel];
      }
      parameters.Pack(block_, weights.data(), depth, biases.data(),
                      pass.weights.data() + b * block_.WeightBytes(depth),
                      pass.biases.data() + int64_t{b} * block_.bias_bytes());
    }
  }

  [[nodiscard]] Channels Compute(const Task& task) const override {
    for (const Pass& pass : passes_) {
      kernels::DepthwiseJob job = {task.input,
                                   pass.taps.data(),
                                   static_cast<int>(pass.taps.size()) / kernel_.format.interleave,
                                   pass.weights.data(),
                                   pass.biases.data(),
                                   span_,
                                   pass.columns.count * conv_.in_channels,
                                   std::min(task.end, pass.rows.count) - task.first,
                                   bands_.row_step(),
                                   output_step_ * output_pitch(),
                                   rounding_,
                                   task.output + pass.rows.first_output * output_pitch() +
                                       pass.columns.first_output * output_pixel_bytes()};
      // The outputs of a phase may lie apart, and then each column is a job.
      const bool apart = pass.columns.output_step > 1;
      if (apart) job.row_values = conv_.in_channels;
      for (int x = 0; x < (apart ? pass.columns.count : 1); ++x) {
        kernel_.run(job);
        job.input += bands_.column_step();
        job.output += pass.columns.output_step * output_pixel_bytes();
      }
    }
    return {0, conv_.out_channels};
  }

  kernels::DepthwiseKernel kernel_;
  Block block_;
  int span_ = 0;
  std::vector<Pass> passes_;
};

template <class T>
std::shared_ptr<const FastConvolution> Make(const ConvShape& conv, const Parameters<T>& parameters,
                                            const kernels::KernelSet& set,
                                            const kernels::DenseKernel& dense,
                                            const kernels::DepthwiseKernel& depthwise) {
  const auto packed = [&](auto convolution) -> std::shared_ptr<const FastConvolution> {
    if (!convolution->Fits()) return nullptr;
    convolution->Pack(parameters);
    return convolution;
  };
  if (conv.depthwise && conv.group_outputs() == 1)
    return packed(std::make_shared<DepthwiseConvolution>(conv, set, depthwise, sizeof(T)));
  return packed(std::make_shared<DenseConvolution>(conv, set, dense, sizeof(T)));
}

const kernels::DenseKernel& DenseKernelFor(const ConvShape& conv, const int8_t* weights,
                                           const kernels::KernelSet& set, bool non_negative) {
  if (non_negative) return set.dense_non_negative;
  const bool centres = set.dense_centred.run != nullptr && !conv.depthwise &&
                       kernels::CentringPays(set.dense_centred.format, weights, conv.out_channels,
                                             int64_t{conv.window.taps()} * conv.group_inputs());
  return centres ? set.dense_centred : set.dense;
}

}  // namespace

std::shared_ptr<const FastConvolution> FastConvolution::Of(const xir::Op& op,
                                                           const kernels::KernelSet& set,
                                                           bool non_negative) {
  const std::vector<xir::Op*> operands = Operands(op);
  if (!std::all_of(operands.begin() + 1, operands.end(),
                   [](const xir::Op* p) { return IsConstant(*p); }))
    return nullptr;
  const ConvShape conv = ReadConvShape(op);
  if (op.data_type() == xir::kFloat32) {
    Parameters<float> parameters = {ConstantValues<float>(*operands[1]).data(),
                                    std::vector<float>(conv.out_channels)};
    if (operands.size() > 2)
      std::ranges::copy(ConstantValues<float>(*operands[2]), parameters.biases.begin());
    return Make(conv, parameters, set, set.dense_float, set.depthwise_float);
  }
  const ConvArithmetic arithmetic = ConvArithmeticOf(op);
  const std::optional<kernels::Rounding> rounding = kernels::RoundingOf(arithmetic.stage);
  if (!rounding || arithmetic.gate || arithmetic.slope ||
      int64_t{conv.window.taps()} * conv.group_inputs() > kernels::kMaxProducts) {
    return nullptr;
  }
  const Parameters<int8_t> parameters = {ConstantValues<int8_t>(*operands[1]).data(),
                                         StoredBiases(op), arithmetic.stage, *rounding};
  const kernels::DenseKernel& dense = DenseKernelFor(conv, parameters.weights, set, non_negative);
  if (auto winograd = MakeWinograd(conv, parameters, set, dense.format)) return winograd;
  return Make(conv, parameters, set, dense, set.depthwise);
}

}  // namespace dpuforge::runtime
