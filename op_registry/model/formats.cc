#include "op_registry/model/formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "base/file.h"
#include "base/text.h"

namespace dpuforge {
namespace {

namespace fs = std::filesystem;
using Text = std::string_view;

// A zip archive lists its members at its end.
constexpr int64_t kEndBytes = int64_t{64} << 10;

bool Has(Text bytes, Text part) { return bytes.find(part) != Text::npos; }
bool IsZipWith(Text head, Text tail, Text member) {
  return head.starts_with("PK\3\4") && Has(tail, member);
}

constexpr Text kDeploy = "deploy it first, with `dpuforge deploy`";

// Of two that have a file's marks, the earlier one counts.
constexpr auto kFormats = std::to_array<FormatInfo>({
    {Format::kPt2, "a program from torch.export", ".pt2", kDeploy,
     [](Text head, Text tail) { return IsZipWith(head, tail, "/archive_format"); }},
    {Format::kOnnx, "an ONNX model", ".onnx", kDeploy},
    {Format::kTflite, "a TFLite model", ".tflite .lite", kDeploy,
     [](Text head, Text) { return head.size() >= 8 && head.substr(4, 4) == "TFL3"; }},
    {Format::kKeras, "a Keras model", ".keras", kDeploy,
     [](Text head, Text tail) { return IsZipWith(head, tail, "model.weights.h5"); }},
    {Format::kKeras, "a Keras model", ".h5 .hdf5", kDeploy,
     [](Text head, Text) { return head.starts_with("\x89HDF\r\n"); }},
    {Format::kSavedModel, "a SavedModel", "", kDeploy},
    {Format::kXmodel, "an xmodel", ".xmodel", ""},
    {Format::kUltralytics, "a PyTorch checkpoint", ".pt",
     "give one from Ultralytics to `dpuforge deploy`, and save any other model with "
     "torch.export.save, as a .pt2 file"},
    {Format::kOther, "a TorchScript file", ".torchscript .jit .ptl",
     "save the module that it was traced from with torch.export.save, or else, in the PyTorch that "
     "wrote it, call "
     "torch.onnx.export(torch.jit.load(FILE), INPUTS, 'net.onnx', dynamo=False)",
     [](Text head, Text tail) { return IsZipWith(head, tail, "/constants.pkl"); }},
    {Format::kOther, "a file of weights without a network", ".pth .ckpt .safetensors .pkl",
     "load them into their model, and save that with torch.export.save, as a .pt2 file"},
    {Format::kOther, "a Caffe model", ".caffemodel .prototxt",
     "convert it to ONNX with caffe2onnx. An xmodel that AMD's tools made of it can be compiled "
     "again as it is"},
    {Format::kOther, "a Darknet model", ".weights .cfg",
     "load it in a PyTorch port such as pytorch-YOLOv4, and export that to ONNX. An xmodel that "
     "AMD's tools made of it can be compiled again as it is"},
    {Format::kOther, "a frozen TensorFlow graph", ".pb .pbtxt",
     "convert it with `python -m tf2onnx.convert --graphdef FILE --inputs IN:0 --outputs OUT:0 "
     "--output net.onnx`"},
    {Format::kOther, "a model in ONNX Runtime's own format", ".ort",
     "give the .onnx file that it was made from",
     [](Text head, Text) { return head.size() >= 8 && head.substr(4, 4) == "ORTM"; }},
    {Format::kOther, "a DPU kernel from DNNDK or Vitis AI 1.2, which has no graph", ".elf",
     "deploy the float model that it was made from"},
    {Format::kOther, "a PaddlePaddle model", ".pdmodel .pdiparams", "convert it with paddle2onnx"},
    {Format::kOther, "a model that is converted for another runtime",
     ".engine .trt .plan .mlmodel .param .rknn .hef .blob .xml .pte",
     "give the ONNX or PyTorch model that it was made from"},
    {Format::kOther, "a Git LFS pointer, not the model itself", "", "run `git lfs pull`",
     [](Text head, Text) { return head.starts_with("version https://git-lfs"); }},
});

std::string BytesAt(std::ifstream& file, int64_t offset, int64_t count) {
  std::string bytes(count, '\0');
  return file.seekg(offset).read(bytes.data(), count) ? bytes : "";
}

}  // namespace

std::string FormatInfo::Refusal(const std::string& path) const {
  return fmt::format("'{}' is {}; {}", path, name, way_in);
}

const FormatInfo* FindFormat(const std::string& path) {
  std::error_code failure;
  if (fs::exists(fs::path(path) / "saved_model.pb", failure) ||
      (fs::path(path).filename() == "saved_model.pb" && fs::exists(path, failure)))
    return std::ranges::find(kFormats, Format::kSavedModel, &FormatInfo::format);
  const auto size = static_cast<int64_t>(fs::file_size(path, failure));
  if (failure) return nullptr;
  std::ifstream file(path, std::ios::binary);
  const int64_t count = std::min(size, kEndBytes);
  const std::string head = BytesAt(file, 0, count);
  const std::string tail = BytesAt(file, size - count, count);
  for (const FormatInfo& info : kFormats) {
    if (info.is_marked != nullptr && info.is_marked(head, tail)) return &info;
  }
  for (const FormatInfo& info : kFormats) {
    if (std::ranges::count(Split(info.extensions, " "), Extension(path)) > 0) return &info;
  }
  return nullptr;
}

bool IsCheckpoint(const std::string& path) {
  const FormatInfo* info = FindFormat(path);
  return info != nullptr && info->format == Format::kUltralytics;
}

std::string ImportedExtensions() {
  std::vector<std::string> extensions;
  for (const FormatInfo& info : kFormats) {
    if (info.format != Format::kOther && !info.extensions.empty())
      extensions.emplace_back(Split(info.extensions, " ")[0]);
  }
  return Join(extensions, ", ");
}

}  // namespace dpuforge
