#include "quantizer/prepare/layer_names.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/registry.h"

namespace dpuforge::quantizer {
namespace {

std::string ShortType(std::string_view type) { return ToLower(type.substr(type.rfind('.') + 1)); }

bool HasName(const xir::Op& op, const std::string& name) {
  for (const std::string& own : {op.name(), op.attr<std::string>(kModuleAttr, "")}) {
    if (own == name || own.starts_with(name + ".") || own.starts_with(name + "/") ||
        (!own.empty() && fnmatch(name.c_str(), own.c_str(), 0) == 0)) {
      return true;
    }
  }
  return false;
}

// The classes of the modules around the op, and its own type.
xir::Strings TypesOf(const xir::Op& op) {
  xir::Strings types = op.attr(kModuleTypesAttr, xir::Strings());
  types.push_back(op.type());
  if (HasWeights(op)) types.emplace_back(op.type() == "matmul" ? "Linear" : "Conv2d");
  if (op.type() == "swish") types.emplace_back("SiLU");
  return types;
}

bool HasType(const xir::Op& op, const std::string& type) {
  return std::ranges::count(TypesOf(op), ShortType(type), ShortType) > 0;
}

}  // namespace

bool IsPicked(const xir::Op& op, const std::string& name, const std::string& type) {
  return !IsConstant(op) &&
         ((!name.empty() && HasName(op, name)) || (!type.empty() && HasType(op, type)));
}

std::string SuggestLayer(const xir::Graph& graph, const std::string& word) {
  xir::Strings known;
  for (const xir::Op& op : graph) {
    if (IsConstant(op)) continue;
    known.push_back(op.attr(kModuleAttr, op.name()));
    std::ranges::copy(TypesOf(op), std::back_inserter(known));
  }
  const std::string whole = Suggestion(word, known);
  return whole.empty() ? Suggestion(word.substr(word.rfind('.') + 1), known) : whole;
}

}  // namespace dpuforge::quantizer
