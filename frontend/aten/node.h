// One call of an ATen operator, as its import rule sees it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/algebra/shapes.h"
#include "op_registry/op_def.h"

namespace dpuforge::frontend::aten {

// A Python number: 64-bit integers and doubles both keep their value.
struct Number {
  double real = 0;
  int64_t whole = 0;
  bool is_real = false;
};

// Where a tensor lay in PyTorch's memory, in elements.
struct Placement {
  Strides strides;
  int64_t offset = 0;
};

// At most one of the three is filled; none is for `None`.
struct Argument {
  std::string name;
  std::string kind = {};  // As the export calls it: "as_bool", "as_ints", "as_scalar_type".
  std::vector<OptionalValue> tensors = {};
  std::vector<Number> numbers = {};
  std::optional<std::string> text = std::nullopt;
  bool is_list = false;
  Placement placement = {};  // Of a single tensor.
  Values computed = {};      // In place of a list of `numbers`, if one of them depends on the data.

  [[nodiscard]] bool is_none() const {
    return !is_list && tensors.empty() && numbers.empty() && !text;
  }
};

// The export leaves out arguments that have their default, so a rule names the default. A rule need
// not promote types as PyTorch does: its results are cast to the recorded types.
class Node {
 public:
  Node(Builder& builder, std::vector<Argument> arguments, std::vector<TensorType> results)
      : builder_(&builder), arguments_(std::move(arguments)), results_(std::move(results)) {}

  [[nodiscard]] Builder& builder() const { return *builder_; }
  [[nodiscard]] const std::vector<Argument>& arguments() const { return arguments_; }
  // As the export recorded them. An extent that it left open is -1.
  [[nodiscard]] const std::vector<TensorType>& results() const { return results_; }
  [[nodiscard]] xir::DataType result_type() const { return results_.at(0).type; }

  // Null if it is absent or `None`.
  [[nodiscard]] const Argument* Find(std::string_view name) const;
  [[nodiscard]] bool Has(std::string_view name) const { return Find(name) != nullptr; }

  // The first argument, which schemas call `self` or `input`.
  [[nodiscard]] Value self() const;
  // The same call with another tensor as that argument, or as an item of it.
  [[nodiscard]] Node WithTensor(const Value& tensor, size_t argument = 0, size_t item = 0) const;

  // A number counts as a tensor of rank 0.
  [[nodiscard]] Value Tensor(std::string_view name) const;
  [[nodiscard]] OptionalValue OptionalTensor(std::string_view name) const;
  [[nodiscard]] Values Tensors(std::string_view name) const;

  // Without a fallback, each throws Error if the argument is absent.
  [[nodiscard]] int64_t Int(std::string_view name,
                            std::optional<int64_t> fallback = std::nullopt) const;
  // Also throws Error if it does not fit.
  [[nodiscard]] int SmallInt(std::string_view name,
                             std::optional<int> fallback = std::nullopt) const;
  [[nodiscard]] double Real(std::string_view name,
                            std::optional<double> fallback = std::nullopt) const;
  [[nodiscard]] bool Flag(std::string_view name, bool fallback = false) const {
    return Int(name, fallback ? 1 : 0) != 0;
  }
  [[nodiscard]] std::string Text(std::string_view name, const std::string& fallback) const;
  // Empty if absent. A single number is a list of one.
  [[nodiscard]] Ints IntList(std::string_view name) const;
  [[nodiscard]] std::vector<double> RealList(std::string_view name) const;
  // The same, where the numbers may be computed.
  [[nodiscard]] Values ScalarList(std::string_view name) const;
  [[nodiscard]] Extents ExtentList(std::string_view name) const;

 private:
  [[nodiscard]] std::vector<Number> Numbers(std::string_view name) const;
  [[nodiscard]] Number NumberOf(std::string_view name) const;

  Builder* builder_;
  std::vector<Argument> arguments_;
  std::vector<TensorType> results_;
};

// The elements of a constant.
[[nodiscard]] std::vector<Number> AsNumbers(const Value& x);

}  // namespace dpuforge::frontend::aten
