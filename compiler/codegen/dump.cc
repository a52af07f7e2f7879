#include "compiler/codegen/dump.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"
#include "compiler/lower/parcels.h"

namespace dpuforge::compiler {
namespace {

std::string Text(const xir::Op& op) {
  return fmt::format("{} '{}'", op.type(), Printable(op.name()));
}

std::string Text(const View& view, const Storage& storage) {
  constexpr std::array kRegions = {"constants", "workspace", "inputs", "outputs"};
  return fmt::format("{}x{}x{} at byte {} of buffer {} ({}), steps {} and {}", view.height,
                     view.width, view.channels, view.offset, view.buffer,
                     kRegions[storage.buffers()[view.buffer].region], view.row_step,
                     view.pixel_step);
}

std::string Text(const Axis& axis) {
  std::string text = fmt::format("stride {}", axis.stride);
  for (int i = 0; i < axis.spread; ++i)
    text += fmt::format(", kernel {} with pad {}", axis.phase(i).kernel, axis.phase(i).pad);
  return text;
}

std::string Layers(const Intermediates& made) {
  constexpr std::array kUnits = {"CONV", "ALU", "ELEW"};
  std::string text;
  for (int index = 0; const Node& node : made.plan.nodes) {
    const Layer& layer = node.layer;
    text += fmt::format("layer {}: {} for {}\n  rows: {}\n  columns: {}\n", index++,
                        kUnits[static_cast<int>(layer.unit)], Text(*made.ops[layer.op]),
                        Text(layer.rows), Text(layer.columns));
    if (layer.parcels) text += fmt::format("  parcels: {} bands\n", layer.parcels->bands.size());
    for (const View& input : layer.inputs) text += "  input: " + Text(input, made.storage) + "\n";
    if (layer.has_weights()) text += "  weights: " + Text(layer.weights, made.storage) + "\n";
    if (layer.has_biases()) text += "  biases: " + Text(layer.biases, made.storage) + "\n";
    text += "  output: " + Text(layer.output, made.storage) + "\n";
  }
  return text;
}

std::string Segments(const Intermediates& made) {
  std::string text;
  int layer = 0;  // Stages take the layers in their order.
  for (int index = 0; const SegmentPlan& plan : made.plan.segments) {
    const Segment& segment = plan.segment;
    text += fmt::format("segment {}: strips {}, chunks {}\n", index++, plan.tiling.strips,
                        plan.tiling.Chunks(segment));
    for (int number = 0; const Stage& stage : segment.stages) {
      text += fmt::format("  stage {}: ", number++);
      if (stage.layer == nullptr) {
        text += fmt::format("load from buffer {}", stage.ddr.buffer);
      } else {
        const bool moved = stage.layer->is_ramp && stage.engine() == dpu::Engine::kConv;
        const bool copies = !moved && stage.layer != &made.plan.nodes[layer].layer;
        text += copies ? "copy" : fmt::format("layer {}{}", layer++, moved ? " on CONV" : "");
      }
      for (const Operand& input : stage.inputs) text += fmt::format(" from store {}", input.store);
      text += fmt::format(" to store {}{}", stage.output.store, stage.saves ? ", saved" : "");
      if (const int planes = segment.stores[stage.output.store].planes; planes > 0)
        text += fmt::format(", with {} planes", planes);
      if (stage.tail.rows > 0) text += fmt::format(", with a tail in {} parts", stage.tail.parts);
      text += '\n';
    }
    for (int number = 0; const auto& [stage, rows] : plan.order.steps) {
      text += fmt::format("  step {}: stage {} makes rows {} to {}\n", number++, stage, rows.begin,
                          rows.end - 1);
    }
  }
  return text;
}

std::string Banks(const Intermediates& made) {
  const int banks = made.target.group_banks;
  std::string text;
  for (int index = 0; const SegmentPlan& plan : made.plan.segments) {
    text += fmt::format("segment {}\n", index++);
    for (int number = 0; const Store& store : plan.segment.stores) {
      const Ring& ring = plan.rings[number];
      text += fmt::format(
          "  store {}: {}x{}x{}, packing {}, origin {}, banks {} to {}, "
          "{} slots of {} words from word {}\n",
          number++, store.height, store.width, store.channels, store.packing, store.origin,
          ring.group * banks, (ring.group + 1) * banks - 1, ring.slots, ring.slot_words,
          ring.first_word);
    }
  }
  return text;
}

std::string Tasks(const Intermediates& made) {
  std::string text;
  for (int index = 0; const auto& [instructions, needs, op] : made.tasks.tasks) {
    const auto first = made.tasks.instructions.begin() + instructions.begin;
    text +=
        fmt::format("task {}: {} for {}{}{}\n{}", index++, dpu::EngineName(first->engine()),
                    Text(*made.ops[op]), needs.empty() ? "" : ", after ",
                    fmt::join(std::span(made.tasks.needs).subspan(needs.begin, needs.size()), " "),
                    dpu::Disassemble({first, first + instructions.size()}));
  }
  return text;
}

}  // namespace

Dumper FindDumper(std::string_view stage) {
  const std::array<std::string, 4> stages = {"layers", "segments", "banks", "tasks"};
  constexpr std::array kDumpers = {Layers, Segments, Banks, Tasks};
  if (stage.empty()) return nullptr;
  const auto found = std::ranges::find(stages, stage);
  if (found != stages.end()) return kDumpers[found - stages.begin()];
  throw UsageError("there is no stage '{}' to dump{}; the stages are {}", stage,
                   Suggestion(stage, stages), Join(stages, ", "));
}

}  // namespace dpuforge::compiler
