#include "op_registry/custom/custom_ops.h"

#include <memory>
#include <mutex>

#include "base/fork.h"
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

CustomKernel PrepareCustomKernel(const CustomCall& call) {
  const auto [op, host] = Lookup(call.type);
  if (op.prepare) return op.prepare(call);
  return host.prepare ? host.prepare(call) : CustomKernel();
}

std::vector<TensorType> InferCustomResults(const CustomCall& call) {
  const auto [op, host] = Lookup(call.type);
  if (op.infer) return op.infer(call);
  return host.infer ? host.infer(call) : std::vector<TensorType>();
}

std::string MissingKernelMessage(const xir::Op& op) {
  return fmt::format(
      "{} has no C++ kernel, so only Python can run the model, with the operator's PyTorch "
      "definition imported; "
      "write a plugin with `dpuforge new-op MODEL {}`, and name it with --plugin",
      Where(op), op.type());
}

}  // namespace dpuforge
