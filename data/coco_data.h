// Data sets in COCO's JSON format.
#pragma once

#include "data/annotations.h"
#include "data/class_names.h"

namespace dpuforge::data {

// The pictures are in the order of their ids. Without a `folder` for them, they are looked for in
// the usual places around the file. Throws Error, naming the file.
[[nodiscard]] Annotations ReadCoco(const std::string& path, const std::string& folder,
                                   const Classes& classes);

}  // namespace dpuforge::data
