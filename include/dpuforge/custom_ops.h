// Gives the installed C++ library the kernels of custom operators. They serve every `Runner` that
// is made afterwards. Faults throw a std::exception.
#pragma once

#include <dpuforge/plugin.h>

#pragma GCC visibility push(default)
namespace dpuforge {

// A kernel in the application itself. `op` is copied. Its type must be new.
void RegisterCustomOp(const dpuforge_op& op);

// The kernels in a shared library, such as `dpuforge new-op` starts.
void RegisterPlugin(const char* path);

}  // namespace dpuforge
#pragma GCC visibility pop
