#include "data/npy_writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/math.h"
#include "data/npy.h"
#include "runtime/boundary.h"

namespace dpuforge::data {
namespace {

namespace fs = std::filesystem;

std::string Descriptor(xir::DataType type) {
  using Kind = xir::DataType::Kind;
  if (type == xir::kBool) return "|b1";
  const char letter = type.kind == Kind::kFloat ? 'f' : (type.kind == Kind::kUnsigned ? 'u' : 'i');
  return fmt::format("{}{}{}", type.bytes() == 1 ? '|' : '<', letter, type.bytes());
}

// It is as long as that of the `longest` shape.
std::string Header(xir::DataType type, const xir::Shape& shape, const xir::Shape& longest) {
  const auto dictionary = [&](const xir::Shape& sizes) {
    std::string extents;
    for (const int extent : sizes) extents += fmt::format("{},", extent);
    return fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}",
                       Descriptor(type), extents);
  };
  std::string text = dictionary(shape);
  text.resize(RoundUp(std::ssize(dictionary(longest)) + 11, 64) - 11, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() % 256),
                                          static_cast<char>(text.size() / 256)};
  return std::string(kNpyMagic) + version_and_length + text;
}

}  // namespace

NpyWriter::NpyWriter(std::string path) : path_(std::move(path)) {
  std::error_code failure;
  // Through a link, the file that it points to is replaced and the link stays.
  destination_ = fs::weakly_canonical(fs::absolute(path_, failure), failure);
  if (!failure) fs::create_directories(destination_.parent_path(), failure);
  if (failure) throw Error("cannot write '{}': {}", path_, failure.message());
  const fs::file_status existing = fs::status(destination_, failure);
  if (fs::exists(existing) && !fs::is_regular_file(existing))
    throw Error("cannot write '{}': it is a folder or a device; name another folder", path_);
  draft_ = destination_.string() + ".partial";
  descriptor_ = ::open(draft_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (descriptor_ < 0) Fail();
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(descriptor_);
    throw Error("cannot write '{}': another run is writing it; name another folder", path_);
  }
  if (fs::exists(existing)) fs::permissions(draft_, existing.permissions(), failure);
}

NpyWriter::~NpyWriter() {
  if (samples_ == 0 || discarded_) ::unlink(draft_.c_str());
  ::close(descriptor_);
}

void NpyWriter::Fail() const {
  const std::string cause = std::generic_category().message(errno);
  if (samples_ == 0) throw Error("cannot write '{}': {}", path_, cause);
  throw Error("cannot write '{}': {}; '{}' has the first {} samples", path_, cause, draft_,
              samples_);
}

void NpyWriter::WriteAt(int64_t offset, std::string_view bytes) const {
  for (int64_t done = 0; done < std::ssize(bytes);) {
    const ssize_t count = ::pwrite(descriptor_, &bytes[done], bytes.size() - done, offset + done);
    if (count < 0 && errno != EINTR) Fail();
    if (count > 0) done += count;
  }
}

void NpyWriter::Append(const Array& sample) {
  Write(sample, runtime::BatchShape(sample.shape, samples_ + 1),
        runtime::BatchShape(sample.shape, INT32_MAX));
}

void NpyWriter::AppendRows(const Array& rows) {
  xir::Shape whole = rows.shape;
  xir::Shape longest = rows.shape;
  if (rows.shape[0] > INT32_MAX - rows_)
    throw Error("cannot write '{}': it has too many rows", path_);
  whole[0] = rows_ += rows.shape[0];
  longest[0] = INT32_MAX;
  Write(rows, whole, longest);
}

void NpyWriter::Write(const Array& sample, const xir::Shape& whole, const xir::Shape& longest) {
  if (samples_ == 0 && ::ftruncate(descriptor_, 0) != 0) Fail();
  const std::string header = Header(sample.type, whole, longest);
  WriteAt(std::ssize(header) + bytes_, sample.data);
  WriteAt(0, header);
  ++samples_;
  bytes_ += std::ssize(sample.data);
}

void NpyWriter::Finish() {
  if (::fsync(descriptor_) != 0 || ::rename(draft_.c_str(), destination_.c_str()) != 0) Fail();
}

}  // namespace dpuforge::data
