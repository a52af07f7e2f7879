// The kernels of custom operators: from C++, from plugins, or from the language that hosts us.
// Registrations hold for the whole process, and every function here may be called from any thread.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "op_registry/custom/custom_call.h"

namespace dpuforge {

// Gets a dense buffer for each of the call's inputs and results.
using CustomKernel =
    std::function<void(std::span<const void* const> inputs, std::span<void* const> results)>;

struct CustomOp {
  // An `aten::` type replaces dpuforge's own import of that operator.
  std::string type;
  // Called when a model is loaded, once for each call of the operator. It may throw Error.
  std::function<CustomKernel(const CustomCall&)> prepare;
  // The results' shapes and types, where the source model does not record them. `results` has the
  // right length.
  std::function<std::vector<TensorType>(const CustomCall&)> infer = {};
};

// Throws Error if the type is built in or registered already.
void RegisterCustomOp(CustomOp op);

// Loads a shared library that implements <dpuforge/plugin.h>. Its kernels replace earlier ones of
// the same types. Nothing else loads code: a model file never names a plugin.
void LoadPlugin(const std::string& path);

// The Python package's stand-ins for operators that have no C++ kernel.
struct CustomOpHost {
  // Whether the user has registered the type.
  std::function<bool(const std::string& type)> claims;
  // As in `CustomOp`; each gives an empty result for a call that the host does not know.
  std::function<CustomKernel(const CustomCall&)> prepare;
  std::function<std::vector<TensorType>(const CustomCall&)> infer;
};
void SetCustomOpHost(CustomOpHost host);

// Whether the user wants operators of this type to stay custom ones.
[[nodiscard]] bool IsClaimed(const std::string& type);
[[nodiscard]] bool HasNativeKernel(const std::string& type);

// The C++ kernel, or else the host's. Empty if there is neither.
[[nodiscard]] CustomKernel PrepareCustomKernel(const CustomCall& call);
// Empty if nobody has a rule.
[[nodiscard]] std::vector<TensorType> InferCustomResults(const CustomCall& call);

// What the compiler warns with, and the runner refuses with.
[[nodiscard]] std::string MissingKernelMessage(const xir::Op& op);

}  // namespace dpuforge
