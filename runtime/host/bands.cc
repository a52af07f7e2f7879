#include "runtime/host/bands.h"

#include <algorithm>
#include <cstring>

#include "base/math.h"
#include "runtime/kernels/packing.h"

namespace dpuforge::runtime {
namespace {

constexpr int64_t kMaxBandBytes = int64_t{1} << 27;

}  // namespace

Bands::Axis::Axis(const Window& window, const WindowAxis& axis) : input(axis.input) {
  bool first = true;
  for (const Phase& phase : window.Phases(axis)) {
    count = std::max(count, phase.count);
    step = phase.input_step;
    for (const Phase::Tap& tap : phase.taps) {
      lowest = first ? tap.offset : std::min(lowest, tap.offset);
      highest = first ? tap.offset : std::max(highest, tap.offset);
      first = false;
    }
  }
}

Bands::Bands(const ConvShape& conv, const kernels::Format& format, int value_bytes,
             bool deal_columns)
    : format_(format),
      rows_(conv.window, conv.window.h),
      columns_(conv.window, conv.window.w),
      planes_(deal_columns ? columns_.step : 1),
      staged_value_bytes_(value_bytes * kernels::StagedBytes(format)),
      source_pixel_bytes_(int64_t{conv.in_channels} * value_bytes),
      pixel_bytes_(int64_t{conv.in_channels} * staged_value_bytes_),
      plane_pixels_(CeilDiv(columns_.Extent(columns_.count), planes_)),
      pitch_(std::min(planes_ * plane_pixels_, kMaxBandBytes + 1) * pixel_bytes_) {}

void Bands::ReadInPlaceIfPossible() {
  const auto inside = [](const Axis& axis) {
    return axis.lowest >= 0 && axis.lowest + axis.Extent(axis.count) <= axis.input;
  };
  in_place_ = format_.staging == kernels::Staging::kCopy && planes_ == 1 && inside(rows_) &&
              inside(columns_);
  if (in_place_) pitch_ = columns_.input * pixel_bytes_;
}

int64_t Bands::TapOffset(const Phase::Tap& row, const Phase::Tap& column) const {
  const int across = column.offset - columns_.lowest;
  return (row.offset - rows_.lowest) * pitch_ +
         (across % planes_ * plane_pixels_ + across / planes_) * pixel_bytes_;
}

bool Bands::Fits() const { return rows_.Extent(2) <= kMaxBandBytes / pitch_; }

int64_t Bands::ScratchBytes(int band_rows) const {
  return in_place_ ? 0 : rows_.Extent(band_rows) * pitch_ + kernels::kSlackBytes;
}

const std::byte* Bands::Stage(const void* input, int image, int first, int end,
                              std::byte* scratch) const {
  const int64_t top = int64_t{first} * rows_.step + rows_.lowest;
  const auto source = [&](int64_t row) {
    return static_cast<const std::byte*>(input) +
           (int64_t{image} * rows_.input + row) * columns_.input * source_pixel_bytes_;
  };
  if (in_place_) return source(top) + columns_.lowest * pixel_bytes_;
  const int64_t extent = rows_.Extent(end - first);
  const int64_t above = std::clamp<int64_t>(-top, 0, extent);
  const int64_t real = std::clamp(rows_.input - top, above, extent) - above;
  const int zero = kernels::StagedZero(format_);
  std::memset(scratch, zero, above * pitch_);
  if (real > 0) StageRows(source(top + above), real, scratch + above * pitch_);
  std::memset(scratch + (above + real) * pitch_, zero, (extent - above - real) * pitch_);
  return scratch;
}

void Bands::StageRows(const std::byte* from, int64_t rows, std::byte* to) const {
  const int64_t source_pitch = columns_.input * source_pixel_bytes_;
  const int zero = kernels::StagedZero(format_);
  for (int plane = 0; plane < planes_; ++plane, to += plane_pixels_ * pixel_bytes_) {
    const int64_t left = columns_.lowest + plane;
    const int64_t before = std::clamp<int64_t>(CeilDiv(-left, planes_), 0, plane_pixels_);
    const int64_t real =
        std::clamp(CeilDiv(columns_.input - left, planes_), before, plane_pixels_) - before;
    const int64_t after = plane_pixels_ - before - real;
    for (int64_t row = 0; row < rows && real < plane_pixels_; ++row) {
      std::memset(to + row * pitch_, zero, before * pixel_bytes_);
      std::memset(to + row * pitch_ + (before + real) * pixel_bytes_, zero, after * pixel_bytes_);
    }
    if (real == 0) continue;
    const std::byte* in = from + (left + before * planes_) * source_pixel_bytes_;
    std::byte* out = to + before * pixel_bytes_;
    if (planes_ > 1) {
      for (int64_t row = 0; row < rows; ++row) {
        format_.stage({in + row * source_pitch, planes_ * source_pixel_bytes_, out + row * pitch_,
                       pixel_bytes_, source_pixel_bytes_, real});
      }
    } else if (real == columns_.input && real == plane_pixels_) {
      format_.stage({in, 0, out, 0, rows * source_pitch, 1});
    } else {
      format_.stage({in, source_pitch, out, pitch_, real * source_pixel_bytes_, rows});
    }
  }
}

}  // namespace dpuforge::runtime
