// An inspection for a terminal, a script, a browser or a picture viewer.
#pragma once

#include <string>
#include <vector>

#include "inspector/inspection.h"

namespace dpuforge::inspector {

// The CPU's layers that share a reason and a remedy.
struct CpuGroup {
  std::string reason;
  std::string remedy;
  std::vector<int> layers;
};
// Those with a remedy come first, and then the largest.
[[nodiscard]] std::vector<CpuGroup> GroupByReason(const Inspection& inspection);

// `verbose` adds a line for every layer.
[[nodiscard]] std::string ToText(const Inspection& inspection, bool verbose);

[[nodiscard]] std::string ToJson(const Inspection& inspection);

// One page that loads nothing else.
[[nodiscard]] std::string ToHtml(const Inspection& inspection);

// "png", "svg" or "gv", from the extension. Throws UsageError for any other.
[[nodiscard]] std::string PictureFormat(const std::string& path);

// The contents of such a file. All but "gv" need Graphviz's `dot` on the PATH.
[[nodiscard]] std::string ToPicture(const Inspection& inspection, const std::string& format);

}  // namespace dpuforge::inspector
