// Looks operators up, and applies their definitions to ops.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "op_registry/op_def.h"

namespace dpuforge {

// Sorted by type.
[[nodiscard]] std::span<const OpDef> AllOpDefs();

// Null for a custom operator.
[[nodiscard]] const OpDef* FindOpDef(std::string_view type);

// Whether its type is a built-in int8 form.
[[nodiscard]] bool IsFixedPoint(const xir::Op& op);

// An op's inputs, in the order of its definition's arguments. Files list them in any order.
[[nodiscard]] std::vector<xir::Op*> Operands(const xir::Op& op);

// The attributes that say where in the user's model an op came from.
inline constexpr std::string_view kSourceAttr = "source";  // "model.py:41"
inline constexpr std::string_view kModuleAttr = "module";  // "head.norm"

inline constexpr std::string_view kModuleTypesAttr = "module_types";  // {"Head", "GroupNorm"}
inline constexpr std::array kOriginAttrs = {kSourceAttr, kModuleAttr, kModuleTypesAttr};

// "group_norm 'head.norm' (model.py:41)", for messages.
[[nodiscard]] std::string Where(const xir::Op& op);

// Throws Error, naming the op, if its arguments or attributes do not fit its definition.
[[nodiscard]] TensorType Infer(const xir::Op& op);

// Throws Error unless every op that has a definition fits it, stored shape and type included.
// Kernels rely on this for their bounds.
void Verify(const xir::Graph& graph);

// Loads and verifies an xmodel. Errors name the file.
[[nodiscard]] xir::Graph LoadModel(const std::string& path);

}  // namespace dpuforge
