// How close a quantized model's outputs are to the float ones, and whether it may be written.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace dpuforge::quantizer {

// Below this, an output is mostly noise. EfficientNet-B0 and YOLOX-nano have 4 dB or more where
// they keep their accuracy, and less than -1 dB where they have lost it.
inline constexpr double kNoiseDb = 2;

struct OutputCheck {
  std::string name;
  double snr_db = 0;  // Of its worst part; of the output itself if it comes of a choice.
  std::optional<double> agreement = std::nullopt;  // Of integers: the share that equals float's.
  bool is_noise = false;
  bool operator==(const OutputCheck&) const = default;
};

struct Check {
  int64_t samples = 0;  // That it was measured on.
  std::vector<OutputCheck> outputs = {};
  std::vector<std::string> repairs = {};  // What was mended, and why.
  std::string tuning = {};                // What came of fine-tuning, if that was asked for.
  std::string cause = {};  // If an output is noise: the first bad tensor, and the remedy.

  // Throws nlohmann's exceptions if the text is damaged.
  [[nodiscard]] static Check FromJson(const std::string& text);
  [[nodiscard]] std::string ToJson() const;
  [[nodiscard]] std::string ToText() const;
  // What is wrong, if an output is mostly noise. The caller adds how to write the model anyway.
  [[nodiscard]] std::optional<std::string> Fault() const;
  bool operator==(const Check&) const = default;
};

}  // namespace dpuforge::quantizer
