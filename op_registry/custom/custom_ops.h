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

// One run of a call. There is a dense buffer for each of its inputs and results.
struct CustomRun {
  std::span<const void* const> inputs;
  std::span<const TensorType> input_types;  // With the sizes that they have in this run.
  std::span<void* const> results;
  int64_t rows = 0;  // The kernel of a bounded call sets how many its results have.
};
using CustomKernel = std::function<void(CustomRun&)>;

// Takes a buffer for each operand and each result of the call's ops, counts included.
using BoundKernel =
    std::function<void(std::span<const void* const> operands, std::span<void* const> results)>;

struct CustomOp {
  // An `aten::` type replaces dpuforge's own import of that operator.
  std::string type;
  // Called when a model is loaded, once for each call of the operator. It may throw Error.
  std::function<CustomKernel(const CustomCall&)> prepare;
  // The results' shapes and types, where the source model does not record them. `results` has the
  // right length. A negative first extent declares a bound.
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
  // The most rows that the results can have, or 0 if their size does not depend on the data.
  std::function<int(const CustomCall&)> bound;
};
void SetCustomOpHost(CustomOpHost host);

// Whether the user wants operators of this type to stay custom ones.
[[nodiscard]] bool IsClaimed(const std::string& type);
[[nodiscard]] bool HasNativeKernel(const std::string& type);

// The C++ kernel, or else the host's. Empty if there is neither.
[[nodiscard]] BoundKernel PrepareCustomKernel(const CustomCall& call);
// Empty if nobody has a rule.
[[nodiscard]] std::vector<TensorType> InferCustomResults(const CustomCall& call);
// The bound that the host has for the call, or 0.
[[nodiscard]] int DeclaredBound(const CustomCall& call);
// The inputs with the sizes that `operands` give them.
[[nodiscard]] std::vector<TensorType> InputsNow(const CustomCall& call,
                                                std::span<const void* const> operands);

// What the compiler warns with, and the runner refuses with.
[[nodiscard]] std::string MissingKernelMessage(const xir::Op& op);

}  // namespace dpuforge
