// Operators that read a tensor between its elements, or through windows that XIR cannot describe.
#include <algorithm>
#include <array>
#include <limits>

#include "base/text.h"
#include "op_registry/numeric/interpolation.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/ops/numbers.h"
#include "op_registry/work.h"

namespace dpuforge::ops {
namespace {

TensorType InferResample(const xir::Op& op) {
  TensorType result = SameFloats(op);
  int& extent = result.shape[AxisOf(op)];
  const auto& sources = op.attr<xir::Ints>("sources");
  const auto& counts = op.attr<xir::Ints>("counts");
  const auto* weights = op.attrs().Find<std::vector<float>>("weights");
  int64_t total = 0;
  for (const int count : counts) total += count >= 0 ? count : INT32_MAX;
  if (total != std::ssize(sources) || (weights != nullptr && weights->size() != sources.size()) ||
      std::ranges::any_of(sources, [&](int source) { return source < 0 || source >= extent; })) {
    throw Error("its taps do not fit an axis of {} elements", extent);
  }
  extent = static_cast<int>(counts.size());
  return result;
}

Kernel Resample(const xir::Op& op) {
  return [split = AxisSplit(op.input().shape(), AxisOf(op)),
          sources = op.attr<xir::Ints>("sources"), counts = op.attr<xir::Ints>("counts"),
          weights = op.attr("weights", std::vector<float>()),
          largest = !op.attrs().Has("weights")](const Call& call) {
    float* out = call.Out<float>();
    for (int64_t block = 0; block < split.outer; ++block) {
      size_t tap = 0;
      for (const int count : counts) {
        std::fill_n(out, split.inner, largest ? -std::numeric_limits<float>::infinity() : 0);
        for (const size_t end = tap + count; tap < end; ++tap) {
          const float* in = call.In<float>() + (block * split.extent + sources[tap]) * split.inner;
          if (largest) {
            std::transform(out, out + split.inner, in, out, Larger());
          } else {
            std::transform(out, out + split.inner, in, out,
                           [w = weights[tap]](float sum, float x) { return sum + w * x; });
          }
        }
        out += split.inner;
      }
    }
  };
}

Work ResampleWork(const xir::Op& op) {
  const AxisSplit split(op.input().shape(), AxisOf(op));
  const auto taps = static_cast<double>(split.outer * std::ssize(op.attr<xir::Ints>("sources")));
  return Work({{Effort::kVectorStep, taps * static_cast<double>(split.inner)},
               {Effort::kScalarStep, taps}});
}

// The enumerators are PyTorch's numbers.
enum class Mode : uint8_t { kLinear, kNearest, kCubic };
enum class Border : uint8_t { kZeros, kEdge, kReflection };

class GridSampler {
 public:
  explicit GridSampler(const xir::Op& op)
      : input_(op.input().shape()),
        strides_(DenseStrides(input_)),
        axes_(op.input().rank() - 2),
        mode_(Choice<Mode>(op, "mode")),
        border_(Choice<Border>(op, "border")),
        corners_(op.attr<bool>("align_corners")) {
    const xir::Shape& grid = op.input(1).shape();
    if (axes_ < 1 || axes_ > kMaxAxes || grid.size() != input_.size() || grid[0] != input_[0] ||
        grid.back() != axes_)
      throw Error("a grid of shape {} does not fit an input of shape {}", ListText(grid),
                  ListText(input_));
    points_ = op.input(1).output().elements() / axes_ / grid[0];
  }

  void operator()(const Call& call) const {
    const int channels = input_.back();
    std::array<Taps, kMaxAxes> taps;
    for (int64_t point = 0; point < input_[0] * points_; ++point) {
      // A grid lists the innermost axis first.
      for (int axis = 0; axis < axes_; ++axis)
        taps[axis] = TapsAt(call.In<float>(1)[(point + 1) * axes_ - 1 - axis], input_[axis + 1]);
      float* out = call.Out<float>() + point * channels;
      std::fill_n(out, channels, 0.0F);
      Accumulate(std::span(taps).first(axes_), call.In<float>() + point / points_ * strides_[0], 1,
                 out);
    }
  }

 private:
  static constexpr int kMaxAxes = 3;
  struct Taps {
    int count = 0;
    std::array<std::pair<int, float>, 4> entries;  // Index and weight.
  };

  template <class Enum>
  static Enum Choice(const xir::Op& op, std::string_view name) {
    const int value = op.attr<int>(name);
    if (value < 0 || value > 2) throw Error("{} cannot be {}", name, value);
    return static_cast<Enum>(value);
  }

  [[nodiscard]] float Confine(float x, int extent) const {
    if (border_ == Border::kZeros) return x;
    const auto last = static_cast<float>(extent - 1);
    if (border_ == Border::kReflection) {
      const float low = corners_ ? 0 : -0.5F;
      const float span = last - 2 * low;
      x = span == 0 ? 0 : low + span - std::abs(std::fmod(std::abs(x - low), 2 * span) - span);
    }
    return std::isnan(x) ? 0 : std::clamp(x, 0.0F, last);
  }

  [[nodiscard]] Taps TapsAt(float coordinate, int extent) const {
    const auto size = static_cast<float>(extent);
    float x = corners_ ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
    if (mode_ != Mode::kCubic) x = Confine(x, extent);
    Taps taps;
    const auto add = [&](float index, double weight) {
      if (index >= 0 && index < size)
        taps.entries[taps.count++] = {std::min(static_cast<int>(index), extent - 1),
                                      static_cast<float>(weight)};
    };
    const float low = std::floor(x);
    if (mode_ == Mode::kNearest) {
      add(std::nearbyint(x), 1);
    } else if (mode_ == Mode::kLinear) {
      add(low, low + 1 - x);
      add(low + 1, x - low);
    } else {
      for (const float step : {-1.0F, 0.0F, 1.0F, 2.0F})
        add(Confine(low + step, extent), CubicWeight(x - low - step, kUsualCubicSlope));
    }
    return taps;
  }

  void Accumulate(std::span<const Taps> taps, const float* in, float weight, float* out) const {
    if (taps.empty()) {
      for (int c = 0, channels = input_.back(); c < channels; ++c) out[c] += weight * in[c];
      return;
    }
    const int64_t stride = strides_[axes_ + 1 - taps.size()];
    for (const auto& [index, share] : std::span(taps[0].entries).first(taps[0].count))
      Accumulate(taps.subspan(1), in + index * stride, weight * share, out);
  }

  xir::Shape input_;
  Strides strides_;
  int axes_;
  Mode mode_;
  Border border_;
  bool corners_;
  int64_t points_ = 0;  // In one sample.
};

}  // namespace

std::vector<OpDef> Sampling() {
  return {{.type = "resample",
           .doc = "Output j along `axis` is the weighted sum of its `counts`[j] `sources`, or "
                  "without `weights` their maximum.",
           .layout = Layout::kAxes,
           .infer = InferResample,
           .prepare = Resample,
           .work = ResampleWork},
          {.type = "grid-sample",
           .doc = "Reads the channels-last tensor a at the points of the grid b, as PyTorch's "
                  "`grid_sample` does.",
           .args = {{.min = 2, .max = 2}},
           .layout = Layout::kFixed,
           .infer =
               [](const xir::Op& op) {
                 RequireType(op, xir::kFloat32);
                 (void)GridSampler(op);
                 xir::Shape shape = op.input(1).shape();
                 shape.back() = op.input().shape().back();
                 return TensorType{shape, xir::kFloat32};
               },
           .prepare = [](const xir::Op& op) -> Kernel { return GridSampler(op); },
           .work =
               [](const xir::Op& op) {
                 return Work({{Effort::kVectorStep, 4 * Elements(op)},
                              {Effort::kLibraryCall, Elements(op.input(1))}});
               }}};
}

}  // namespace dpuforge::ops
