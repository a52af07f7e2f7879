#include "op_registry/numeric/ramps.h"

#include "base/error.h"

namespace dpuforge {

RampKind RampKind::Of(const xir::Op& op) {
  return {op.attr<bool>("gates"), op.attr<bool>("signed")};
}

Ramps Ramps::Of(const xir::Op& op) {
  return {op.attr<std::vector<float>>("slopes"), op.attr<std::vector<float>>("offsets")};
}

xir::Attrs Ramps::ToAttrs(RampKind kind) const {
  xir::Attrs attrs = kind.ToAttrs();
  attrs.Set("slopes", slopes);
  attrs.Set("offsets", offsets);
  return attrs;
}

int CountRamps(size_t slopes, size_t offsets, int channels) {
  const size_t count = slopes / channels;
  if (offsets != slopes || slopes % channels != 0 || count < 1 || count > kMaxRamps) {
    throw Error("{} slopes and {} offsets are not 1 to {} ramps for each of {} channels", slopes,
                offsets, kMaxRamps, channels);
  }
  return static_cast<int>(count);
}

}  // namespace dpuforge
