#include "passes/trail.h"

#include <numeric>

#include "op_registry/builder.h"

namespace dpuforge::passes {
namespace {

// What an op makes of a tensor whose elements are their own places. A slice takes only floats,
// but copies their bits.
std::vector<int32_t> Moved(const xir::Shape& shape, std::string_view type, xir::Attrs attrs) {
  std::vector<int32_t> own(xir::ElementCount(shape));
  std::iota(own.begin(), own.end(), 0);
  xir::Graph graph;
  Builder builder(graph, Origin{"places"});
  xir::Op& counting = builder.Constant(shape, xir::kFloat32, xir::Bytes::Of(own));
  const auto places = ConstantValues<int32_t>(builder.Apply(type, {&counting}, std::move(attrs)));
  return {places.begin(), places.end()};
}

}  // namespace

Trail::Trail(xir::Op& op, const xir::Ints& order)
    : source_(&op), places_(Moved(op.shape(), "transpose", {{"order", order}})) {}

bool Trail::StepBack() {
  const xir::Op& op = *source_;
  if (op.type() != "reshape" && op.type() != "transpose" && op.type() != "strided_slice")
    return false;
  source_ = &op.input();
  if (op.type() == "reshape") return true;
  const std::vector<int32_t> earlier = Moved(source_->shape(), op.type(), op.attrs());
  for (int32_t& place : places_) place = earlier[place];
  return true;
}

}  // namespace dpuforge::passes
