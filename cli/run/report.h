// Prints and writes the runner's results as they come, and keeps none.
#pragma once

#include <deque>

#include "cli/run/common.h"
#include "cli/run/drawings.h"
#include "data/npy_writer.h"

DECLARE_string(output_dir);
DECLARE_string(dump_dir);
DECLARE_string(draw);

namespace dpuforge::cli {

struct Outcome {
  Feed::Origin origin;
  std::string failure;  // Why the rest is missing.
  Json description = {};
  std::vector<Array> outputs = {};
  DpuTensors tensors = {};
  std::optional<Drawing> drawing = {};
  bool device_failed = false;
};

class Report {
 public:
  // A stream gives a line of JSON for each frame, in place of one object for all samples.
  Report(const Session& session, std::span<const std::string> inputs, const Feed& feed);

  // In the order of the samples. Throws Error if something cannot be written.
  void Add(const Outcome& outcome);

  // Throws Error if a sample has failed, once the others are safe.
  void Finish(const std::optional<std::string>& trace);
  // After a fault that ends the run. What has been printed and drawn is left whole.
  void BreakOff(const std::string& cause);

 private:
  // `slot` counts a sample's tensors.
  data::NpyWriter& Writer(size_t slot, const char* flag, const std::string& name);
  void WriteTensors(const Outcome& outcome);
  void Print(const Outcome& outcome) const;
  void CloseJson(Json rest) const;

  const Session& session_;
  bool stream_;
  InputFiles inputs_;
  std::deque<data::NpyWriter> writers_;
  std::optional<Drawings> drawings_;
  Json failed_ = Json::array();
  size_t failures_ = 0;
  size_t done_ = 0;
  int64_t dropped_ = 0;
};

}  // namespace dpuforge::cli
