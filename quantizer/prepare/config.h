// What the user asks of the quantizer: Vitis AI's JSON configuration, with a few keys of ours.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "xir/graph.h"

namespace dpuforge::quantizer {

// On a layer: the indices of the `layer_quantize_config` entries that pick it.
inline constexpr std::string_view kOverridesAttr = "config_entries";

enum class Kind : uint8_t { kInput, kWeights, kBias, kActivation };

// How one tensor is rounded. The names and values are those of the file.
struct Scheme {
  std::string datatype = "int";  // "float32" is not rounded.
  int bit_width = 8;
  std::string method = "diffs";
  std::string round_mode = "std_round";
  std::string scale_type = "poweroftwo";
  std::string calib_statistic_method = "modal";
  bool symmetry = true;
  bool is_signed = true;
  bool per_channel = false;
  bool narrow_range = false;
  double percentage = 99.99;

  [[nodiscard]] std::pair<double, double> levels() const;
  [[nodiscard]] bool combines_extremes() const {
    return calib_statistic_method == "mean" || calib_statistic_method == "median";
  }
  // Whether the quantizer may choose the range as it sees fit.
  [[nodiscard]] bool is_automatic() const {
    return method == "diffs" && calib_statistic_method == "modal";
  }
};

class Config {
 public:
  // Throws Error, with the key and the nearest valid one, for anything unknown or out of range, and
  // for a scheme that the DPU lacks if that is the target.
  explicit Config(const std::string& json = "{}");
  [[nodiscard]] static Config Load(const std::string& path);

  // The keys of `json` replace ours, but lists are joined.
  [[nodiscard]] Config With(const std::string& json) const;
  [[nodiscard]] std::string ToJson() const;

  [[nodiscard]] bool for_dpu() const;
  [[nodiscard]] bool Flag(const std::string& key) const;

  // Marks the ops that are kept in float or have overrides.
  void MarkLayers(xir::Graph& graph) const;

  // The ops that make up the layer have been through `MarkLayers`.
  [[nodiscard]] Scheme SchemeOf(Kind kind, std::initializer_list<const xir::Op*> layer) const;

 private:
  struct Document;
  std::shared_ptr<const Document> document_;
};

}  // namespace dpuforge::quantizer
