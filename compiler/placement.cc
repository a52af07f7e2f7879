#include "compiler/placement.h"

#include <algorithm>
#include <set>

#include "compiler/partition/graph_runner.h"
#include "compiler/partition/partition.h"
#include "op_registry/custom/custom_ops.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/registry.h"

namespace dpuforge::compiler {

// Each changes the network, so most need some retraining.
std::string_view RemedyFor(const xir::Op& op) {
  static const xir::Map<std::string_view> kRemedies = {
      {"group_norm", "train with BatchNorm, which folds into the convolution"},
      {"layer_norm", "train with BatchNorm, which folds into the layer before it"},
      {"group-norm-fix", "train with BatchNorm, which folds into the convolution"},
      {"layer-norm-fix", "train with BatchNorm, which folds into the layer before it"},
      {"head-matmul-fix",
       "run the self-test on your board, and compile the quantized model for its board.json"},
      {"permute-fix", "keep maps in one layout between convolutions"},
      {"elu", "train with LeakyReLU"},
      {"resize",
       "enlarge by a whole factor with nearest, or by 2 or 4 with bilinear and "
       "align_corners=False"},
      {"resample",
       "use nearest or bilinear resizing, and pools without dilation whose size divides the map"},
      {"avgpool2d", "set count_include_pad=True"},
      {"take", "select with slices"},
      {"transpose", "keep maps in one layout between convolutions"},
  };
  const auto found = kRemedies.find(op.type());
  return found != kRemedies.end() ? found->second : "";
}

namespace {

// The ops from which a DPU layer can be reached. Any other costs no round trip.
std::set<const xir::Op*> Upstream(const xir::Graph& graph) {
  std::set<const xir::Op*> upstream;
  for (auto op = graph.end(); op != graph.begin();) {
    --op;
    const auto leads_there = [&](const xir::Op* user) { return upstream.contains(user); };
    if (HasWeights(*op) || std::ranges::any_of(op->users(), leads_there)) upstream.insert(&*op);
  }
  return upstream;
}

}  // namespace

bool Computes(const xir::Op& op) {
  const OpDef* def = FindOpDef(op.type());
  return def == nullptr || (def->prepare && op.type() != "float2fix" && op.type() != "fix2float");
}

void ReportPlacements(const xir::Graph& graph, const dpu::Target& target, bool keeps_partition,
                      Report& report) {
  const std::set<const xir::Op*> upstream = Upstream(graph);
  std::set<std::string> warned;
  for (const xir::Op& op : graph) {
    if (!Computes(op)) continue;
    const Reason reason =
        WithContext(Where(op), [&] { return WhyOnCpu(op, target, keeps_partition); });
    if (!reason) continue;
    CpuPlacement placement = {op.name(), op.type(), op.attr<std::string>(kSourceAttr, ""), *reason};
    if (IsCustom(op)) {
      placement.reason = "it is a custom operator";
      if (!HasNativeKernel(op.type())) {
        placement.remedy =
            fmt::format("give it a kernel with `dpuforge new-op MODEL {}`", op.type());
        if (warned.insert(op.type()).second) report.warnings.push_back(MissingKernelMessage(op));
      }
    } else if (op.attrs().Has(kForGraphRunnerAttr)) {
      placement.reason = "it is part of a form that AMD's GraphRunner computes rightly";
    } else if (upstream.contains(&op)) {
      placement.remedy = RemedyFor(op);
    }
    report.cpu_ops.push_back(std::move(placement));
  }
}

}  // namespace dpuforge::compiler
