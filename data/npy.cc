#include "data/npy.h"

#include <zip.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <limits>
#include <memory>
#include <utility>

#include "base/file.h"
#include "base/text.h"

namespace dpuforge::data {
namespace {

using Kind = xir::DataType::Kind;

constexpr int64_t kMaxHeaderBytes = 4096;
constexpr int64_t kSkipBytes = 1 << 20;

std::shared_ptr<zip_t> OpenArchive(const std::string& path) {
  zip_t* archive = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (archive == nullptr) throw Error("it is not a readable .npz file, or it is cut short");
  return {archive, zip_discard};
}

std::string Inflate(zip_file_t* file, int64_t size) {
  std::string bytes(size, '\0');
  const int64_t count = zip_fread(file, bytes.data(), size);
  if (count < 0) throw Error("it is damaged ({})", zip_file_strerror(file));
  bytes.resize(count);
  return bytes;
}

// The text between `open` and `close`, after the key of the header's dictionary.
std::string_view Entry(std::string_view header, std::string_view key, char open, char close) {
  const size_t at = header.find(key);
  const size_t begin = at == std::string_view::npos ? at : header.find(open, at + key.size());
  if (begin == std::string_view::npos) throw Error("its header is damaged");
  return header.substr(begin + 1, header.find(close, begin + 1) - begin - 1);
}

xir::DataType TypeOf(std::string_view descriptor) {
  const std::string_view code = descriptor.substr(descriptor.empty() ? 0 : 1);
  if (std::ranges::count(Split("b1 f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8", " "), code) == 0 ||
      std::ranges::count(std::string_view("<>|="), descriptor[0]) == 0) {
    throw Error("its elements are '{}'; save it with astype('float32') or an integer type",
                descriptor);
  }
  if (code == "b1") return xir::kBool;
  const Kind integer = code[0] == 'u' ? xir::kUint8.kind : xir::kInt8.kind;
  return {code[0] == 'f' ? Kind::kFloat : integer, 8 * (code[1] - '0')};
}

template <class T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

double HalfValue(uint16_t half) {
  const int exponent = (half >> 10) & 31;
  const int fraction = half & 1023;
  double size = std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return half >> 15 != 0 ? -size : size;
}

double NumberAt(const char* bytes, xir::DataType type) {
  if (type.kind == Kind::kFloat) {
    if (type.bytes() == 2) return HalfValue(Load<uint16_t>(bytes));
    return type.bytes() == 4 ? Load<float>(bytes) : Load<double>(bytes);
  }
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, type.bytes());
  if (type.kind != xir::kInt8.kind) return static_cast<double>(bits);
  const int unused = 64 - 8 * type.bytes();
  return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

template <class T>
void Convert(const std::string& bytes, xir::DataType from, Array& array) {
  constexpr double kExact = 0x1p53;
  const double low = std::max<double>(std::numeric_limits<T>::lowest(), -kExact);
  const double high = array.type == xir::kBool
                          ? 1
                          : std::min(static_cast<double>(std::numeric_limits<T>::max()), kExact);
  for (const char* next = bytes.data(); T& element : array.values<T>()) {
    const double value = NumberAt(std::exchange(next, next + from.bytes()), from);
    if (std::is_integral_v<T> && (value < low || value > high || value != std::floor(value)))
      throw Error("it holds {}, which does not fit {}", value, NumpyName(array.type));
    element = static_cast<T>(value);
  }
}

std::string InRowMajorOrder(const std::string& stored, const xir::Shape& shape, int64_t width) {
  std::string ordered(stored.size(), '\0');
  for (int64_t i = 0; i * width < std::ssize(stored); ++i) {
    int64_t to = 0;
    for (int64_t rest = i; const int extent : shape)
      to = to * extent + std::exchange(rest, rest / extent) % extent;
    std::memcpy(&ordered[to * width], &stored[i * width], width);
  }
  return ordered;
}

}  // namespace

bool IsArrayName(const std::string& path) {
  return Extension(path) == ".npy" || Extension(path) == ".npz";
}

std::vector<std::string> ArraysIn(const std::string& path) {
  if (Extension(path) != ".npz") return {""};
  const std::shared_ptr<zip_t> archive = WithContext(path, [&] { return OpenArchive(path); });
  std::vector<std::string> names;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* entry = zip_get_name(archive.get(), i, 0);
    if (const std::string_view name = entry != nullptr ? entry : ""; name.ends_with(".npy"))
      names.emplace_back(name.substr(0, name.size() - 4));
  }
  if (names.empty()) throw Error("'{}' holds no arrays", path);
  return names;
}

NpyFile::NpyFile(std::string path, std::string array_name)
    : path_(std::move(path)), array_name_(std::move(array_name)) {
  WithContext(path_, [&] { ReadHeader(); });
}

NpyFile::Reader NpyFile::Open() const {
  if (Extension(path_) != ".npz") {
    return [file = std::make_shared<std::ifstream>(path_, std::ios::binary)](int64_t offset,
                                                                             int64_t size) {
      std::string bytes(size, '\0');
      bytes.resize(file->seekg(offset).read(bytes.data(), size).gcount());
      return bytes;
    };
  }
  const std::shared_ptr<zip_t> archive = OpenArchive(path_);
  zip_file_t* member = zip_fopen(archive.get(), (array_name_ + ".npy").c_str(), 0);
  if (member == nullptr) throw Error("it is damaged ({})", zip_strerror(archive.get()));
  const std::shared_ptr<zip_file_t> file(member, [archive](zip_file_t* open) { zip_fclose(open); });
  return [file, at = int64_t{0}](int64_t offset, int64_t size) mutable {
    while (at < offset) {
      const int64_t skipped = std::ssize(Inflate(file.get(), std::min(offset - at, kSkipBytes)));
      if (skipped == 0) return std::string();
      at += skipped;
    }
    at += size;
    return Inflate(file.get(), size);
  };
}

void NpyFile::ReadHeader() {
  std::string start = Open()(0, kMaxHeaderBytes);
  if (!start.starts_with(kNpyMagic)) throw Error("it is not a readable .npy file");
  start.resize(kMaxHeaderBytes);
  const int prefix = start[kNpyMagic.size()] == 1 ? 10 : 12;
  const int length = Load<uint16_t>(&start[8]);
  const std::string_view header = std::string_view(start).substr(prefix, length);
  data_offset_ = prefix + length;
  fortran_order_ = Trim(Entry(header, "'fortran_order'", ':', ',')) == "True";
  const std::string_view descriptor = Entry(header, "'descr'", '\'', '\'');
  type_ = TypeOf(descriptor);
  big_endian_ = descriptor[0] == '>';

  double bytes = type_.bytes();
  for (const std::string_view extent : Split(Entry(header, "'shape'", '(', ')'), ", L")) {
    bytes *= shape_.emplace_back(ParseNumber<int32_t>(extent).value_or(0));
    if (shape_.back() < 1) throw Error("it is empty, or its header is damaged");
  }
  data_bytes_ = static_cast<int64_t>(std::min(bytes, 0x1p60));
  const Reader reader = Open();
  if (reader(data_offset_ + data_bytes_ - 1, 1).empty()) throw Error("it is cut short");
  reader(data_offset_ + data_bytes_, 1);  // At an archive's end, its checksum is compared.
}

std::string NpyFile::ReadBytes(int64_t offset, int64_t size) const {
  const std::scoped_lock lock(mutex_);
  const auto read = [&](int64_t from, int64_t count) {
    if (!reader_ || from < read_up_to_) reader_ = Open();
    read_up_to_ = from + count;
    std::string bytes = reader_(data_offset_ + from, count);
    if (read_up_to_ == data_bytes_) reader_ = nullptr;
    if (std::ssize(bytes) != count) throw Error("it is cut short");
    return bytes;
  };
  if (!fortran_order_) return read(offset, size);
  if (data_bytes_ > kMaxFileBytes)
    throw Error("it is too large for Fortran's order; save np.ascontiguousarray of it");
  if (reordered_.empty()) reordered_ = InRowMajorOrder(read(0, data_bytes_), shape_, type_.bytes());
  std::string piece = reordered_.substr(offset, size);
  if (offset + size == data_bytes_) std::string().swap(reordered_);
  return piece;
}

Array NpyFile::Read(int64_t index, const xir::Shape& piece_shape, xir::DataType type) const {
  return WithContext(path_, [&] {
    Array array(piece_shape, type);
    const int64_t width = type_.bytes();
    std::string bytes = ReadBytes(index * array.elements() * width, array.elements() * width);
    for (auto next = bytes.begin(); big_endian_ && next != bytes.end(); next += width)
      std::reverse(next, next + width);
    if (type == type_) {
      array.data = std::move(bytes);
    } else {
      DispatchType(type, [&]<class T>(T) { Convert<T>(bytes, type_, array); });
    }
    return array;
  });
}

}  // namespace dpuforge::data
