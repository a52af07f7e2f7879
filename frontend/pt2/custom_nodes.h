// The nodes of an exported graph that have no import rule.
#pragma once

#include <string>

#include "frontend/aten/rules.h"

namespace dpuforge::frontend::pt2 {

struct OperatorName {
  std::string space;  // "aten"
  std::string name;   // "add_"
  std::string overload;
  std::string functional_name;  // "add"
  bool in_place = false;

  [[nodiscard]] std::string functional_type() const { return space + "::" + functional_name; }
  [[nodiscard]] const aten::Rule* FindRule() const;
};

// From a target such as "torch.ops.aten.add_.Tensor".
[[nodiscard]] OperatorName ParseOperatorName(const std::string& target);

// A custom operator with the shapes and types that the export recorded.
[[nodiscard]] Values ImportAsCustom(const OperatorName& name, const aten::Node& node);

}  // namespace dpuforge::frontend::pt2
