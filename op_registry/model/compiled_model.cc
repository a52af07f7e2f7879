#include "op_registry/model/compiled_model.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/topological_order.h"
#include "dpu/isa0.h"
#include "dpu/limits.h"
#include "op_registry/int8/fixed_point.h"
#include "op_registry/numeric/array.h"
#include "op_registry/numeric/strides.h"

namespace dpuforge {
namespace {

bool IsDpu(const xir::Subgraph& subgraph) {
  return subgraph.attrs.Get<std::string>("device", "") == "DPU";
}

void ReadRegions(const xir::Attrs& attrs, DpuSubgraph& dpu) {
  const auto& sizes = attrs.Get<xir::Map<int32_t>>("reg_id_to_size");
  const auto& kinds = attrs.Get<xir::Map<std::string>>("reg_id_to_context_type");
  const auto contents = attrs.Get("reg_id_to_parameter_value", xir::Map<xir::Bytes>());
  for (int region = 0; region < dpu::kRegionCount; ++region) {
    const std::string key = RegionKey(region);
    if (!sizes.contains(key)) continue;
    const int64_t bytes = sizes.at(key);
    if (bytes < 0 || bytes > dpu::kMaxRegionBytes)
      throw Error("{} has {} bytes, and the limit is 512 MiB", key, bytes);
    const bool constant = kinds.contains(key) && kinds.at(key) == "CONST";
    dpu.regions[region] = {bytes, !constant};
    if (!constant) continue;
    if (!contents.contains(key) || std::ssize(contents.at(key).view()) != bytes) {
      throw Error("the contents of {} are missing, or are not {} bytes", key, bytes);
    }
    dpu.constants[region] = contents.at(key);
  }
}

// `placed` is the op whose tensor carries the address.
DpuPort Locate(const xir::Op& op, const xir::Op& placed, const DpuSubgraph& dpu) {
  return WithContext(fmt::format("tensor '{}'", placed.output().name), [&] {
    const xir::Attrs& attrs = placed.output().attrs;
    const DpuPort port = {&op, attrs.Get<int>("reg_id"), attrs.Get<int>("ddr_addr")};
    if (port.region < 0 || port.region >= dpu::kRegionCount || port.offset < 0 ||
        port.offset + op.output().bytes() > dpu.regions[port.region].bytes) {
      throw Error("it lies outside its region");
    }
    if (op.data_type() != xir::kFixed8) throw Error("it is {}, not XINT8", op.data_type().name());
    if (dpu.regions[port.region].writable == IsConstant(placed))
      throw Error("it lies in the wrong kind of region");
    return port;
  });
}

void ReadPorts(DpuSubgraph& dpu) {
  const std::unordered_set<const xir::Op*> inside(dpu.ops.begin(), dpu.ops.end());
  const auto outside = [&](const xir::Op* op) { return !inside.contains(op); };
  for (const xir::Op* op : dpu.ops) {
    if (op->type() == "upload" && outside(&op->input())) {
      dpu.inputs.push_back(Locate(op->input(), *op, dpu));
    } else if (std::ranges::any_of(op->producers(), outside)) {
      throw Error("op '{}' reads a tensor from outside that no upload brings in", op->name());
    }
    if (!IsConstant(*op) && (op->users().empty() || std::ranges::any_of(op->users(), outside))) {
      dpu.outputs.push_back(Locate(*op, op->type() == "download" ? op->input() : *op, dpu));
    }
  }
}

// One DPU subgraph, or with no subgraph one other op.
struct Unit {
  const xir::Subgraph* subgraph;
  std::vector<const xir::Op*> ops;
};

// The subgraphs are numbered last, so that they keep the file's order if they can run in it.
std::vector<Unit> UnitsInRunningOrder(const xir::Graph& graph, const xir::Subgraph& root) {
  std::vector<Unit> units(graph.size());
  std::unordered_map<const xir::Op*, size_t> unit_of;
  for (const xir::Subgraph& child : root.children) {
    if (!IsDpu(child)) continue;
    for (const std::string& name : child.AllOpNames()) unit_of[graph.Find(name)] = units.size();
    units.push_back({&child, {}});
  }
  std::vector<std::vector<size_t>> needs(units.size());
  for (size_t number = 0; const xir::Op& op : graph) {
    const size_t own = unit_of.try_emplace(&op, number++).first->second;
    units[own].ops.push_back(&op);
    for (const xir::Op* producer : op.producers()) {
      if (unit_of[producer] != own) needs[own].push_back(unit_of[producer]);
    }
  }
  std::vector<Unit> ordered;
  for (const size_t i : TopologicalOrder(needs)) ordered.push_back(std::move(units[i]));
  return ordered;
}

std::string InChannelOrder(std::string_view stored, const xir::Tensor& weights) {
  const int banks = weights.attrs.Get(kKernelBanksAttr, 1);
  if (banks < 1 || weights.shape.empty())
    throw Error("tensor '{}' cannot have {} as its {}", weights.name, banks, kKernelBanksAttr);
  if (banks == 1 || stored.empty()) return std::string(stored);
  const int64_t kernels = weights.shape[0];
  const int64_t bytes = std::ssize(stored) / kernels;
  std::string plain;
  plain.reserve(stored.size());
  for (int64_t channel = 0; channel < kernels; ++channel)
    plain += stored.substr(StoredKernelIndex(channel, kernels, banks) * bytes, bytes);
  return plain;
}

void UngroupTaps(const xir::Op& conv) {
  xir::Op& weights = conv.input(0, "weights");
  const std::vector<int> order = StoredTapOrder(ReadWindow(conv));
  const std::span<const int8_t> stored = ConstantValues<int8_t>(weights);
  const size_t tap_bytes = weights.shape()[3];
  std::vector<int8_t> plain(stored.size());
  for (size_t tap = 0; tap < stored.size() / tap_bytes; ++tap) {
    const size_t kernel_start = tap - tap % order.size();
    std::copy_n(&stored[tap * tap_bytes], tap_bytes,
                &plain[(kernel_start + order[tap % order.size()]) * tap_bytes]);
  }
  weights.attrs().Set("data", xir::Bytes::Of(plain));
}

// A bias that is finer than the accumulator is stored already shifted.
void CorrectBiasPosition(const xir::Op& conv) {
  const int finest = PositionOf(conv.input()) + PositionOf(conv.input(0, "weights")) + 1;
  for (xir::Op* bias : conv.inputs("bias"))
    bias->output().attrs.Set("fix_point", std::min(PositionOf(*bias), finest));
}

}  // namespace

dpu::Program DpuSubgraph::Decode() const {
  return target.is_isa0() ? dpu::TranslateIsa0(code.view(), target) : dpu::Decode(code.view());
}

bool IsCompiled(const xir::Graph& graph) {
  return graph.root && std::ranges::any_of(graph.root->children, [](const xir::Subgraph& child) {
           return child.attrs.Has("device");
         });
}

std::vector<DpuSubgraph> DpuSubgraphsOf(const xir::Graph& graph) {
  if (!graph.root) return {};
  std::vector<DpuSubgraph> subgraphs;
  for (Unit& unit : UnitsInRunningOrder(graph, *graph.root)) {
    if (unit.subgraph == nullptr) continue;
    DpuSubgraph& dpu = subgraphs.emplace_back();
    dpu.name = unit.subgraph->name;
    dpu.ops = std::move(unit.ops);
    WithContext(fmt::format("subgraph '{}'", dpu.name), [&, &attrs = unit.subgraph->attrs] {
      dpu.target = dpu::TargetOfSubgraph(attrs.Get("dpu_fingerprint", uint64_t{0}),
                                         attrs.Get<std::string>("dpu_name", ""));
      dpu.code = attrs.Get<xir::Bytes>("mc_code");
      ReadRegions(attrs, dpu);
      ReadPorts(dpu);
    });
  }
  return subgraphs;
}

void RecoverConstants(xir::Graph& graph) {
  for (const DpuSubgraph& dpu : DpuSubgraphsOf(graph)) {
    std::unordered_set<const xir::Op*> recovered;
    for (const xir::Op* op : dpu.ops) {
      if (op->type() == "const-fix" && op->attr<xir::Bytes>("data").view().empty()) {
        const DpuPort place = Locate(*op, *op, dpu);
        const std::string_view bytes =
            dpu.constants[place.region].view().substr(place.offset, op->output().bytes());
        graph.Find(op->name())
            ->attrs()
            .Set("data", xir::Bytes(InChannelOrder(bytes, op->output())));
        recovered.insert(op);
      } else if (IsConvolution(*op) && recovered.erase(&op->input(0, "weights")) > 0) {
        if (WindowKindOf(*op).transposed) UngroupTaps(*op);
        CorrectBiasPosition(*op);
      }
    }
  }
}

std::vector<int> StoredTapOrder(const Window& window) {
  std::vector<int> order = IdentityOrder(window.taps());
  if (!window.transposed) return order;
  std::ranges::stable_sort(order, {}, [&](int tap) {
    return std::pair(tap / window.w.kernel % window.h.stride,
                     tap % window.w.kernel % window.w.stride);
  });
  return order;
}

int64_t StoredKernelIndex(int64_t channel, int64_t kernels, int banks) {
  const int64_t bank = channel % banks;
  return bank * (kernels / banks) + std::min(bank, kernels % banks) + channel / banks;
}

std::string RegionKey(int region) { return fmt::format("REG_{}", region); }

}  // namespace dpuforge
