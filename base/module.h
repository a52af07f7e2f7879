// Optional parts of dpuforge that are loaded on first use, so that only their users need the
// libraries behind them.
#pragma once

#include <string_view>

// Marks the entry point of a module.
#define DPUFORGE_MODULE_ENTRY extern "C" __attribute__((visibility("default")))

namespace dpuforge {

// The address of `symbol` in libdpuforge_<name>.so, which stays loaded. That file lies beside the
// program or library that holds this code, or in ../lib/dpuforge from there. Throws Error if it
// was not built, or if a library that it needs is missing.
[[nodiscard]] void* FindInModule(std::string_view name, const char* symbol);

}  // namespace dpuforge
