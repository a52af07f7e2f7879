#include "compiler/schedule/diagonals.h"

namespace dpuforge::compiler {
namespace {

// Each row has the weights of one output channel, for the chunk of the input that is on chip.
void StoreForRamps(SegmentPlan& plan, Storage& storage) {
  for (Stage& stage : plan.segment.stages) {
    if (stage.engine() != dpu::Engine::kConv || !stage.layer->is_ramp) continue;
    const int channels = stage.output.channels;
    const int depth = plan.tiling.Held(plan.segment.stores[stage.output.store], channels);
    std::vector<int8_t> matrix(static_cast<size_t>(channels) * depth);
    for (int c = 0; c < channels; ++c)
      matrix[c * depth + c % depth] = storage.ConstantAt(stage.weights.At(0, 0, c));
    stage.weights = storage.AddKernels(matrix, channels, 1);
  }
}

// Likewise for the planes of a shared stage, chunk after chunk.
void StoreForPlanes(SegmentPlan& plan, Storage& storage, int lanes) {
  for (Stage& stage : plan.segment.stages) {
    if (!stage.shared) continue;
    const int channels = plan.segment.stores[stage.inputs[0].store].planes * lanes;
    const int taps = stage.weights.width;
    const int chunks =
        plan.segment.stores[stage.output.store].sliced ? plan.tiling.Chunks(plan.segment) : 1;
    if (channels == 0) continue;
    std::vector<int8_t> matrix(static_cast<size_t>(chunks) * channels * taps * lanes);
    for (int row = 0; row < chunks * channels; ++row) {
      const int c = row / channels * plan.tiling.chunk_channels + row % channels;
      for (int tap = 0; tap < taps && c < stage.output.channels; ++tap) {
        matrix[(row * taps + tap) * lanes + c % lanes] =
            storage.ConstantAt(stage.weights.At(0, tap, c));
      }
    }
    stage.diagonals = storage.AddKernels(matrix, chunks * channels, taps);
  }
}

}  // namespace

void StoreDiagonals(SegmentPlan& plan, Storage& storage, const dpu::Target& target) {
  StoreForRamps(plan, storage);
  StoreForPlanes(plan, storage, target.lanes);
}

}  // namespace dpuforge::compiler
