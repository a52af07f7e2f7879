// Where each layer of a model runs and why, what it costs, and what it loses to rounding.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/frame_report.h"
#include "dpu/timing.h"
#include "quantizer/analysis.h"
#include "xir/graph.h"

namespace dpuforge::inspector {

// An op that computes, or an input or output of the model. Constants, conversions and reshapes that
// cost nothing are left out.
struct InspectedLayer {
  std::string name;
  std::string type;
  std::string device;  // "DPU" or "CPU", or "USER" at the model's ends. Empty before compilation.
  xir::Shape shape;
  int subgraph = -1;             // An index into the subgraphs, if it is in one.
  std::vector<int> inputs = {};  // Indices of earlier layers.
  std::string module = {};
  std::string source = {};
  std::string reason = {};  // Why it is on the CPU.
  std::string remedy = {};
  dpu::Usage usage = {};
  double cpu_ms = 0;  // Of the kernel that is named after it.
  std::optional<quantizer::LayerAnalysis> error = {};
};

struct Subgraph {
  std::string name;
  std::string device;
  double start = 0;  // In cycles, with the DPU subgraphs one after another.
  dpu::Usage usage = {};
};

// Cycles in which an engine works for one layer. Pauses too short to draw are closed.
struct Span {
  double start;
  double end;
  int layer;
};

struct Inspection {
  std::string model;
  std::string target = {};
  double megahertz = 0;
  compiler::FrameReport frame = {};
  std::vector<Subgraph> subgraphs = {};     // In running order, without those of the inputs.
  std::vector<InspectedLayer> layers = {};  // In the same order.
  dpu::Usage usage = {};
  std::array<std::vector<Span>, dpu::kEngineCount> timeline = {};
  std::optional<quantizer::Analysis> analysis = {};
  std::vector<std::string> notes = {};

  [[nodiscard]] double Milliseconds(double cycles) const { return cycles / megahertz / 1000; }
};

struct Options {
  std::optional<dpu::Target> target;               // A compiled model needs none.
  std::optional<double> megahertz = std::nullopt;  // In place of the one in `frame`.
  quantizer::Config config = quantizer::Config();  // For a float model.
  compiler::FrameSettings frame = {};
};

// A float graph is quantized with made-up scales and compiled, and a quantized one is compiled. A
// compiled one is taken as it is, unless the target is another than its own.
[[nodiscard]] Inspection Inspect(xir::Graph graph, const Options& options);

// Only the subgraphs and the layers, of a graph as it is.
[[nodiscard]] Inspection Outline(const xir::Graph& graph);

// `analysis` is of the float graph that was inspected.
void AddErrors(Inspection& inspection, quantizer::Analysis analysis);

}  // namespace dpuforge::inspector
