#include "quantizer/tune/finetune.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "quantizer/apply/quantize.h"
#include "quantizer/apply/rounding.h"
#include "quantizer/statistics/walker.h"
#include "quantizer/tune/least_squares.h"

namespace dpuforge::quantizer {
namespace {

constexpr int64_t kHeldBytes = int64_t{1200} << 20;
constexpr int kMaxKernelSize = 8192;  // A larger kernel's matrices take over a gigabyte.
// A layer is fitted to as many output pixels as this many products allow, within bounds.
constexpr double kProducts = 3e9;
constexpr int64_t kRowsPerWeight = 16;
constexpr int64_t kMaxRows = 1 << 18;
constexpr int64_t kMaxProductsPerInput = 1 << 24;
constexpr size_t kRowsAtOnce = 1024;  // Their sums of int8 products are exact in a float.

// Some output pixels of a layer, and where their windows lie.
struct Rows {
  Rows(const Kernels& kernels, size_t sample_count) {
    const Window& window = kernels.window;
    const int64_t per_sample = int64_t{kernels.batch} * window.h.output * window.w.output;
    const int64_t total = per_sample * static_cast<int64_t>(sample_count);
    const auto affordable =
        static_cast<int64_t>(kProducts / kernels.size() /
                             (kernels.size() * kernels.groups + 2.0 * kernels.out_channels));
    const int64_t count = std::min(
        total, std::max(std::min({affordable, kMaxRows, kMaxProductsPerInput / kernels.groups}),
                        kRowsPerWeight * kernels.size()));
    const std::vector<Phase> row_phases = window.Phases(window.h);
    const std::vector<Phase> column_phases = window.Phases(window.w);
    std::minstd_rand random;
    taps.resize(count * window.taps(), -1);
    for (int64_t r = 0; r < count; ++r) {
      const int64_t index = r * total / count + static_cast<int64_t>(random()) % (total / count);
      const int pixel = static_cast<int>(index % per_sample);
      samples.push_back(static_cast<int>(index / per_sample));
      pixels.push_back(pixel);
      const int x = pixel % window.w.output;
      const int y = pixel / window.w.output % window.h.output;
      const int image = pixel / window.w.output / window.h.output;
      const Phase& rows = row_phases[y % row_phases.size()];
      const Phase& columns = column_phases[x % column_phases.size()];
      for (const Phase::Tap& j : rows.taps) {
        for (const Phase::Tap& i : columns.taps) {
          const int row = y / rows.output_step * rows.input_step + j.offset;
          const int column = x / columns.output_step * columns.input_step + i.offset;
          if (row < 0 || row >= window.h.input || column < 0 || column >= window.w.input) continue;
          taps[r * window.taps() + j.index * window.w.kernel + i.index] =
              (image * window.h.input + row) * window.w.input + column;
        }
      }
    }
  }

  std::vector<int> samples;
  std::vector<int> pixels;
  std::vector<int> taps;  // For each row and tap, the input pixel; -1 in the padding.
};

// Everything is counted in the steps of the DPU's integers.
class LayerFit {
 public:
  LayerFit(const Model& model, const Int8Layer& layer, const QuantInfo& info, double offset,
           const std::vector<Array>& inputs, const std::vector<Array>& targets)
      : kernels_(layer),
        rows_(kernels_, inputs.size()),
        inputs_(inputs),
        targets_(targets),
        offsets_(BiasOffsets(model.plan, layer, info, offset)),
        exact_(EqualizedParameters(model.plan, layer, info)),
        gains_(GainsOf(info, model.plan.points[layer.output], kernels_.out_channels)),
        input_scale_(std::ldexp(1.0F, info.activations.at(model.plan.points[layer.inputs[0]].key))),
        levels_(kernels_.size(), model.SchemeOf(layer, 0).levels()) {
    for (const Point& parameter : layer.parameters)
      scales_.push_back(std::ldexp(1.0F, info.parameters.at(parameter.key)));
    if (has_bias()) levels_.emplace_back(INT8_MIN, INT8_MAX);
  }

  // Leaves the values of a group that cannot be solved.
  void Run(ThreadPool& pool, Parameters& values) const {
    if (kernels_.groups == 1) return FitGroup(0, pool, values);
    pool.ParallelFor(kernels_.groups, [&](int group) {
      ThreadPool alone;
      FitGroup(group, alone, values);
    });
  }

 private:
  [[nodiscard]] bool has_bias() const { return scales_.size() > 1; }

  void Gather(int group, size_t row, float* x, float* y) const {
    const int depth = kernels_.group_inputs();
    const int taps = kernels_.window.taps();
    const uint16_t* input = inputs_[rows_.samples[row]].values<uint16_t>().data() + group * depth;
    for (const int64_t pixel : std::span(&rows_.taps[row * taps], taps)) {
      for (int i = 0; i < depth; ++i)
        x[i] =
            pixel < 0 ? 0 : Walker::Widen(input[pixel * kernels_.in_channels + i]) * input_scale_;
      x += depth;
    }
    const float sum_scale = input_scale_ * scales_[0];
    if (has_bias()) *x = sum_scale / scales_[1];
    const int first = group * kernels_.group_outputs();
    const uint16_t* target =
        &targets_[rows_.samples[row]]
             .values<uint16_t>()[int64_t{rows_.pixels[row]} * kernels_.out_channels + first];
    for (int o = 0; o < kernels_.group_outputs(); ++o)
      y[o] =
          (Walker::Widen(target[o]) * gains_[first + o] + static_cast<float>(offsets_[first + o])) *
          sum_scale;
  }

  void FitGroup(int group, ThreadPool& pool, Parameters& values) const {
    const size_t size = levels_.size();
    const size_t outputs = kernels_.group_outputs();
    // Which parameter an unknown belongs to, and its place there.
    const auto place = [&](size_t unknown) {
      const int o = static_cast<int>(group * outputs + unknown / size);
      const int k = static_cast<int>(unknown % size);
      return k < kernels_.size() ? std::pair(0, kernels_.First(o) + k * kernels_.step())
                                 : std::pair(1, int64_t{o});
    };
    std::vector<float> prior(outputs * size);
    for (size_t i = 0; i < prior.size(); ++i) {
      const auto [parameter, at] = place(i);
      prior[i] = exact_[parameter][at] * scales_[parameter];
    }
    IntegerLeastSquares problem(static_cast<int>(size), std::move(prior), pool);
    std::vector<float> x;
    std::vector<float> y;
    for (size_t first = 0; first < rows_.samples.size(); first += kRowsAtOnce) {
      const size_t count = std::min(kRowsAtOnce, rows_.samples.size() - first);
      x.resize(count * size);
      y.resize(count * outputs);
      for (size_t r = 0; r < count; ++r) Gather(group, first + r, &x[r * size], &y[r * outputs]);
      problem.Add(x, y);
    }
    const std::vector<float> solution = problem.Solve(levels_, has_bias());
    for (size_t i = 0; i < solution.size(); ++i) {
      const auto [parameter, at] = place(i);
      values[parameter][at] = solution[i] / scales_[parameter];
    }
  }

  Kernels kernels_;
  Rows rows_;
  const std::vector<Array>& inputs_;
  const std::vector<Array>& targets_;
  std::vector<double> offsets_;
  Parameters exact_;
  std::vector<float> gains_;
  float input_scale_;
  std::vector<float> scales_;
  std::vector<std::pair<double, double>> levels_;  // Of each unknown of one output.
};

}  // namespace

QuantInfo Finetune(const Model& model, QuantInfo info, std::vector<const Sample*> samples,
                   int threads, const ProgressReport& progress) {
  const Int8Plan& plan = model.plan;
  samples.resize(
      std::clamp<size_t>(kHeldBytes / (2 * Walker::PeakBytes(model.graph())), 1, samples.size()));
  Quantized quantized(model, info);
  Walker exact(model.graph(), samples, threads);
  Walker rounded(quantized.graph, samples, threads);
  std::map<const Int8Layer*, double> offsets = TieOffsets(plan, info);
  ThreadPool pool(threads);
  for (size_t done = 0; const Int8Layer& layer : plan.layers) {
    if (progress) progress(done++, plan.layers.size());
    if (layer.parameters.empty() || KeepsWeights(model, layer) ||
        Kernels(layer).size() > kMaxKernelSize)
      continue;
    Parameters values = RoundParameters(model, layer, info, offsets[&layer]);
    LayerFit(model, layer, info, offsets[&layer],
             rounded.Compute(*quantized.roundings.at(plan.points[layer.inputs[0]].key)),
             exact.Compute(layer.head()))
        .Run(pool, values);
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string& key = layer.parameters[i].key;
      quantized.roundings.at(key)->input().attrs().Set("data", xir::Bytes::Of(values[i]));
      info.tuned[key] = std::move(values[i]);
    }
  }
  return info;
}

}  // namespace dpuforge::quantizer
