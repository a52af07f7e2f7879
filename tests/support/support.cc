#include "tests/support/support.h"

#include <openssl/sha.h>

#include <array>
#include <cstdlib>
#include <random>

namespace dpuforge::test {

std::string SharedPath(const std::string& relative) {
  const char* folder = std::getenv("DPUFORGE_SHARED");
  return folder != nullptr && *folder != '\0' ? std::string(folder) + "/" + relative : "";
}

std::string Sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest = {};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

std::string SeededBytes(size_t count, uint32_t seed, int low, int high) {
  std::string bytes(count, '\0');
  for (char& byte : bytes) {
    seed = 1664525 * seed + 1013904223;
    byte = static_cast<char>(low + static_cast<int>(seed >> 16) % (high - low + 1));
  }
  return bytes;
}

int Setting(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : fallback;
}

TempFolder::TempFolder()
    : path_(std::filesystem::temp_directory_path() /
            fmt::format("dpuforge-test-{:x}", std::random_device()())) {
  std::filesystem::create_directory(path_);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace dpuforge::test
