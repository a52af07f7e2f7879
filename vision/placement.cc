#include "vision/placement.h"

#include <algorithm>
#include <cmath>

namespace dpuforge::vision {
namespace {

void Crop(AxisFit& x, AxisFit& y, double share) {
  // Rounded down as timm does it, but 224 / (224 / 232) must stay 232.
  for (AxisFit* axis : {&x, &y}) axis->scaled = std::floor(axis->input / share + 0.01);
  if (x.scaled * y.source >= y.scaled * x.source) {
    y.scaled = std::floor(x.scaled * y.source / x.source);
  } else {
    x.scaled = std::floor(y.scaled * x.source / y.source);
  }
  // A tie goes to the even side, as in CenterCrop.
  for (AxisFit* axis : {&x, &y}) axis->offset = -std::nearbyint((axis->scaled - axis->input) / 2);
}

// Ultralytics rounds the size and centres it. YOLOX cuts off the fraction.
void Pad(AxisFit& x, AxisFit& y, bool centred) {
  const double gain = std::min(1.0 * x.input / x.source, 1.0 * y.input / y.source);
  for (AxisFit* axis : {&x, &y}) {
    const double exact = axis->source * gain;
    axis->scaled = std::max(centred ? std::nearbyint(exact) : std::floor(exact), 1.0);
    axis->offset = centred ? std::floor((axis->input - axis->scaled) / 2) : 0;
  }
}

}  // namespace

int AxisFit::first() const { return static_cast<int>(std::max(offset, 0.0)); }
int AxisFit::count() const { return static_cast<int>(std::min<double>(scaled, input)); }

Placement::Placement(std::array<int, 2> picture, std::array<int, 2> input,
                     const Preprocessing& preprocessing)
    : x{picture[0], 1.0 * input[0], 0, input[0]}, y{picture[1], 1.0 * input[1], 0, input[1]} {
  if (x.source < 1 || y.source < 1)
    throw Error("the picture has {}x{} pixels; check that it was read", x.source, y.source);
  if (preprocessing.pads()) Pad(x, y, preprocessing.fit == "letterbox");
  if (preprocessing.fit == "crop" && (preprocessing.crop || picture != input))
    Crop(x, y, preprocessing.crop.value_or(Preprocessing::kUsualCrop));
}

}  // namespace dpuforge::vision
