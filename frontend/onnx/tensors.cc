#include "frontend/onnx/tensors.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "frontend/float_formats.h"
#include "frontend/onnx/node.h"

namespace dpuforge::frontend::onnx {
namespace {

namespace fs = std::filesystem;

// A download cache links the model and its data into another folder, which then counts too.
fs::path ExternalPath(const std::string& location, const std::string& model_path) {
  std::error_code failure;
  const fs::path folder = fs::absolute(model_path, failure).parent_path();
  // Twice, since the first leaves a link unresolved that comes after "absent/..".
  const fs::path path =
      fs::weakly_canonical(fs::weakly_canonical(folder / location, failure), failure);
  for (const fs::path& allowed : {fs::weakly_canonical(folder, failure),
                                  fs::weakly_canonical(model_path, failure).parent_path()}) {
    if (std::ranges::mismatch(allowed, path).in1 != allowed.end() || allowed.empty()) continue;
    if (fs::is_regular_file(path, failure)) return path;
    throw Error("its data file '{}' is missing; keep it beside the model", location);
  }
  throw Error("its data file '{}' lies outside the model's folder, and is not read", location);
}

std::string ReadExternal(const ::onnx::TensorProto& tensor, int64_t bytes,
                         const std::string& model_path) {
  xir::Map<std::string> entries;
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  if (entries["location"].find('\0') != std::string::npos)
    throw Error("the name of its data file is damaged");
  const fs::path path = ExternalPath(entries["location"], model_path);
  const int64_t offset =
      entries.contains("offset") ? ParseNumber<int64_t>(entries["offset"]).value_or(-1) : 0;
  std::error_code failure;
  const bool inside =
      offset >= 0 && offset <= static_cast<int64_t>(fs::file_size(path, failure)) - bytes;
  std::string data(inside ? bytes : 0, '\0');
  if (!inside || !std::ifstream(path, std::ios::binary).seekg(offset).read(data.data(), bytes))
    throw Error("its data file '{}' is cut short or unreadable", entries["location"]);
  return data;
}

// Narrow types are stored one to an int32, and these are its low bytes.
template <class Field>
std::string FieldBytes(const Field& field, int element_bytes) {
  std::string bytes;
  for (const auto& value : field)
    bytes.append(reinterpret_cast<const char*>(&value),
                 std::min<size_t>(element_bytes, sizeof(value)));
  return bytes;
}

}  // namespace

Array ReadTensor(const ::onnx::TensorProto& tensor, const std::string& model_path) {
  const ElementType type = ElementTypeOf(tensor.data_type());
  Array array;
  array.type = type.held_as;
  for (const int64_t extent : tensor.dims()) array.shape.push_back(CheckedCount(extent));
  const int64_t count = xir::ElementCount(array.shape);
  if (count > 0 && !array.shape.empty()) xir::CheckShape(array.shape, array.type);
  const int size = type.numpy_name == "float64"           ? 8
                   : type.numpy_name.ends_with("float16") ? 2
                                                          : array.type.bytes();
  std::string bytes = tensor.data_location() == ::onnx::TensorProto::EXTERNAL
                          ? ReadExternal(tensor, count * size, model_path)
                          : tensor.raw_data();
  bytes += FieldBytes(tensor.float_data(), size) + FieldBytes(tensor.int32_data(), size) +
           FieldBytes(tensor.int64_data(), size) + FieldBytes(tensor.double_data(), size);
  if (std::ssize(bytes) != count * size)
    throw Error("it holds {} bytes, but shape {} needs {}", bytes.size(), ListText(array.shape),
                count * size);
  array.data = FloatsAsFloat32(std::move(bytes), type.numpy_name);
  return array;
}

}  // namespace dpuforge::frontend::onnx
