#include "quantizer/tune/head_choice.h"

#include <algorithm>
#include <cmath>

#include "op_registry/numeric/head_product.h"
#include "quantizer/positions/positions.h"
#include "quantizer/statistics/excerpt.h"
#include "runtime/session.h"

namespace dpuforge::quantizer {
namespace {

constexpr size_t kSamples = 8;
constexpr float kFineScores = 16;  // Below this, a step changes a share by an eighth at most.
constexpr float kLeastScale = 1.0F / 16;
constexpr float kWorthScaling = 0.5F;

// For each product, the largest magnitude in each head.
std::vector<std::vector<float>> PeaksOf(const Model& model, const Ops& products,
                                        const Observations& seen, int threads) {
  std::vector<std::vector<float>> peaks;
  for (const xir::Op* product : products) peaks.emplace_back(HeadProduct::Of(*product).heads);
  Session session(Excerpt(InputsOf(model.graph()), products),
                  {.backend = "host", .threads = threads});
  for (const Sample* sample : seen.inputs.First(kSamples)) {
    for (size_t k = 0; const Array& scores : session.Run(ViewsOf(*sample))) {
      const int64_t each = HeadProduct::Of(*products[k]).result.head;
      std::vector<float>& of_heads = peaks[k++];
      for (int64_t matrix = 0; matrix * each < scores.elements(); ++matrix) {
        float& peak = of_heads[matrix % of_heads.size()];
        for (const float x : scores.values<float>().subspan(matrix * each, each))
          peak = std::max(peak, std::abs(x));
      }
    }
  }
  return peaks;
}

}  // namespace

HeadScales ChooseHeadScales(const Model& model, const Observations& seen, int threads) {
  Ops products;
  for (const Int8Layer& layer : model.plan.layers) {
    if (HasScalableHeads(layer.head()) &&
        seen.points[layer.output].histogram().max() > kFineScores &&
        IsFreeToMove(model, model.plan.points[layer.output]))
      products.push_back(&layer.head());
  }
  if (products.empty() || !model.config.Flag("include_cle")) return {};
  HeadScales scales;
  for (size_t k = 0; std::vector<float>& peaks : PeaksOf(model, products, seen, threads)) {
    const std::string& name = products[k++]->name();
    std::vector<float> sorted = peaks;
    std::ranges::sort(sorted);
    if (!(sorted[(sorted.size() - 1) / 2] < kWorthScaling * sorted.back())) continue;
    for (float& peak : peaks) peak = std::max(peak / sorted.back(), kLeastScale);
    scales[name] = std::move(peaks);
  }
  return scales;
}

}  // namespace dpuforge::quantizer
