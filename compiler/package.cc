#include "compiler/package.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/estimate/attribution.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/numeric/array.h"

namespace dpuforge::compiler {
namespace {

using Texts = xir::Map<std::string>;

std::string SubgraphName(const xir::Op& op) { return "subgraph_" + op.name(); }

xir::Subgraph NewSubgraph(const Part& part, const char* device) {
  const auto worker = std::ranges::find_if(part.ops, [](const xir::Op* op) {
    return !IsConstant(*op) && !IsCrossing(*op) && op->type() != "reshape-fix";
  });
  for (xir::Op* op : part.ops) op->attrs().Set("device", device);
  return {.name = SubgraphName(worker != part.ops.end() ? **worker : *part.ops[0]),
          .attrs = {{"device", std::string(device)}},
          .op_names = {},
          .children = {}};
}

// Multiplications and additions, as AMD's profiler counts them.
uint64_t Workload(const xir::Op& op) {
  if (!IsConvolution(op)) return 0;
  const ConvShape conv = ReadConvShape(op);
  return op.output().elements() * (uint64_t{2} * conv.window.taps() * conv.group_inputs() + 1);
}

void RecordAddress(xir::Op& op, const Storage& storage, const dpu::Target& target) {
  const Place& place = storage.PlaceOf(op);
  const Buffer& buffer = storage.buffers()[place.buffer];
  xir::Attrs& attrs = op.output().attrs;
  attrs.Set("reg_id", static_cast<int>(buffer.region));
  attrs.Set("ddr_addr", buffer.address ? static_cast<int>(*buffer.address + place.offset) : 0);
  attrs.Set("location", buffer.address ? 1 : 0);  // In DDR, or only on chip.
  attrs.Erase(kKernelBanksAttr);
  if (IsConstant(op) && storage.constants().KernelsAt(place.offset) > target.lanes)
    attrs.Set(kKernelBanksAttr, target.lanes);
  if (IsConstant(op)) return op.attrs().Set("data", xir::Bytes());
  attrs.Set("stride", xir::Ints(place.strides.begin(), place.strides.end()));
}

void RecordRegions(const Storage& storage, xir::Attrs& attrs) {
  constexpr std::array<const char*, kUsedRegions> kRoles = {"CONST", "WORKSPACE", "INTERFACE",
                                                            "INTERFACE"};
  xir::Map<int32_t> sizes;
  xir::Map<xir::Bytes> contents;
  Texts kinds;
  Texts roles;
  Texts segments;
  for (int region = 0; region < kUsedRegions; ++region) {
    if (storage.region_bytes(region) == 0) continue;
    const std::string key = RegionKey(region);
    sizes[key] = static_cast<int32_t>(storage.region_bytes(region));
    kinds[key] = region == kConstants ? "CONST" : "DATA";
    roles[key] = kRoles[region];
    segments[key] = region == kConstants ? "W0" : "D0";
    if (region == kConstants) contents[key] = xir::Bytes(storage.constants().InDdr());
  }
  attrs.Set("reg_id_to_size", sizes);
  attrs.Set("reg_id_to_context_type", kinds);
  attrs.Set("reg_id_to_context_type_v2", roles);
  attrs.Set("reg_id_to_hw_segment", segments);
  attrs.Set("reg_id_to_parameter_value", contents);
}

// One leaf for each op, with the constants that it is the first to read.
void AddLeaves(const Part& part, xir::Subgraph& subgraph) {
  std::unordered_set<const xir::Op*> taken;
  xir::Strings order;
  uint64_t workload = 0;
  for (const xir::Op* op : part.ops) {
    if (IsConstant(*op)) continue;
    xir::Subgraph& leaf = subgraph.children.emplace_back(
        xir::Subgraph{SubgraphName(*op), {{"workload", Workload(*op)}}, {op->name()}, {}});
    for (const xir::Op* producer : op->producers()) {
      if (IsConstant(*producer) && taken.insert(producer).second)
        leaf.op_names.push_back(producer->name());
    }
    if (IsCrossing(*op) || op->type() == "reshape-fix") leaf.attrs.Set("skip_code_gen", true);
    if (!IsCrossing(*op)) order.push_back(leaf.name);
    workload += Workload(*op);
  }
  subgraph.attrs.Set("children_topological_sort", order);
  subgraph.attrs.Set("workload", workload);
}

Texts Runners(const char* on_board, const char* simulated) {
  return {{"run", on_board}, {"sim", simulated}, {"ref", "libvart-cpu-runner.so"}};
}

}  // namespace

xir::Subgraph PackageHostPart(const Part& part) {
  xir::Subgraph subgraph = NewSubgraph(part, part.device == Device::kUser ? "USER" : "CPU");
  for (const xir::Op* op : part.ops) subgraph.op_names.push_back(op->name());
  if (part.device == Device::kCpu)
    subgraph.attrs.Set("runner", Runners("libvart-cpu-runner.so", "libvart-cpu-runner.so"));
  return subgraph;
}

xir::Subgraph PackageDpuPart(const Part& part, const Code& code, const dpu::Target& target) {
  xir::Subgraph subgraph = NewSubgraph(part, "DPU");
  subgraph.attrs.Set("runner", Runners("libvart-dpu-runner.so", "libvart-sim-runner.so"));
  subgraph.attrs.Set("dpu_name", target.name());
  subgraph.attrs.Set("dpu_fingerprint", target.fingerprint);
  subgraph.attrs.Set("mc_code", xir::Bytes(dpu::Encode(code.stream.program)));
  subgraph.attrs.Set(kInstructionLayersAttr, code.stream.ops);
  RecordRegions(code.storage, subgraph.attrs);
  AddLeaves(part, subgraph);
  for (int number = 0; xir::Op* op : part.ops) {
    op->attrs().Set(kLayerAttr, number++);
    if (op->type() != "download") RecordAddress(*op, code.storage, target);
  }
  return subgraph;
}

void SeparateBoundaryNames(std::span<const Part> parts) {
  std::vector<std::vector<xir::Tensor*>> groups;
  for (const Part& part : parts) {
    groups.resize(groups.size() + 2);
    for (xir::Op* op : part.ops) {
      if (op->type() == "upload") groups.end()[-2].push_back(&op->input().output());
      if (op->type() == "download") groups.back().push_back(&op->output());
    }
  }
  // No name has the mark but the one that is given it, so a marked name is part of no other.
  int marks = 0;
  for (const std::vector<xir::Tensor*>& group : groups) {
    for (xir::Tensor* tensor : group) {
      const auto contains_it = [&](const xir::Tensor* other) {
        return other != tensor && other->name.find(tensor->name) != std::string::npos;
      };
      while (std::ranges::any_of(group, contains_it)) tensor->name += fmt::format("({})", ++marks);
    }
  }
}

}  // namespace dpuforge::compiler
