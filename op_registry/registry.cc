#include "op_registry/registry.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "op_registry/foreign/spell_out.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/model/formats.h"
#include "op_registry/model/signature.h"
#include "op_registry/ops/families.h"
#include "xir/xmodel.h"

namespace dpuforge {
namespace {

void CheckArgs(const xir::Op& op, const OpDef& def) {
  for (const ArgDef& arg : def.args) {
    const size_t count = op.inputs(arg.name).size();
    if (std::cmp_less(count, arg.min) || std::cmp_greater(count, arg.max)) {
      throw Error("argument '{}' cannot have {} tensors", arg.name, count);
    }
  }
  if (Operands(op).size() != op.producers().size())
    throw Error("it has an argument that its type lacks");
}

void VerifyEachOp(const xir::Graph& graph) {
  for (const xir::Op& op : graph) {
    if (FindOpDef(op.type()) == nullptr) continue;
    const TensorType inferred = Infer(op);
    if (inferred == TensorType{op.shape(), op.data_type()}) continue;
    throw Error("{}: its output is stored as {} {}, but its inputs give {} {}", Where(op),
                op.data_type().name(), ListText(op.shape()), inferred.type.name(),
                ListText(inferred.shape));
  }
}

}  // namespace

std::span<const OpDef> AllOpDefs() {
  static const std::vector<OpDef> defs = [] {
    std::vector<OpDef> all;
    for (const auto family :
         {ops::Sources,   ops::Unary,        ops::Binary,         ops::Ternary,  ops::Slices,
          ops::Indexing,  ops::Ordering,     ops::Normalizations, ops::Sampling, ops::Recurrent,
          ops::Movement,  ops::Convolutions, ops::Pools,          ops::Matrices, ops::Reductions,
          ops::Resizes,   ops::Conversions,  ops::Blocks,         ops::Counts,   ops::Detection,
          ops::Attention, ops::XirLayers}) {
      std::ranges::move(family(), std::back_inserter(all));
    }
    for (const Int8Def& def : AllInt8Defs()) all.push_back(def.op);
    std::ranges::sort(all, {}, &OpDef::type);
    return all;
  }();
  return defs;
}

const OpDef* FindOpDef(std::string_view type) {
  const std::span<const OpDef> defs = AllOpDefs();
  const auto found = std::ranges::lower_bound(defs, type, std::less<>(), &OpDef::type);
  return found != defs.end() && found->type == type ? &*found : nullptr;
}

bool IsFixedPoint(const xir::Op& op) {
  const OpDef* def = FindOpDef(op.type());
  return def != nullptr && def->fixed_point;
}

std::vector<xir::Op*> Operands(const xir::Op& op) {
  const OpDef* def = FindOpDef(op.type());
  if (def == nullptr) return op.producers();
  std::vector<xir::Op*> operands;
  for (const ArgDef& arg : def->args)
    std::ranges::copy(op.inputs(arg.name), std::back_inserter(operands));
  return operands;
}

std::string Where(const xir::Op& op) {
  const auto source = op.attr<std::string>(kSourceAttr, "");
  return Printable(
      fmt::format("{} '{}'{}", op.type(), op.name(), source.empty() ? "" : " (" + source + ")"));
}

TensorType Infer(const xir::Op& op) {
  try {
    const OpDef* def = FindOpDef(op.type());
    if (def != nullptr) CheckArgs(op, *def);
    TensorType result = def != nullptr ? def->infer(op) : ops::DeclaredType(op);
    xir::CheckShape(result.shape, result.type);
    return result;
  } catch (const Error& error) {
    throw Error("{}: {}", Where(op), error.what());
  }
}

void Verify(const xir::Graph& graph) {
  const auto is_sized = [](const xir::Op& op) {
    return !op.inputs("shape").empty() || !op.inputs("size").empty();
  };
  if (!IsForeignSource(graph) || std::ranges::none_of(graph, is_sized)) return VerifyEachOp(graph);
  xir::Graph needed = graph;  // Only these ops are ever run.
  AdoptSignature(needed);
  DropSizeArguments(needed);
  VerifyEachOp(needed);
}

xir::Graph LoadModel(const std::string& path) {
  // An xmodel has no mark, so one that is read without an error is one, whatever its name.
  xir::Graph graph = [&] {
    try {
      return xir::LoadXmodel(path);
    } catch (const Error&) {
      const FormatInfo* info = FindFormat(path);
      if (info == nullptr || info->format == Format::kXmodel) throw;
      throw Error("{}", info->Refusal(path));
    }
  }();
  WithContext(path, [&] {
    CheckFormatVersion(graph);
    Verify(graph);
  });
  return graph;
}

}  // namespace dpuforge
