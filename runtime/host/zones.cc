#include "runtime/host/zones.h"

#include <algorithm>
#include <utility>

namespace dpuforge::runtime {
namespace {

constexpr int kLeastPixels = 4;  // With fewer, a kernel waits for its weights.
constexpr size_t kMaxZones = 32;
constexpr double kLeastSaving = 0.03;

Stretch Whole(const Phase& phase) { return {0, phase.count, std::vector(phase.taps.size(), true)}; }

std::vector<Stretch> StretchesOf(const Phase& phase, int input) {
  std::vector<Stretch> stretches;
  std::vector<bool> sees;
  for (int q = 0; q < phase.count; ++q) {
    sees.clear();
    for (const Phase::Tap& tap : phase.taps) {
      const int64_t at = int64_t{q} * phase.input_step + tap.offset;
      sees.push_back(at >= 0 && at < input);
    }
    if (stretches.empty() || stretches.back().sees != sees) stretches.push_back({q, q, sees});
    ++stretches.back().end;
  }
  return stretches;
}

double Taps(const Stretch& stretch) {
  return 1.0 * stretch.size() * static_cast<double>(std::ranges::count(stretch.sees, true));
}

double Taps(const Zone& zone) { return Taps(zone.rows) * Taps(zone.columns); }

}  // namespace

Zone WholeZone(const Phase& rows, const Phase& columns) { return {Whole(rows), Whole(columns)}; }

std::vector<Zone> ZonesOf(const Window& window, const Phase& rows, const Phase& columns,
                          int band_rows) {
  const Zone whole = WholeZone(rows, columns);
  const std::vector<Stretch> across = StretchesOf(columns, window.w.input);
  std::vector<Zone> zones;
  for (const Stretch& down : StretchesOf(rows, window.h.input)) {
    const auto fills_tile = [&](const Stretch& stretch) {
      return int64_t{std::min(down.size(), band_rows)} * stretch.size() >= kLeastPixels;
    };
    if (std::ranges::all_of(across, fills_tile)) {
      for (const Stretch& stretch : across) zones.push_back({down, stretch});
    } else {
      zones.push_back({down, whole.columns});
    }
    if (zones.size() > kMaxZones) return {whole};
  }
  double taps = 0;
  for (const Zone& zone : zones) taps += Taps(zone);
  if (taps >= (1 - kLeastSaving) * Taps(whole)) return {whole};
  // The first fetches the next weights, for which the largest has most time.
  std::ranges::stable_sort(zones, std::greater(), [](const Zone& zone) { return Taps(zone); });
  return zones;
}

std::vector<kernels::Run> KeepSteps(std::span<const kernels::Run> runs,
                                    const std::vector<bool>& used, int step_bytes) {
  std::vector<kernels::Run> kept;
  int skipped = 0;
  auto is_used = used.begin();
  for (const kernels::Run& run : runs) {
    for (int step = 0; step < run.steps; ++step) {
      if (!*is_used++) {
        ++skipped;
      } else if (step == 0 || skipped > 0) {
        kept.push_back({run.offset + step * step_bytes, 1, std::exchange(skipped, 0)});
      } else {
        ++kept.back().steps;
      }
    }
  }
  return kept;
}

}  // namespace dpuforge::runtime
