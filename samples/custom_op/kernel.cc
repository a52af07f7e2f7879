// The board's kernel for `cost_volume`, which deploy.py defines in PyTorch.
#include <dpuforge/plugin.h>

#include <algorithm>

namespace {

const char* Create(const dpuforge_call* call, void** /*state*/) {
  if (call->input_count != 2 || call->output_count != 1) return "it takes two maps and gives one";
  const dpuforge_tensor& left = call->inputs[0];
  const dpuforge_tensor& costs = call->outputs[0];
  for (const dpuforge_tensor& map : {left, call->inputs[1], costs}) {
    if (map.type != DPUFORGE_FLOAT32 || map.rank != 4) return "its maps must be float32 NCHW";
    for (const int axis : {0, 2, 3}) {
      if (map.shape[axis] != left.shape[axis]) return "its maps must have one size";
    }
  }
  if (call->inputs[1].shape[1] != left.shape[1]) return "its inputs must have equal channels";
  const dpuforge_attribute* disparities = dpuforge_find_attribute(call, "disparities");
  if (disparities == nullptr || disparities->count != 1 ||
      disparities->integers[0] != costs.shape[1])
    return "it needs an output channel for each of its disparities";
  return nullptr;
}

const char* Run(const dpuforge_call* call, void* /*state*/) {
  const int32_t* shape = call->inputs[0].shape;
  const int channels = shape[1];
  const int width = shape[3];
  const int64_t pixels = int64_t{shape[2]} * width;
  const auto* left = static_cast<const float*>(call->inputs[0].data);
  const auto* right = static_cast<const float*>(call->inputs[1].data);
  auto* cost = static_cast<float*>(call->outputs[0].data);

  std::fill_n(cost, call->outputs[0].elements, 0.0f);
  for (int64_t n = 0; n < shape[0]; ++n) {
    for (int d = 0; d < call->outputs[0].shape[1]; ++d, cost += pixels) {
      for (int c = 0; c < channels; ++c) {
        const int64_t map = (n * channels + c) * pixels;
        for (int64_t row = 0; row < pixels; row += width) {
          for (int64_t at = row + d; at < row + width; ++at)
            cost[at] += left[map + at] * right[map + at - d];
        }
      }
      for (int64_t at = 0; at < pixels; ++at) cost[at] /= static_cast<float>(channels);
    }
  }
  return nullptr;
}

}  // namespace

const dpuforge_plugin* dpuforge_plugin_entry() {
  static const dpuforge_op op = {"cost_volume", Run, Create, nullptr, nullptr};
  static const dpuforge_plugin plugin = {DPUFORGE_PLUGIN_VERSION, 1, &op};
  return &plugin;
}
