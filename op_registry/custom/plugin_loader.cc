#include "op_registry/custom/plugin_loader.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <filesystem>
#include <memory>

namespace dpuforge {
namespace {

static_assert(DPUFORGE_MAX_RANK == xir::kMaxRank);
constexpr std::array kTypes = {xir::kFloat32, xir::kInt64, xir::kInt32, xir::kInt16,
                               xir::kInt8,    xir::kUint8, xir::kBool};

dpuforge_tensor Describe(const TensorType& type) {
  dpuforge_tensor tensor = {};
  tensor.type = PluginTypeCode(type.type);
  tensor.rank = static_cast<int32_t>(type.shape.size());
  tensor.elements = xir::ElementCount(type.shape);
  std::ranges::copy(type.shape, tensor.shape);
  return tensor;
}

// A double cannot hold every int64.
std::vector<int64_t> AttrIntegers(const xir::AttrValue& value, const std::vector<double>& reals) {
  if (const auto* single = std::get_if<int64_t>(&value)) return {*single};
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) return *list;
  std::vector<int64_t> integers;
  integers.reserve(reals.size());
  for (const double x : reals)
    integers.push_back(std::isnan(x) ? 0 : static_cast<int64_t>(std::clamp(x, -9e18, 9e18)));
  return integers;
}

// One call in the C form, with the memory that it points to and the plugin's state for it.
class PluginCall {
 public:
  PluginCall(const dpuforge_op& op, CustomCall call) : op_(op), call_(std::move(call)) {
    std::ranges::transform(call_.inputs, std::back_inserter(inputs_), Describe);
    std::ranges::transform(call_.results, std::back_inserter(outputs_), Describe);
    for (const auto& [name, value] : call_.attrs.values()) {
      const auto* text = std::get_if<std::string>(&value);
      const std::vector<double>& reals =
          reals_.emplace_back(AttrReals(value).value_or(std::vector<double>()));
      attributes_.push_back({name.c_str(), Count(reals), reals.data(),
                             integers_.emplace_back(AttrIntegers(value, reals)).data(),
                             text != nullptr ? text->c_str() : nullptr});
    }
  }
  PluginCall(const PluginCall&) = delete;
  PluginCall& operator=(const PluginCall&) = delete;
  ~PluginCall() {
    if (created_ && op_.destroy != nullptr) op_.destroy(state_);
  }

  void Create() {
    if (op_.create != nullptr) Invoke(op_.create, &state_);
    created_ = true;
  }

  void Run(CustomRun& run) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      inputs_[i] = Describe(run.input_types[i]);
      inputs_[i].data = const_cast<void*>(run.inputs[i]);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      outputs_[i] = Describe(call_.results[i]);
      outputs_[i].data = run.results[i];
    }
    Invoke(op_.run, state_);
    if (call_.bounded) run.rows = outputs_[0].shape[0];
  }

  std::vector<TensorType> Infer() {
    Invoke(op_.infer);
    std::vector<TensorType> results;
    for (const dpuforge_tensor& output : outputs_) {
      if (output.rank < 0 || output.rank > xir::kMaxRank || output.type < 0 ||
          output.type >= std::ssize(kTypes))
        throw Error("the plugin's shape rule gave an impossible rank or type");
      results.push_back({{output.shape, output.shape + output.rank}, kTypes[output.type]});
    }
    return results;
  }

 private:
  template <class List>
  static int32_t Count(const List& list) {
    return static_cast<int32_t>(list.size());
  }

  template <class Function, class... Extra>
  void Invoke(Function function, Extra... extra) {
    const dpuforge_call call = {op_.type,           Count(inputs_), Count(outputs_),
                                Count(attributes_), inputs_.data(), outputs_.data(),
                                attributes_.data()};
    const char* fault = nullptr;
    try {
      fault = function(&call, extra...);
    } catch (const std::exception& error) {
      throw Error("its plugin threw an exception: {}", error.what());
    } catch (...) {
      throw Error("its plugin threw an exception");
    }
    if (fault != nullptr) throw Error("its plugin says: {}", fault);
  }

  const dpuforge_op& op_;
  CustomCall call_;
  std::vector<dpuforge_tensor> inputs_;
  std::vector<dpuforge_tensor> outputs_;
  std::deque<std::vector<double>> reals_;
  std::deque<std::vector<int64_t>> integers_;
  std::vector<dpuforge_attribute> attributes_;
  void* state_ = nullptr;
  bool created_ = false;
};

}  // namespace

CustomOp AdaptPluginOp(const dpuforge_op& op) {
  if (op.type == nullptr || op.run == nullptr)
    throw Error("an operator has no type or no `run` function");
  CustomOp adapted = {op.type, [&op](const CustomCall& call) -> CustomKernel {
                        const auto prepared = std::make_shared<PluginCall>(op, call);
                        prepared->Create();
                        return [prepared](CustomRun& run) { prepared->Run(run); };
                      }};
  if (op.infer != nullptr)
    adapted.infer = [&op](const CustomCall& call) { return PluginCall(op, call).Infer(); };
  return adapted;
}

std::vector<CustomOp> OpenPlugin(const std::string& path) {
  // A bare file name would make dlopen search the system's folders.
  void* library = dlopen((std::filesystem::current_path() / path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw Error("it cannot be loaded ({}); name a shared library that was built for this machine",
                dlerror());
  const auto entry =
      reinterpret_cast<decltype(&dpuforge_plugin_entry)>(dlsym(library, "dpuforge_plugin_entry"));
  const dpuforge_plugin* plugin = entry != nullptr ? entry() : nullptr;
  if (plugin == nullptr)
    throw Error(
        "it is not a dpuforge plugin, as it has no dpuforge_plugin_entry; `dpuforge new-op` writes "
        "one");
  if (plugin->version != DPUFORGE_PLUGIN_VERSION) {
    throw Error(
        "it has interface version {}, and this release loads version {}; rebuild it with this "
        "release's <dpuforge/plugin.h>",
        plugin->version, DPUFORGE_PLUGIN_VERSION);
  }
  if (plugin->op_count < 1 || plugin->ops == nullptr) throw Error("it lists no operators");
  std::vector<CustomOp> ops;
  std::transform(plugin->ops, plugin->ops + plugin->op_count, std::back_inserter(ops),
                 AdaptPluginOp);
  return ops;
}

int32_t PluginTypeCode(xir::DataType type) {
  const auto* found = std::ranges::find(kTypes, type == xir::kFixed8 ? xir::kInt8 : type);
  if (found == kTypes.end()) throw Error("a plugin cannot take tensors of type {}", type.name());
  return static_cast<int32_t>(found - kTypes.begin());
}

}  // namespace dpuforge
