// How pictures are prepared for a model, which is recorded when it is calibrated.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "xir/graph.h"

namespace dpuforge::vision {

// Each value is (pixel / divisor - mean) / std, with one mean and std for all channels or for each.
struct Preprocessing {
  static constexpr double kUsualCrop = 0.875;

  std::vector<double> mean = {0};
  std::vector<double> std = {1};
  double divisor = 255;
  bool bgr = false;
  std::string fit = "stretch";  // Or "crop", or "letterbox" or "corner", which pad.
  // The share of the shorter side that the fit "crop" keeps. A stored model that has none keeps the
  // usual share, and all of a picture that has the input's size.
  std::optional<double> crop = std::nullopt;
  // Of each value in the pictures that `divisor` is meant for: 8, 16, or 32 for floats. With 0, it
  // is any depth that the divisor suits.
  int bits = 0;

  // Throws Error if the text is damaged.
  [[nodiscard]] static Preprocessing FromJson(const std::string& text);
  // What the model records, if anything. A quantized input of bytes counts as a record: it takes a
  // picture's own values, less 128 if it is signed.
  [[nodiscard]] static std::optional<Preprocessing> Of(const xir::Graph& graph);
  // What a user's settings are laid over. `rescaled` is whether they have a mean, std or divisor,
  // which then do not mix with those of such an input.
  [[nodiscard]] static Preprocessing BaseFor(const xir::Graph& graph, bool rescaled);
  [[nodiscard]] static Preprocessing BaseFor(const xir::Graph& graph, const std::string& json);
  // Changed by a user's JSON object with any of the members as keys. Throws Error for another key,
  // or for a value that makes no sense.
  [[nodiscard]] Preprocessing With(const std::string& json) const;
  [[nodiscard]] std::string ToJson() const;

  // Sets what the user gave. A share alone means "crop", and "crop" alone the usual share.
  void ChooseFit(const std::optional<std::string>& given_fit, std::optional<double> given_crop);
  [[nodiscard]] bool pads() const { return fit == "letterbox" || fit == "corner"; }
  [[nodiscard]] bool TakesDepth(int picture_bits) const;
  // Throws UsageError for a value that makes no sense. `prefix` goes before a setting's name.
  void Check(std::string_view prefix = "--") const;
  bool operator==(const Preprocessing&) const = default;
};

}  // namespace dpuforge::vision
