// The flags that select data: --data, --labels, --split and --subset_len.
#pragma once

#include <gflags/gflags.h>

#include "data/selection.h"

DECLARE_string(data);

namespace dpuforge::cli {

// Those flags, and the ones for pictures.
[[nodiscard]] std::vector<std::string> SelectionFlags();

// Whether --data is given. Throws UsageError if it is not, but --labels is.
[[nodiscard]] bool HasData();
void RequireData();

[[nodiscard]] data::Choice ChoiceFromFlags();

}  // namespace dpuforge::cli
