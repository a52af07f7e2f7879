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

xir::Graph ReadWithOpenBatch(const std::function<xir::Graph(const PickRows&)>& read) {
  std::optional<int> given_rows;  // Absent if no first axis is open.
  xir::Graph graph = read([&](int given) {
    given_rows = std::max(given_rows.value_or(0), given);
    return 1;
  });
  if (given_rows && *given_rows != 1) {
    constexpr int kTrialRows = 7;  // Few fixed axes have this extent.
    const int rows = *given_rows > 0 ? *given_rows : kTrialRows;
    const auto several = [&] { return read([&](int given) { return given > 0 ? given : rows; }); };
    if (!IsBatch(graph, rows, several)) {
      if (*given_rows == 0)
        throw Error(
            "its first axis has no fixed size, and is no batch, since its rows affect each other; "
            "give example inputs, or --input_shape");
      graph = several();
    }
  }
  return graph;
}

void ThrowOpenSize(const std::string& input, size_t axis, std::string_view example) {
  throw Error(
      "input '{}' has no fixed size on axis {}; give example inputs, or --input_shape such as {}",
      input, axis, example);
}

}  // namespace dpuforge::frontend
