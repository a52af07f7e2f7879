// Lowers the activations that are built from ramps.
#include "compiler/lower/lowering.h"
#include "op_registry/int8/fixed_point.h"

namespace dpuforge::compiler {
namespace {

void AddRamps(Lowering& lowering, const RampsArithmetic& ramps, const View& from, const View& to) {
  const auto row = [&](const xir::Bytes& all, size_t k) {
    return lowering.storage.AddConstant(all.as<int8_t>().subspan(k * to.channels, to.channels), 1,
                                        1);
  };
  const size_t first = lowering.layers.size();
  const auto add = [&](Layer layer, bool is_last) {
    layer.output = is_last ? to : lowering.TemporaryLike(to);
    layer.continues = lowering.layers.size() > first;
    return lowering.layers.emplace_back(std::move(layer)).output;
  };
  View mean;
  for (int k = 0; k < ramps.count; ++k) {
    const bool is_last = k + 1 == ramps.count && !ramps.kind.gates;
    const View levels = add({.unit = Layer::Unit::kAlu,
                             .inputs = {from},
                             .weights = row(ramps.weights, k),
                             .biases = row(ramps.biases, k),
                             .stage = ramps.stage,
                             .is_ramp = true},
                            is_last && k == 0);
    mean = k == 0 ? levels : add({.inputs = {mean, levels}, .write_shift = 1}, is_last);
  }
  if (ramps.kind.gates)
    add({.inputs = {mean, from}, .multiply = true, .write_shift = ramps.product_shift}, true);
}

void LowerRamps(Lowering& lowering) {
  const RampsArithmetic ramps = RampsArithmeticOf(lowering.op);
  for (const std::vector<View>& part :
       lowering.InSeveralRows({lowering.input(), lowering.output()}))
    AddRamps(lowering, ramps, part[0], part[1]);
}

}  // namespace

Rows CompositeRows() { return {{"ramps-fix", LowerRamps}}; }

}  // namespace dpuforge::compiler
