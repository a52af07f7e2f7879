// Ultralytics' .pt files. One is a pickle, so Python loads it, in a process of its own.
#pragma once

#include <filesystem>
#include <string>

#include "xir/tensor.h"

namespace dpuforge::cli {

[[nodiscard]] bool IsCheckpoint(const std::string& path);

// The model as an ONNX file, which lasts as long as this does.
class ExportedCheckpoint {
 public:
  // Without an `input_shape`, the model keeps the size that it was trained with.
  ExportedCheckpoint(const std::string& path, const xir::Shape& input_shape);
  ExportedCheckpoint(const ExportedCheckpoint&) = delete;
  ExportedCheckpoint& operator=(const ExportedCheckpoint&) = delete;
  ~ExportedCheckpoint();

  [[nodiscard]] const std::string& onnx_path() const { return onnx_path_; }
  // What it was trained on, if that is on this machine.
  [[nodiscard]] const std::string& data() const { return data_; }

 private:
  void Export(const std::string& path, const xir::Shape& input_shape);

  std::filesystem::path folder_;
  std::string onnx_path_;
  std::string data_;
};

}  // namespace dpuforge::cli
