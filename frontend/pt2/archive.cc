#include "frontend/pt2/archive.h"

#include <zip.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/file.h"
#include "frontend/float_formats.h"
#include "op_registry/numeric/strides.h"

namespace dpuforge::frontend::pt2 {
namespace {

constexpr int kSchemaMajor = 8;
constexpr int kMaxJsonDepth = 200;
constexpr int64_t kMaxJsonBytes = int64_t{512} << 20;  // An operator takes two to four thousand.
constexpr uint64_t kBestDeflateRatio = 1032;

template <class T>
std::vector<T> StaticInts(const Json& list) {
  std::vector<T> values;
  for (const Json& item : list)
    values.push_back(static_cast<T>(std::clamp<int64_t>(item.at("as_int"), -1, INT32_MAX)));
  return values;
}

}  // namespace

ScalarType ScalarTypeOf(int code) {
  switch (code) {
    case 1:
      return {"uint8", xir::kUint8};
    case 2:
      return {"int8", xir::kInt8};
    case 3:
      return {"int16", xir::kInt16};
    case 4:
      return {"int32", xir::kInt32};
    case 5:
      return {"int64", xir::kInt64};
    case 6:
      return {"float16", xir::kFloat32};
    case 7:
      return {"float32", xir::kFloat32};
    case 8:
      return {"float64", xir::kFloat32};
    case 12:
      return {"bool", xir::kBool};
    case 13:
      return {"bfloat16", xir::kFloat32};
    default:
      throw Error(
          "complex, 8-bit float and wide unsigned tensors are not supported (element type {})",
          code);
  }
}

Archive::Archive(std::string_view bytes)
    : zip_(nullptr, zip_discard), archive_bytes_(bytes.size()) {
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  zip_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
  if (!zip_) zip_source_free(source);
  const char* first = zip_ ? zip_get_name(zip_.get(), 0, ZIP_FL_ENC_RAW) : nullptr;
  if (first == nullptr) throw Error("it is not a .pt2 archive, or it is damaged or cut short");
  folder_ = std::string(first, std::strcspn(first, "/")) + "/";
  if (zip_name_locate(zip_.get(), (folder_ + "data/weights/model_weights_config.json").c_str(),
                      ZIP_FL_ENC_RAW) < 0) {
    throw Error(
        "it holds no exported program; write one with torch.export.save(torch.export.export(model, "
        "inputs), path), "
        "from PyTorch 2.10 or later");
  }
  program_ = ReadJson("models/model.json");
  const int major = program_.at("schema_version").at("major");
  if (major != kSchemaMajor)
    throw Error("it has export schema {}, and this release reads schema {}", major, kSchemaMajor);
  weights_ = ReadJson("data/weights/model_weights_config.json").at("config");
  constants_ = ReadJson("data/constants/model_constants_config.json").at("config");
}

std::string Archive::Read(const std::string& path, int64_t max_bytes) const {
  const std::string name = folder_ + path;
  zip_stat_t status;
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen(zip_.get(), name.c_str(), ZIP_FL_ENC_RAW), zip_fclose);
  if (!file || zip_stat(zip_.get(), name.c_str(), ZIP_FL_ENC_RAW, &status) != 0)
    throw Error("its entry '{}' is missing or damaged", path);
  if (std::cmp_greater(status.size, max_bytes))
    throw Error("its entry '{}' has {} bytes, and the limit is {}", path, status.size, max_bytes);
  if (status.size > archive_bytes_ * (status.comp_method == ZIP_CM_STORE ? 1 : kBestDeflateRatio))
    throw Error("its entry '{}' is damaged: it claims more bytes than the file can hold", path);
  // The checksum is verified by the read that finds the end.
  std::string bytes(status.size, '\0');
  char beyond = 0;
  if (std::cmp_not_equal(zip_fread(file.get(), bytes.data(), bytes.size()), bytes.size()) ||
      zip_fread(file.get(), &beyond, 1) != 0) {
    throw Error("its entry '{}' is damaged: {}", path, zip_file_strerror(file.get()));
  }
  return bytes;
}

Json Archive::ReadJson(const std::string& path) const {
  const std::string text = Read(path, kMaxJsonBytes);
  return WithContext(fmt::format("its entry '{}'", path), [&] { return ParseJson(text); });
}

Json ParseJson(const std::string& text) {
  // Copying a JSON value recurses, so its depth is bounded first.
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) throw Error("it is nested too deeply");
  }
  return Json::parse(text);
}

Array Archive::ReadTensor(const std::string& name) const {
  const bool is_weight = weights_.contains(name);
  const Json& entry = (is_weight ? weights_ : constants_).at(name);
  if (entry.at("use_pickle"))
    throw Error("'{}' is stored as a pickle, which is never loaded; make it a plain tensor", name);
  const Json& meta = entry.at("tensor_meta");
  const ScalarType type = ScalarTypeOf(meta.at("dtype"));
  const auto shape = StaticInts<int32_t>(meta.at("sizes"));
  if (std::ranges::count(shape, 0) > 0) return {shape, type.held_as};
  if (!shape.empty()) xir::CheckShape(shape, type.held_as);

  const std::string path =
      (is_weight ? "data/weights/" : "data/constants/") + entry.at("path_name").get<std::string>();
  const std::string storage = FloatsAsFloat32(Read(path, kMaxFileBytes), type.numpy_name);
  const auto strides = StaticInts<int64_t>(meta.at("strides"));
  const int64_t offset = meta.at("storage_offset").at("as_int");
  bool inside = strides.size() == shape.size() && offset >= 0 && offset <= INT32_MAX;
  int64_t last = offset;
  for (size_t i = 0; inside && i < shape.size(); ++i) {
    inside = strides[i] >= 0 && last <= INT32_MAX;
    last += (shape[i] - 1) * strides[i];
  }
  if (!inside || last >= std::ssize(storage) / type.held_as.bytes())
    throw Error("'{}' lies outside its stored data", name);
  Array array(shape, type.held_as);
  StridedCopy(shape, strides, offset, array.type)(storage.data(), array.data.data());
  return array;
}

}  // namespace dpuforge::frontend::pt2
