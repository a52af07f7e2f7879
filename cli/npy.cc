#include "cli/npy.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/file.h"
#include "base/math.h"
#include "base/text.h"
#include "op_registry/strides.h"

namespace dpuforge::cli {
namespace {

using Kind = xir::DataType::Kind;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr xir::DataType kFloat64 = {Kind::kFloat, 64};

std::string Descriptor(xir::DataType type) {
  if (type == xir::kBool) return "|b1";
  const char letter = type.kind == Kind::kFloat ? 'f' : (type.kind == Kind::kUnsigned ? 'u' : 'i');
  return fmt::format("{}{}{}", type.bytes() == 1 ? '|' : '<', letter, type.bytes());
}

// The text between `open` and `close`, after the key of the header's dictionary.
std::string_view Entry(std::string_view header, std::string_view key, char open, char close) {
  const size_t at = header.find(key);
  const size_t begin = at == std::string_view::npos ? at : header.find(open, at + key.size());
  if (begin == std::string_view::npos) throw Error("its header is damaged");
  return header.substr(begin + 1, header.find(close, begin + 1) - begin - 1);
}

}  // namespace

NpyFile::NpyFile(std::string path) : path_(std::move(path)) {
  WithContext(path_, [&] { ReadHeader(); });
}

void NpyFile::ReadHeader() {
  std::string start(4096, '\0');
  std::ifstream(path_, std::ios::binary).read(start.data(), std::ssize(start));
  if (!start.starts_with(kMagic)) throw Error("it is not a readable .npy file");
  const int prefix = start[kMagic.size()] == 1 ? 10 : 12;
  const int length = static_cast<uint8_t>(start[8]) + 256 * static_cast<uint8_t>(start[9]);
  const std::string_view header = std::string_view(start).substr(prefix, length);
  data_offset_ = prefix + length;
  fortran_order_ = Trim(Entry(header, "'fortran_order'", ':', ',')) == "True";

  const std::string_view descriptor = Entry(header, "'descr'", '\'', '\'');
  const std::array types = {xir::kFloat32, kFloat64,   xir::kInt64, xir::kInt32,
                            xir::kInt16,   xir::kInt8, xir::kUint8, xir::kBool};
  const auto* const type = std::ranges::find(types, descriptor, Descriptor);
  if (type == types.end())
    throw Error("its elements are '{}'; save it with astype('float32') or an integer type",
                descriptor);
  type_ = *type;

  double bytes = type_.bytes();
  for (const std::string_view extent : Split(Entry(header, "'shape'", '(', ')'), ", ")) {
    bytes *= shape_.emplace_back(ParseNumber<int32_t>(extent).value_or(0));
    if (shape_.back() < 1) throw Error("it is empty, or its header is damaged");
  }
  std::error_code ignored;
  if (static_cast<double>(std::filesystem::file_size(path_, ignored)) <
      bytes + static_cast<double>(data_offset_))
    throw Error("it is cut short");
}

Array NpyFile::Read(int64_t index, const xir::Shape& piece_shape) const {
  if (fortran_order_) WithContext(path_, [&] { xir::CheckShape(shape_, type_); });
  Array stored(fortran_order_ ? shape_ : piece_shape, type_);
  std::ifstream file(path_, std::ios::binary);
  file.seekg(data_offset_ + (fortran_order_ ? 0 : index * std::ssize(stored.data)));
  if (!file.read(stored.data.data(), std::ssize(stored.data)))
    throw Error("cannot read '{}'", path_);
  if (type_ == kFloat64) {
    Array floats(stored.shape, xir::kFloat32);
    std::ranges::copy(stored.values<double>(), floats.values<float>().begin());
    stored = std::move(floats);
  }
  if (!fortran_order_) return stored;
  xir::Ints backwards = IdentityOrder(static_cast<int>(shape_.size()));
  std::ranges::reverse(backwards);
  Array ordered(shape_, stored.type);
  StridedCopy::Transpose(Permuted(shape_, backwards), backwards, stored.type)(stored.data.data(),
                                                                              ordered.data.data());
  Array piece(piece_shape, stored.type);
  piece.data = ordered.data.substr(index * piece.data.size(), piece.data.size());
  return piece;
}

void WriteNpy(const std::string& path, const Array& array) {
  std::string extents;
  for (const int extent : array.shape) extents += fmt::format("{},", extent);
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}",
                                   Descriptor(array.type), extents);
  header.resize(RoundUp(std::ssize(header) + 11, 64) - 11, ' ');
  header += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() % 256),
                                          static_cast<char>(header.size() / 256)};
  WriteFileAtomically(path, std::string(kMagic) + version_and_length + header + array.data);
}

}  // namespace dpuforge::cli
