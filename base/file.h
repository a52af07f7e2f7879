// Whole-file reading and writing.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace dpuforge {

// The most that one Protobuf message, and so one xmodel, can hold.
inline constexpr int64_t kMaxFileBytes = INT32_MAX;

// Throws Error, naming the file, if it is missing, unreadable or larger than `max_bytes`.
[[nodiscard]] std::string ReadFile(const std::string& path, int64_t max_bytes = kMaxFileBytes);

// The same for UTF-8 text, without a byte order mark, and with every line end as "\n".
[[nodiscard]] std::string ReadText(const std::string& path, int64_t max_bytes = int64_t{256} << 20);

// Creates missing folders. If the write fails or is interrupted, an existing file stays whole.
void WriteFileAtomically(const std::string& path, std::string_view content);

// Throws UsageError if writing `output` would replace the model that it is made from.
void RequireOtherFile(const std::string& output, const std::string& model_path);

// The extension in lower case, with its dot.
[[nodiscard]] std::string Extension(const std::string& path);

}  // namespace dpuforge
