#include "op_registry/custom/custom_ops.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <mutex>

#include "base/fork.h"
#include "base/text.h"
#include "op_registry/custom/plugin_loader.h"
#include "op_registry/registry.h"

namespace dpuforge {
namespace {

struct Registrations {
  std::mutex mutex;
  xir::Map<CustomOp> ops;
  CustomOpHost host;
  AfterFork after_fork{[this] { std::construct_at(&mutex); }};
};

Registrations& Global() {
  static Registrations registrations;
  return registrations;
}

// Copies, so that no lock is held while a user's function runs.
std::pair<CustomOp, CustomOpHost> Lookup(const std::string& type) {
  const std::scoped_lock lock(Global().mutex);
  const auto found = Global().ops.find(type);
  return {found != Global().ops.end() ? found->second : CustomOp(), Global().host};
}

void Check(const CustomOp& op) {
  if (op.type.empty() || !op.prepare) throw Error("a custom operator needs a type and a kernel");
  if (FindOpDef(op.type) != nullptr)
    throw Error("'{}' is the type of a built-in operator; choose another name", op.type);
}

// Of the operators that XIR defines and we do not. Empty for any other type.
std::string_view WhyRefused(std::string_view type) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kRefusals = {
      {{"conv3d conv3d-fix depthwise-conv3d depthwise-conv3d-fix transposed-conv3d "
        "transposed-conv3d-fix transposed-depthwise-conv3d transposed-depthwise-conv3d-fix",
        "XIR's 3-D convolutions are for Versal's DPUs"},
       {"cost_volume cost_volume-fix correlation1d_elemwise correlation1d_elemwise-fix "
        "correlation2d_elemwise correlation2d_elemwise-fix",
        "it is a stereo or flow layer for Versal's DPUs, which XIR names but does not define"},
       {"hard-softmax", "it imitates a softmax circuit that the DPUCZDX8G lacks"},
       {"threshold", "it requantizes for DPUs of four bits"},
       {"random_standard_normal", "its results are random, and a model's must repeat"}}};
  for (const auto& [types, reason] : kRefusals) {
    if (std::ranges::count(Split(types, " "), type) > 0) return reason;
  }
  return "";
}

}  // namespace

void RegisterCustomOp(CustomOp op) {
  Check(op);
  const std::scoped_lock lock(Global().mutex);
  const std::string type = op.type;
  if (!Global().ops.emplace(type, std::move(op)).second)
    throw Error("the custom operator '{}' is registered already", type);
}

void LoadPlugin(const std::string& path) {
  WithContext(fmt::format("plugin '{}'", path), [&] {
    const std::vector<CustomOp> ops = OpenPlugin(path);
    for (const CustomOp& op : ops) Check(op);
    const std::scoped_lock lock(Global().mutex);
    for (const CustomOp& op : ops) Global().ops[op.type] = op;
  });
}

void SetCustomOpHost(CustomOpHost host) {
  const std::scoped_lock lock(Global().mutex);
  Global().host = std::move(host);
}

bool IsClaimed(const std::string& type) {
  const auto [op, host] = Lookup(type);
  return op.prepare || (host.claims && host.claims(type));
}

bool HasNativeKernel(const std::string& type) { return Lookup(type).first.prepare != nullptr; }

std::vector<TensorType> InputsNow(const CustomCall& call, std::span<const void* const> operands) {
  std::vector<TensorType> types = call.inputs;
  for (size_t next = types.size(); const int input : call.counted_inputs) {
    int& rows = types[input].shape[0];
    rows = static_cast<int>(
        std::clamp<int64_t>(*static_cast<const int64_t*>(operands[next++]), 0, rows));
  }
  return types;
}

BoundKernel PrepareCustomKernel(const CustomCall& call) {
  const auto [op, host] = Lookup(call.type);
  const auto& prepare = op.prepare ? op.prepare : host.prepare;
  CustomKernel kernel = prepare ? prepare(call) : CustomKernel();
  if (!kernel) return {};
  return [call, kernel = std::move(kernel)](std::span<const void* const> operands,
                                            std::span<void* const> results) {
    CustomRun run = {operands.first(call.inputs.size()), call.inputs,
                     results.first(call.results.size())};
    if (!call.bounded) return kernel(run);
    const std::vector<TensorType> types = InputsNow(call, operands);
    run.input_types = types;
    for (size_t i = 0; const TensorType& result : call.results)
      std::memset(results[i++], 0, xir::ElementCount(result.shape) * result.type.bytes());
    kernel(run);
    if (const int bound = call.results[0].shape[0]; run.rows < 0 || run.rows > bound)
      throw Error("it gives {} rows, past its bound of {}; declare a larger one", run.rows, bound);
    *static_cast<int64_t*>(results.back()) = run.rows;
  };
}

int DeclaredBound(const CustomCall& call) {
  const CustomOpHost host = Lookup(call.type).second;
  return host.bound ? host.bound(call) : 0;
}

std::vector<TensorType> InferCustomResults(const CustomCall& call) {
  const auto [op, host] = Lookup(call.type);
  if (op.infer) return op.infer(call);
  return host.infer ? host.infer(call) : std::vector<TensorType>();
}

std::string MissingKernelMessage(const xir::Op& op) {
  if (const std::string_view reason = WhyRefused(op.type()); !reason.empty()) {
    return fmt::format(
        "{} has no kernel, as {}; deploy the float model that this file was made from, or write a "
        "plugin with `dpuforge new-op MODEL {}`",
        Where(op), reason, op.type());
  }
  return fmt::format(
      "{} has no C++ kernel, so only Python can run the model, with the operator's PyTorch "
      "definition imported; "
      "write a plugin with `dpuforge new-op MODEL {}`, and name it with --plugin{}",
      Where(op), op.type(), op.attr<std::string>(kCutAdviceAttr, ""));
}

}  // namespace dpuforge
