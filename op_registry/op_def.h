// Everything that dpuforge knows about one type of operator.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "xir/graph.h"

namespace dpuforge {

struct TensorType {
  xir::Shape shape;
  xir::DataType type;
  bool operator==(const TensorType&) const = default;
};

// The dense buffers of one evaluation. Inputs are in the order of `Operands`, and never overlap
// the output.
struct Call {
  std::span<const void* const> inputs;
  void* output;
  ThreadPool& pool;

  template <class T>
  [[nodiscard]] const T* In(size_t index = 0) const {
    return index < inputs.size() ? static_cast<const T*>(inputs[index]) : nullptr;
  }
  template <class T>
  [[nodiscard]] T* Out() const {
    return static_cast<T*>(output);
  }
};

// Holds what it needs by value, so it outlives its op.
using Kernel = std::function<void(const Call&)>;

struct ArgDef {
  static constexpr int kMany = 1 << 20;
  std::string_view name = "input";
  int min = 1;
  int max = 1;
};

// How an op answers to a reordering of its inputs' axes.
enum class Layout : uint8_t {
  kFixed,  // Its axes have fixed meanings, and axis 0 is the batch.
  kAny,    // Elementwise, so a transpose may move across it.
  kAxes,   // The same, once `axis` and the `per_axis_attrs` are reordered too.
  kNone,   // Nothing is known.
};

// What an op computes in the window that it slides over a map.
struct WindowKind {
  enum Family : uint8_t { kNone, kConvolution, kPool };
  Family family = kNone;
  bool depthwise = false;  // These two are of convolutions.
  bool transposed = false;
};

class Builder;  // In op_registry/builder.h.
struct Work;    // In op_registry/work.h.

struct OpDef {
  std::string type;
  std::string doc;
  std::vector<ArgDef> args = {ArgDef{}};
  Layout layout = Layout::kNone;
  std::vector<std::string_view> per_axis_attrs = {};  // Lists with as many entries for each axis.
  WindowKind window = {};
  bool fixed_point = false;  // Whether it is an int8 form, which XIR names "...-fix".
  // Whether libxir 2.5 defines it. Any other type loads there as a custom op, which has the one
  // argument `input` and carries its `shape` and `data_type`.
  bool in_xir = false;
  // Checks the inputs and attributes, throwing Error, so that the kernel need not.
  std::function<TensorType(const xir::Op&)> infer;
  // The plain kernel. Empty for an op that computes nothing: a source, or a view of its input.
  std::function<Kernel(const xir::Op&)> prepare = {};
  // What one evaluation costs a CPU. Null if its window or its layout tells.
  Work (*work)(const xir::Op&) = nullptr;
  // Of an operator that others define: adds those, on the op's own inputs, and returns the last.
  xir::Op& (*expand)(const xir::Op&, Builder&) = nullptr;

  [[nodiscard]] bool is_view() const { return !prepare && !args.empty(); }
};

}  // namespace dpuforge
