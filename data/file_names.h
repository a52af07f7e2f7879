// Ordering and comparing the names of files as people do.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dpuforge::data {

// 9.png comes before 10.png. Names that all have one length, such as hashes, go by their letters.
void SortNaturally(std::vector<std::string>& paths);

// With accents composed, which macOS stores apart from their letters.
[[nodiscard]] std::string Composed(std::string_view name);
// The same, and without case.
[[nodiscard]] std::string Folded(std::string_view name);

}  // namespace dpuforge::data
