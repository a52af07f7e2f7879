#include "runtime/custom_step.h"

#include <algorithm>

#include "op_registry/custom/custom_ops.h"
#include "op_registry/registry.h"

namespace dpuforge::runtime {

bool HasCustomKernel(const xir::Op& op) {
  return HasNativeKernel(op.type()) ||
         WithContext(Where(op), [&] { return PrepareCustomKernel(ReadCustomCall(op)) != nullptr; });
}

Step CustomStep(const std::vector<const xir::Op*>& results) {
  Step step;
  std::ranges::copy_if(results, std::back_inserter(step.outputs),
                       [](const xir::Op* op) { return op != nullptr; });
  const xir::Op& op = *step.outputs.at(0);
  std::ranges::copy(op.producers(), std::back_inserter(step.inputs));
  const CustomCall call = ReadCustomCall(op);
  const std::vector<TensorType> types = call.ResultsAndCount();
  std::vector<Array> unread(results.size());  // The kernel writes these too.
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i] == nullptr) unread[i] = Array(types[i].shape, types[i].type);
  }
  step.run = [results, unread, where = Where(op), buffers = std::vector<void*>(results.size()),
              kernel = WithContext(Where(op), [&] { return PrepareCustomKernel(call); })](
                 Inputs in, Outputs out) mutable {
    for (size_t i = 0, next = 0; i < results.size(); ++i)
      buffers[i] = results[i] != nullptr ? out[next++] : unread[i].data.data();
    WithContext(where, [&] { kernel(in, buffers); });
  };
  return step;
}

}  // namespace dpuforge::runtime
