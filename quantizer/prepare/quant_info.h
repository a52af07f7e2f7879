// The result of calibration, and its file: quant_info.json.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "op_registry/numeric/ramps.h"
#include "quantizer/prepare/check.h"
#include "quantizer/prepare/copies.h"
#include "quantizer/prepare/gates.h"
#include "quantizer/prepare/head_scales.h"
#include "quantizer/prepare/prepare.h"
#include "quantizer/prepare/saturations.h"
#include "quantizer/prepare/streams.h"
#include "quantizer/prepare/token_gains.h"

namespace dpuforge::quantizer {

using Positions = std::map<std::string, int>;

// Of the input of a layer with weights.
struct InputStatistics {
  std::vector<float> means;  // One for each channel.
  float variance = 0;        // About those means.
  // Between neighbours along height, width and channels.
  std::array<float, 3> correlations = {};

  bool operator==(const InputStatistics&) const = default;
};

// The layers that calibration keeps in float, each with the reason.
using FloatSteps = std::map<std::string, std::string>;

// What calibration has decided about the graph itself.
struct Structure {
  FloatSteps float_steps = {};
  GateRanges gate_ranges = {};
  Copies copies = {};
  Rules rules = Rules::kPresent;
  HeadScales head_scales = {};
  StreamCuts stream_cuts = {};
  TokenGains token_gains = {};
  Saturations saturations = {};

  bool operator==(const Structure&) const = default;
};

// By layer: its constants' sum under a fixed pattern of factors, and their root sum of squares.
using WeightSums = std::map<std::string, std::array<double, 2>>;

struct QuantInfo {
  Positions parameters = {};
  Positions activations = {};
  std::map<std::string, InputStatistics> statistics =
      {};  // By layer. Weights that have none are rounded to the nearest.

  // By point: what each channel is multiplied by, where that is not 1 throughout.
  std::map<std::string, std::vector<float>> gains = {};
  // By layer, for the curves. The slopes are for values that have their gains.
  std::map<std::string, Ramps> ramps = {};
  // By parameter: its values after fine-tuning or training, gains included.
  std::map<std::string, std::vector<float>> tuned = {};
  // By point, in place of all the above, for another target than the DPU.
  std::map<std::string, std::array<float, 2>> ranges = {};

  uint64_t model_digest = 0;
  WeightSums weight_sums = {};
  Structure structure = {};
  bool finetuned = false;  // It was asked for. That says nothing of `tuned`.
  Check check = {};        // Without figures if the positions have changed since.
  int64_t samples = 0;
  std::string preprocessing = {};  // JSON, if the data were pictures.
  std::string config = "{}";
  std::vector<std::string> notes = {};  // For the user: where the function has changed.

  bool operator==(const QuantInfo&) const = default;
};

// "<folder>/quant_info.json".
[[nodiscard]] std::string QuantInfoPath(const std::string& folder);

// Tuned parameters go to tuned_parameters.xmodel, beside it.
void SaveQuantInfo(const QuantInfo& info, const std::string& path);

// Throws Error, with the way out, if the file is missing, damaged or another tool's.
[[nodiscard]] QuantInfo LoadQuantInfo(const std::string& path);

}  // namespace dpuforge::quantizer
