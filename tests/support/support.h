// What the tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"

// Skips the test unless the folder of AMD's models and reference outputs is available.
#define REQUIRE_SHARED_DATA()                 \
  if (dpuforge::test::SharedPath("").empty()) \
  GTEST_SKIP() << "DPUFORGE_SHARED does not name the reference data"

#define EXPECT_ERROR(statement, text)     \
  EXPECT_THAT([&] { (void)(statement); }, \
              testing::ThrowsMessage<dpuforge::Error>(testing::HasSubstr(text)))

namespace dpuforge::test {

// Empty if DPUFORGE_SHARED is not set.
std::string SharedPath(const std::string& relative);

std::string Sha256(std::string_view bytes);

// The pseudo-random bytes that the reference data's inputs are defined by.
std::string SeededBytes(size_t count, uint32_t seed, int low, int high);

// The value of an environment variable, or `fallback`.
int Setting(const char* name, int fallback);

// A new folder, removed at the end of the test.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  std::string operator/(const std::string& name) const { return path_ / name; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace dpuforge::test
