#include "quantizer/stand_ins.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "op_registry/int8/int8_registry.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/strides.h"
#include "quantizer/prepare/affine.h"
#include "quantizer/prepare/given_scales.h"

namespace dpuforge::quantizer {
namespace {

constexpr int kMaxSteps = 16;  // Between an input and its first rounding.

// The standard's distributions differ between libraries.
class Dice {
 public:
  explicit Dice(int seed) : engine_(seed) {}
  double Between(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(engine_()), -32);
  }
  double Unit() { return Between(0, 1); }
  // Near enough to a normal one.
  double Noise() {
    double sum = 0;
    for (int i = 0; i < 3; ++i) sum += Between(-1, 1);
    return sum;
  }

 private:
  std::mt19937 engine_;
};

// Overlapping patches of all sizes, each with a shade and a texture. This "dead leaves" picture has
// the edges and the spectrum of a photograph, which noise lacks. Its values are about 0 to 1.
class Leaves {
 public:
  Leaves(int height, int width, int channels, Dice& dice)
      : height_(height), width_(width), dice_(dice), base_(channels) {
    const double grey = dice.Between(0, 0.7);
    for (double& value : base_) value = grey + dice.Between(0, 0.3);
    contrast_ = dice.Between(0.3, 1.2);
    colour_ = channels == 3 ? dice.Between(0, 0.6) : 1;
    for (int64_t i = 0; i < int64_t{height} * width; ++i)
      values.insert(values.end(), base_.begin(), base_.end());
    const int count = 10 << 2 * static_cast<int>(dice.Between(0, 4));
    for (int leaf = 0; leaf < count; ++leaf) Drop(leaf);
  }

  std::vector<float> values;

 private:
  void Drop(int leaf) {
    const double size = std::max(height_, width_) * dice_.Between(0.2, 0.6) / std::sqrt(leaf + 1);
    const double slimness = dice_.Between(0.1, 1);
    const double angle = dice_.Between(0, std::numbers::pi);
    const double row = dice_.Between(0, height_ - 1);
    const double column = dice_.Between(0, width_ - 1);
    const double shade = dice_.Between(-0.5, 0.5);
    std::vector<double> colours = base_;
    for (double& value : colours) value += contrast_ * (shade + colour_ * dice_.Between(-0.5, 0.5));
    const double stripes = 0.3 * std::pow(dice_.Unit(), 3);
    const double frequency = dice_.Between(0.1, 2);
    const double slope = dice_.Between(0, 0.15);
    const double grain = 0.08 * std::pow(dice_.Unit(), 2);
    const auto reach = [&](double centre, int extent) {
      return std::pair(static_cast<int>(std::max(centre - 1.5 * size, 0.0)),
                       static_cast<int>(std::min(centre + 1.5 * size, extent - 1.0)));
    };
    const auto [top, bottom] = reach(row, height_);
    const auto [left, right] = reach(column, width_);
    const double cosine = std::cos(angle) / size;
    const double sine = std::sin(angle) / size;
    for (int64_t y = top; y <= bottom; ++y) {
      for (int x = left; x <= right; ++x) {
        const double down = static_cast<double>(y) - row;
        const double u = (x - column) * cosine + down * sine;
        const double v = (down * cosine - (x - column) * sine) / slimness;
        if ((leaf % 2 == 0 ? std::max(u * u, v * v) : u * u + v * v) >= 1) continue;
        const double texture =
            stripes * std::sin(u * size * frequency) + slope * u + grain * dice_.Noise();
        std::ranges::transform(colours, &values[(y * width_ + x) * colours.size()],
                               [&](double colour) { return static_cast<float>(colour + texture); });
      }
    }
  }

  int height_;
  int width_;
  Dice& dice_;
  std::vector<double> base_;
  double contrast_ = 1;
  double colour_ = 1;
};

// That of the first rounding that the values reach, through what only picks or scales them.
std::optional<std::pair<double, double>> RangeOf(const xir::Op& op, int steps = 0) {
  for (const xir::Op* user : steps < kMaxSteps ? op.users() : std::vector<xir::Op*>()) {
    if (const std::optional<GivenScale> given = ScaleOfRounding(*user))
      return std::pair(given->low, given->high);
    const std::optional<Affine> affine = AsAffine(*user);
    const Int8Form* form = FindForm(*user);
    const bool picks =
        user->type() == "reshape" || user->type() == "transpose" || user->type() == "resize" ||
        (form != nullptr && (form->range == RangeRule::kCopies || form->traits.regroups));
    if (!affine && !picks) continue;
    // One way is followed, since the ways of a graph can be as many as 2 to its depth.
    const auto range = RangeOf(*user, steps + 1);
    if (!range || !affine) return range;
    const auto mean = [](const std::vector<float>& values) {
      return std::accumulate(values.begin(), values.end(), 0.0) /
             static_cast<double>(values.size());
    };
    if (mean(affine->gains) == 0) return std::nullopt;
    const auto before = [&](double x) { return (x - mean(affine->offsets)) / mean(affine->gains); };
    return std::minmax({before(range->first), before(range->second)});
  }
  return std::nullopt;
}

// In the layout of the op, whose channels come last.
Array MakeInput(const Port& port, Dice& dice) {
  const xir::Op& op = *port.op;
  const bool is_bytes = op.data_type() == xir::kUint8;
  const auto range = is_bytes ? std::pair(0.0, 255.0) : RangeOf(op);
  if (!range || (!is_bytes && op.data_type() != xir::kFloat32)) {
    throw Error(
        "its scales do not suffice for the DPU, and nothing tells what input '{}' holds; quantize "
        "it with "
        "calibration data",
        port.name);
  }
  const auto [low, high] = *range;
  const int channels = op.shape().back();
  const int width = op.rank() > 1 ? op.shape().end()[-2] : 1;
  const Leaves leaves(static_cast<int>(op.output().elements() / channels / width), width, channels,
                      dice);
  // Other measurements than pictures lie about 0, and seldom reach the ends of their range.
  const bool is_picture = op.rank() == 4 && (channels == 1 || channels == 3);
  const double centre = low < 0 && high > 0 ? -low / (high - low) : 0.5;
  Array array(op.shape(), op.data_type());
  DispatchType(array.type, [&]<class T>(T) {
    std::ranges::transform(leaves.values, array.values<T>().begin(), [&](double share) {
      if (!is_picture) share = centre + 0.4 * (share - 0.5) + 0.1 * dice.Noise();
      return static_cast<T>(std::lerp(range->first, range->second, std::clamp(share, 0.0, 1.0)));
    });
  });
  return array;
}

}  // namespace

std::vector<Array> MakeStandIn(const xir::Graph& float_graph, int seed) {
  Dice dice(seed);
  std::vector<Array> sample;
  for (const Port& port : SignatureOf(float_graph).inputs) {
    Array stored = MakeInput(port, dice);
    Array& given = sample.emplace_back(port.shape, stored.type);
    if (port.order.empty()) {
      given.data = std::move(stored.data);
    } else {
      StridedCopy::Transpose(stored.shape, InverseOrder(port.order), stored.type)(
          stored.data.data(), given.data.data());
    }
  }
  return sample;
}

}  // namespace dpuforge::quantizer
