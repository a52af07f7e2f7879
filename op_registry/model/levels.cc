#include "op_registry/model/levels.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "op_registry/builder.h"

namespace dpuforge {

void LevelsToReals(const Port& port, const void* data, std::span<float> reals) {
  const Levels grid = port.levels.value_or(Levels());
  DispatchType(FromNumpyName(port.dtype), [&]<class T>(T) {
    std::ranges::transform(
        std::span(static_cast<const T*>(data), reals.size()), reals.begin(),
        [&](T level) { return static_cast<float>(level - grid.zero) * grid.step; });
  });
}

void RoundToLevels(std::span<const Port> ports, std::span<Array> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    const std::optional<Levels>& grid = ports[i].levels;
    if (!grid) continue;
    Array levels(results[i].shape, FromNumpyName(ports[i].dtype));
    DispatchType(levels.type, [&]<class T>(T) {
      using Limits = std::numeric_limits<T>;
      std::ranges::transform(results[i].values<float>(), levels.values<T>().begin(), [&](float x) {
        const float level = std::nearbyint(x / grid->step) + static_cast<float>(grid->zero);
        return static_cast<T>(std::fmin(std::fmax(level, static_cast<float>(Limits::lowest())),
                                        static_cast<float>(Limits::max())));
      });
    });
    results[i] = std::move(levels);
  }
}

void RoundOutputsToLevels(std::span<const Port> ports, xir::Graph& graph) {
  const Signature signature = SignatureOf(graph);
  for (size_t i = 0; const Port& result : signature.outputs) {
    const Port& port = ports[i++];
    if (!port.levels) continue;
    xir::Attrs ends;
    DispatchType(FromNumpyName(port.dtype), [&]<class T>(T) {
      ends = {{"min", static_cast<float>(std::numeric_limits<T>::lowest())},
              {"max", static_cast<float>(std::numeric_limits<T>::max())}};
    });
    xir::Op& output = *graph.Find(result.op->name());
    Builder builder(graph, output);
    const std::vector operands = {&output.input(), &builder.Floats({1}, {port.levels->step}),
                                  &builder.Floats({1}, {static_cast<float>(port.levels->zero)})};
    xir::Graph::ReplaceInput(output, output.input(), builder.Add("fake-quantize", operands, ends));
  }
}

}  // namespace dpuforge
