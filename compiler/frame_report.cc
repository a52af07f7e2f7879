#include "compiler/frame_report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dpuforge::compiler {
namespace {

constexpr int kMaxCameraSide = 1 << 15;

struct PartName {
  const char* text;
  const char* key;
};
constexpr std::array<PartName, runtime::kFrameParts> kParts = {
    {{"preprocessing", "preprocessing_ms"},
     {"DPU", "dpu_ms"},
     {"CPU operators", "cpu_ms"},
     {"crossings", "crossings_ms"},
     {"decoding", "decoding_ms"}}};

const char* LimitOf(const FrameEstimate& frame) { return frame.dpu_limits ? "DPU" : "CPU"; }

std::string MethodOf(const FrameEstimate& frame, const FrameSettings& settings) {
  const auto [width, height] = settings.camera;
  return fmt::format(
      "from {} to {}, by the DPU's cycle model at {} MHz and {}",
      frame.from_picture ? fmt::format("a picture of {}x{}", width, height) : "input arrays",
      frame.to_answers ? "its answers" : "output arrays", settings.costs.megahertz,
      settings.costs.cpu);
}

}  // namespace

FrameReport::FrameReport(const xir::Graph& graph, const std::vector<SubgraphProfile>& profiles,
                         const FrameSettings& settings)
    : estimate(EstimateFrame(graph, profiles, settings)),
      method(MethodOf(estimate, settings)),
      changes(BestChanges(graph, profiles, settings, estimate)) {
  for (const TimedStep& step : std::exchange(estimate.steps, {})) {
    const xir::Op* owner = OwnerOf(step);
    if (owner != nullptr && step.part == runtime::FramePart::kCpu) cpu_ms[owner->name()] += step.ms;
  }
}

std::string FrameReport::Opening() const {
  std::vector<std::string> parts;
  parts.reserve(kParts.size());
  for (size_t i = 0; i < kParts.size(); ++i)
    parts.push_back(fmt::format("{} {:.2f}", kParts[i].text, estimate.part_ms[i]));
  return fmt::format(
      "Estimated frame: {:.2f} ms, and pipelined {:.1f} frames a second, which the {} limits\n"
      "  {} ms{}\n  {}\n",
      estimate.frame_ms, estimate.fps, LimitOf(estimate), Join(parts, ", "),
      estimate.overlap_ms > 0 ? fmt::format(", less {:.2f} that overlap", estimate.overlap_ms) : "",
      method);
}

std::string FrameReport::Ending() const {
  std::string text = changes.empty() ? "" : "Changes to the model that would gain most:\n";
  for (const Change& change : changes)
    text += fmt::format("  {:8.3f} ms  {}\n", change.gain_ms, Printable(change.change));
  return text;
}

nlohmann::json FrameReport::ToJson() const {
  nlohmann::json frame = {
      {"overlap_ms", estimate.overlap_ms}, {"limit", LimitOf(estimate)}, {"method", method}};
  for (size_t i = 0; i < kParts.size(); ++i) frame[kParts[i].key] = estimate.part_ms[i];
  nlohmann::json listed = nlohmann::json::array();
  for (const Change& change : changes)
    listed.push_back({{"change", ValidUtf8(change.change)}, {"gain_ms", change.gain_ms}});
  return {{"frame_ms", estimate.frame_ms},
          {"fps", estimate.fps},
          {"frame", frame},
          {"changes", listed}};
}

std::array<int, 2> ParseCamera(const std::string& text) {
  const std::vector<std::string_view> sides = Split(text, "xX");
  std::array<int, 2> size = {};
  for (size_t i = 0; i < size.size() && sides.size() == size.size(); ++i)
    size[i] = ParseNumber<int>(sides[i]).value_or(0);
  if (std::ranges::min(size) >= 1 && std::ranges::max(size) <= kMaxCameraSide) return size;
  throw UsageError("camera cannot be '{}'; give a width and a height up to {}, such as 1920x1080",
                   text, kMaxCameraSide);
}

}  // namespace dpuforge::compiler
