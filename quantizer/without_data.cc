#include "quantizer/without_data.h"

#include <algorithm>

#include "quantizer/apply/quantize.h"
#include "quantizer/calibrator.h"
#include "quantizer/stand_ins.h"

namespace dpuforge::quantizer {
namespace {

constexpr int kStandIns = 64;

bool FitsDpu(const Model& model) {
  return HasEveryScale(model) &&
         std::ranges::all_of(model.plan.layers, [&](const Int8Layer& layer) {
           return layer.parameters.empty() || KeepsWeights(model, layer);
         });
}

}  // namespace

xir::Graph AdoptGivenScales(const xir::Graph& float_graph, const Config& config,
                            std::vector<std::string>& notes) {
  RequireDpu(config);
  if (FitsDpu({float_graph, config, {.rules = Rules::kGivenScales}}))
    return QuantizeWithoutData(float_graph, config, Rules::kGivenScales, notes);
  Calibrator calibrator(float_graph, {.config = config, .threads = 0, .is_made_up = true});
  for (int seed = 0; seed < kStandIns; ++seed)
    calibrator.Observe(ViewsOf(MakeStandIn(float_graph, seed)));
  const QuantInfo info = calibrator.Finish();
  if (const std::optional<std::string> fault = info.check.Fault()) {
    throw Error(
        "its scales do not fit the DPU, and on made-up inputs, {} Quantize it with real data",
        *fault);
  }
  notes.insert(notes.end(), info.notes.begin(), info.notes.end());
  return Quantize(float_graph, info);
}

}  // namespace dpuforge::quantizer
