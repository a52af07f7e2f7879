// Adds ops to a graph, each checked against its definition and given its shape and type.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "op_registry/numeric/array.h"
#include "xir/graph.h"

namespace dpuforge {

// What new ops are named after, and where in the user's model they came from.
struct Origin {
  std::string stem;
  xir::Attrs attrs = {};
};

[[nodiscard]] Origin OriginOf(const xir::Op& op);

class Builder {
 public:
  // Appends to the graph.
  Builder(xir::Graph& graph, Origin origin) : graph_(graph), origin_(std::move(origin)) {}
  // Inserts just before `op`, under its origin.
  Builder(xir::Graph& graph, const xir::Op& op)
      : graph_(graph), origin_(OriginOf(op)), before_(&op) {}

  [[nodiscard]] xir::Graph& graph() const { return graph_; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }

  // `operands` fill the definition's arguments in order. Throws Error if they do not fit it.
  xir::Op& Add(std::string_view type, const std::vector<xir::Op*>& operands, xir::Attrs attrs = {});

  // The same, but an op of constants is evaluated now, and its result returned as a constant.
  xir::Op& Apply(std::string_view type, const std::vector<xir::Op*>& operands,
                 xir::Attrs attrs = {});

  // An op with an int8 result at `position`.
  xir::Op& AddFixed(std::string_view type, const std::vector<xir::Op*>& operands, xir::Attrs attrs,
                    int position);

  xir::Op& Constant(xir::Shape shape, xir::DataType type, xir::Bytes bytes);
  xir::Op& Constant(Array array) {
    return Constant(array.shape, array.type, xir::Bytes(std::move(array.data)));
  }
  xir::Op& Floats(xir::Shape shape, const std::vector<float>& values) {
    return Constant(std::move(shape), xir::kFloat32, xir::Bytes::Of(values));
  }

  // Both look through an op of their own kind, and add nothing if nothing would change.
  xir::Op& Reshape(xir::Op& input, const xir::Shape& shape);
  xir::Op& Transpose(xir::Op& input, const xir::Ints& order);

 private:
  xir::Graph& graph_;
  Origin origin_;
  const xir::Op* before_ = nullptr;
};

// Renames an op and its tensor, with a number appended if the name is taken.
void NameOp(xir::Graph& graph, xir::Op& op, const std::string& name);

// Gives `heir` the name of `op`, which is about to be removed.
void TakeName(xir::Graph& graph, xir::Op& heir, xir::Op& op);

// The value of an op whose operands are all constants.
[[nodiscard]] xir::Bytes Evaluate(const xir::Op& op);

}  // namespace dpuforge
