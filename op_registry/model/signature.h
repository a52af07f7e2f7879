// A model's inputs and outputs, as its user sees them.
//
// Inside an xmodel, maps are NHWC and every tensor has an axis. Attributes on the ops at its two
// ends keep the user's order, names, layout and types, so rewriting the graph cannot lose them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "xir/graph.h"

namespace dpuforge {

// An integer stands for (level - zero) * step.
struct Levels {
  float step = 1;
  int zero = 0;

  // Whether a port of that type can have them.
  [[nodiscard]] bool Suit(std::string_view dtype) const;
};

struct Port {
  const xir::Op* op = nullptr;
  std::string name;
  xir::Shape shape;  // It may have rank 0.
  // Axis i of the op's tensor is axis order[i] of the user's. Empty if nothing moves.
  xir::Ints order = {};
  std::string dtype = {};  // NumPy's name.
  // The axes of an output whose sizes depend on the data. `shape` has their bounds, the valid
  // elements are packed at the tensor's start, and `sizes` computes the shape that they have.
  xir::Ints counted_axes = {};
  const xir::Op* sizes = nullptr;
  // If the user's arrays hold a quantizer's integers, while the op has their real values.
  std::optional<Levels> levels = std::nullopt;
};

struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// For AMD's files, the inputs are the `data` ops, and the outputs those in `return_ops` or else
// those that nothing reads. Throws Error if the attributes are damaged.
[[nodiscard]] Signature SignatureOf(const xir::Graph& graph);

// The graph attributes that hold the nesting of arguments and results, as JSON.
inline constexpr std::string_view kInputTreeAttr = "input_tree";
inline constexpr std::string_view kOutputTreeAttr = "output_tree";

// Set by our quantizer, since a model that has nothing for the DPU has no `fix` op either.
inline constexpr std::string_view kQuantizedAttr = "quantized";

// How pictures were prepared for calibration, as JSON. The runner does the same.
inline constexpr std::string_view kPreprocessingAttr = "preprocessing";

// What the outputs mean, as JSON: the task, the head and the class names.
inline constexpr std::string_view kTaskAttr = "task";

// A digest of the source model's parameters, taken before any pass so that it is the same in every
// release. It ties a calibration to its model.
inline constexpr std::string_view kSourceDigestAttr = "source_digest";

// Whether the op gives a size that depends on the data.
[[nodiscard]] bool IsCount(const xir::Op& op);

// Also true of a compiled model.
[[nodiscard]] bool IsQuantized(const xir::Graph& graph);

// Whether its inputs have our marks, which `AdoptSignature` also gives.
[[nodiscard]] bool IsWrittenByUs(const xir::Graph& graph);

[[nodiscard]] bool IsInput(const xir::Op& op);
[[nodiscard]] bool IsOutput(const xir::Op& op);

// Both ignore `port.op`.
void MarkInput(xir::Op& op, int index, const Port& port);
// Appends an `identity` of `value`: nothing reads it and no rewrite replaces it.
xir::Op& AddOutput(xir::Graph& graph, xir::Op& value, int index, const Port& port);

// Hands the marks of an input or output on to the op that takes its place.
void MovePort(xir::Op& from, xir::Op& to);
void SetPortLayout(xir::Op& op, const xir::Shape& user_shape, const xir::Ints& order);

// Gives a graph from another tool the marks that ours have. Any subgraph tree is dropped.
void AdoptSignature(xir::Graph& graph);

// Removes the ops that no output needs. Inputs stay.
void RemoveDeadOps(xir::Graph& graph);

// Sets what a file of ours carries besides its ops: the format version, `return_ops` and a root.
void FinishModel(xir::Graph& graph);

// Compiled files have a later version, so that a release which would misread their weights refuses
// them.
void MarkAsCompiledByUs(xir::Graph& graph);

// Throws Error for a file from a later release, or one of ours that has lost its end.
void CheckFormatVersion(const xir::Graph& graph);

}  // namespace dpuforge
