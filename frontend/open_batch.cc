#include "frontend/open_batch.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "op_registry/model/signature.h"
#include "op_registry/numeric/array.h"
#include "passes/samples.h"

namespace dpuforge::frontend {
namespace {

// A model that computes with the number of rows has other ones for each number.
std::set<std::string_view> FloatScalars(const xir::Graph& graph) {
  std::set<std::string_view> scalars;
  for (const xir::Op& op : graph) {
    if (IsConstant(op) && op.data_type() == xir::kFloat32 && op.output().elements() == 1)
      scalars.insert(ConstantBytes(op).view());
  }
  return scalars;
}

}  // namespace

bool IsBatch(const xir::Graph& one, int rows, const std::function<xir::Graph()>& several) {
  if (std::ranges::any_of(one, IsCount))
    return true;  // Its results could not be joined, so it takes single rows.
  try {
    xir::Graph graph = several();
    RemoveDeadOps(graph);
    return passes::FollowSamples(graph, rows).verdict != passes::SampleFlow::Verdict::kMixed &&
           std::ranges::includes(FloatScalars(one), FloatScalars(graph));
  } catch (const Error&) {
    return true;  // The model takes single rows only.
  }
}

}  // namespace dpuforge::frontend
