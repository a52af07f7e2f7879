#include <dpuforge/custom_ops.h>

#include <memory>

#include "op_registry/custom/plugin_loader.h"

namespace dpuforge {

void RegisterCustomOp(const dpuforge_op& op) {
  const auto copy = std::make_shared<dpuforge_op>(op);
  CustomOp adapted = AdaptPluginOp(*copy);
  adapted.prepare = [copy, prepare = adapted.prepare](const CustomCall& call) {
    return prepare(call);
  };
  RegisterCustomOp(std::move(adapted));
}

void RegisterPlugin(const char* path) { LoadPlugin(path); }

}  // namespace dpuforge
