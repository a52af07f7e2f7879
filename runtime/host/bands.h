// Cuts a convolution's input into bands of rows that fit the cache.
//
// A band is staged: copied in the form that a kernel multiplies, with its zero padding written out.
// A window is then a few contiguous runs, and no kernel tests a border. All phases of a transposed
// convolution share a band, so its rows are counted as a phase counts them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "op_registry/window.h"
#include "runtime/kernels/kernel_set.h"

namespace dpuforge::runtime {

class Bands {
 public:
  // With `deal_columns`, a staged row holds every stride-th column, then the next such set, and so
  // on. Neighbouring outputs then read neighbouring pixels, whatever the stride.
  Bands(const ConvShape& conv, const kernels::Format& format, int value_bytes, bool deal_columns);

  // Skips the staging if it would change nothing. The kernel must not read past its windows.
  void ReadInPlaceIfPossible();

  [[nodiscard]] int rows() const { return rows_.count; }
  [[nodiscard]] int columns() const { return columns_.count; }
  // The rows that a band reads beyond its own.
  [[nodiscard]] int halo_rows() const { return (rows_.highest - rows_.lowest) / rows_.step; }
  [[nodiscard]] int staged_value_bytes() const { return staged_value_bytes_; }
  // Between the windows of neighbouring outputs.
  [[nodiscard]] int64_t row_step() const { return rows_.step * pitch_; }
  [[nodiscard]] int64_t column_step() const { return columns_.step / planes_ * pixel_bytes_; }
  // From the start of a window.
  [[nodiscard]] int64_t TapOffset(const Phase::Tap& row, const Phase::Tap& column) const;

  // Whether every offset in a band of one row is small.
  [[nodiscard]] bool Fits() const;
  [[nodiscard]] int64_t ScratchBytes(int band_rows) const;

  // Returns where the first window of row `first` starts.
  const std::byte* Stage(const void* input, int image, int first, int end,
                         std::byte* scratch) const;

 private:
  struct Axis {
    Axis(const Window& window, const WindowAxis& axis);
    [[nodiscard]] int64_t Extent(int outputs) const {
      return int64_t{outputs - 1} * step + highest - lowest + 1;
    }

    int input;
    int count = 0;  // Of the longest phase.
    int step = 1;
    int lowest = 0;  // Of the taps' offsets.
    int highest = 0;
  };

  void StageRows(const std::byte* from, int64_t rows, std::byte* to) const;

  kernels::Format format_;
  Axis rows_;
  Axis columns_;
  int planes_;
  int staged_value_bytes_;
  int64_t source_pixel_bytes_;
  int64_t pixel_bytes_;
  int64_t plane_pixels_;
  int64_t pitch_;
  bool in_place_ = false;
};

}  // namespace dpuforge::runtime
