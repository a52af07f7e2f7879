#include "base/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace dpuforge {
namespace {

namespace fs = std::filesystem;

std::string LastSystemError() { return std::generic_category().message(errno); }

bool WriteAll(int descriptor, std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = ::write(descriptor, content.data(), content.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) content.remove_prefix(written);
  }
  return ::fsync(descriptor) == 0;
}

}  // namespace

std::string ReadFile(const std::string& path, int64_t max_bytes) {
  std::error_code failure;
  const auto size = static_cast<int64_t>(fs::file_size(path, failure));
  if (failure) throw Error("cannot read '{}': {}", path, failure.message());
  if (size > max_bytes) {
    throw Error("cannot read '{}': it has {} bytes, and the limit is {}", path, size, max_bytes);
  }
  std::string content(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(content.data(), size))
    throw Error("cannot read '{}': {}", path, LastSystemError());
  return content;
}

std::string ReadText(const std::string& path, int64_t max_bytes) {
  const std::string bytes = ReadFile(path, max_bytes);
  if (bytes.find('\0') != std::string::npos || ValidUtf8(bytes) != bytes)
    throw Error("'{}' is not UTF-8 text; save it as UTF-8", path);
  std::string text;
  for (size_t i = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return text;
}

void WriteFileAtomically(const std::string& path, std::string_view content) {
  CheckInterrupt();
  std::error_code failure;
  // Through a link, the file that it points to is replaced and the link stays.
  const fs::path destination = fs::weakly_canonical(fs::absolute(path, failure), failure);
  if (!failure) fs::create_directories(destination.parent_path(), failure);
  if (failure) throw Error("cannot write '{}': {}", path, failure.message());
  const fs::file_status existing = fs::status(destination, failure);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    throw Error("cannot write '{}': it is a folder or a device; name a file", path);
  }

  const fs::path draft =
      destination.parent_path() / fmt::format(".dpuforge-{:08x}.tmp", std::random_device()());
  const int descriptor = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) throw Error("cannot write '{}': {}", path, LastSystemError());
  if (fs::exists(existing)) fs::permissions(draft, existing.permissions(), failure);
  const bool done =
      WriteAll(descriptor, content) && ::rename(draft.c_str(), destination.c_str()) == 0;
  const std::string cause = LastSystemError();
  ::close(descriptor);
  if (done) return;
  ::unlink(draft.c_str());
  throw Error("cannot write '{}': {}", path, cause);
}

void RequireOtherFile(const std::string& output, const std::string& model_path) {
  if (std::error_code missing; std::filesystem::equivalent(output, model_path, missing))
    throw UsageError("the output would replace the model '{}'; give another output", model_path);
}

std::string Extension(const std::string& path) {
  return ToLower(fs::path(path).extension().string());
}

}  // namespace dpuforge
