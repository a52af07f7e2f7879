#include "compiler/schedule/dataflow.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace dpuforge::compiler {
namespace {

// False only if they certainly share no byte.
bool MayOverlap(const View& a, const View& b) {
  if (a.offset >= b.end() || b.offset >= a.end()) return false;
  int64_t period = 0;
  for (const View& view : {a, b}) {
    if (view.height > 1) period = std::gcd(period, view.row_step);
    if (view.width > 1) period = std::gcd(period, view.pixel_step);
  }
  if (period == 0) return true;
  const int64_t distance = FloorMod(b.offset - a.offset, period);
  return distance < a.channels || period - distance < b.channels;
}

Read Trace(const View& view, std::span<const int> candidates, std::span<const Node> nodes) {
  Read read;
  for (const int writer : candidates) {
    const Layer& layer = nodes[writer].layer;
    const View& written = layer.output;
    if (!MayOverlap(view, written)) continue;
    read.writers.push_back(writer);
    const int64_t distance = written.offset - view.offset;
    if (!written.HasGridOf(view) || distance >= view.channels || -distance >= written.channels ||
        layer.save_mode != dpu::Save::Mode::kCopy) {
      continue;
    }
    const int first = static_cast<int>(distance);
    read.pieces.push_back({writer,
                           {std::max(first, 0), std::min(first + written.channels, view.channels)},
                           std::max(-first, 0)});
  }
  std::ranges::stable_sort(read.pieces, {},
                           [](const Piece& piece) { return piece.channels.begin; });
  int covered = 0;
  for (const Piece& piece : read.pieces)
    covered = piece.channels.begin == covered ? piece.channels.end : -1;
  if (covered != view.channels) {
    read.pieces.clear();
    return read;
  }
  read.writers.clear();
  for (const Piece& piece : read.pieces) read.writers.push_back(piece.writer);
  return read;
}

}  // namespace

std::vector<Node> TraceDataflow(std::vector<Layer> layers, const Storage& storage) {
  std::vector<Node> nodes;
  nodes.reserve(layers.size());
  std::unordered_map<int, std::vector<int>> writers;  // By buffer.
  for (Layer& layer : layers) {
    const int index = static_cast<int>(nodes.size());
    const auto read = [&](const View& view) {
      Read result = Trace(view, writers[view.buffer], nodes);
      for (const int writer : result.writers) nodes[writer].last_reader = index;
      return result;
    };
    Node node = {std::move(layer), {}, {}};
    for (const View& input : node.layer.inputs) node.inputs.push_back(read(input));
    if (node.layer.is_ramp) node.on_conv.emplace(node.layer).unit = Layer::Unit::kConv;
    node.weight_writers = read(node.layer.weights).writers;
    node.is_result = storage.buffers()[node.layer.output.buffer].region == kOutputs;
    writers[node.layer.output.buffer].push_back(index);
    nodes.push_back(std::move(node));
  }
  return nodes;
}

}  // namespace dpuforge::compiler
