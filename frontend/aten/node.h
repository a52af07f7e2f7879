// One call of an ATen operator, as its import rule sees it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/value.h"

namespace dpuforge::frontend::aten {

// A Python number: 64-bit integers and doubles both keep their value.
struct Number {
  double real = 0;
  int64_t whole = 0;
  bool is_real = false;
};

// At most one of the three is filled; none is for `None`.
struct Argument {
  std::string name;
  std::vector<OptionalValue> tensors = {};
  std::vector<Number> numbers = {};
  std::optional<std::string> text = std::nullopt;
  bool is_list = false;

  [[nodiscard]] bool is_none() const {
    return !is_list && tensors.empty() && numbers.empty() && !text;
  }
};

// A result as the export recorded it. An extent that depends on the batch size is -1.
struct ResultType {
  Shape shape;
  xir::DataType type;
};

// The export leaves out arguments that have their default, so a rule names the default.
class Node {
 public:
  Node(Builder& builder, std::vector<Argument> arguments, std::vector<ResultType> results)
      : builder_(builder), arguments_(std::move(arguments)), results_(std::move(results)) {}

  [[nodiscard]] Builder& builder() const { return builder_; }
  [[nodiscard]] const std::vector<Argument>& arguments() const { return arguments_; }
  [[nodiscard]] const std::vector<ResultType>& results() const { return results_; }

  // Whether it is given, and is not `None`.
  [[nodiscard]] bool Has(std::string_view name) const { return Find(name) != nullptr; }

  // The first argument, which schemas call `self` or `input`.
  [[nodiscard]] Value self() const;
  // A number counts as a tensor of rank 0.
  [[nodiscard]] Value Tensor(std::string_view name) const;
  [[nodiscard]] OptionalValue OptionalTensor(std::string_view name) const;
  [[nodiscard]] Values Tensors(std::string_view name) const;

  // Without a fallback, each throws Error if the argument is absent.
  [[nodiscard]] int64_t Int(std::string_view name,
                            std::optional<int64_t> fallback = std::nullopt) const;
  [[nodiscard]] double Real(std::string_view name,
                            std::optional<double> fallback = std::nullopt) const;
  [[nodiscard]] bool Flag(std::string_view name, bool fallback = false) const {
    return Int(name, fallback ? 1 : 0) != 0;
  }
  [[nodiscard]] std::string Text(std::string_view name, const std::string& fallback) const;
  // Empty if absent. A single number is a list of one.
  [[nodiscard]] Ints IntList(std::string_view name) const;
  [[nodiscard]] std::vector<double> RealList(std::string_view name) const;

 private:
  [[nodiscard]] const Argument* Find(std::string_view name) const;
  [[nodiscard]] const Number& NumberOf(std::string_view name) const;

  Builder& builder_;
  std::vector<Argument> arguments_;
  std::vector<ResultType> results_;
};

}  // namespace dpuforge::frontend::aten
