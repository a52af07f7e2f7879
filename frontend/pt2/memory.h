// Tensors that share memory, in a graph that cannot write in place.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "frontend/algebra/indexing.h"

namespace dpuforge::frontend::pt2 {

// A tensor that owns its memory, or a view of another. A write gives it a new value, which reaches
// its base only when something else reads that, and views are derived again when they are next
// read. So a tensor that is written piece by piece is joined once.
class Alias {
 public:
  // How a view follows from its base. With a `band`, it is a reshape of that, and needs no
  // `derive`.
  struct View {
    std::function<Value(const Value& base)> derive = {};
    std::optional<Band> band = std::nullopt;
  };

  // `value` is absent if its rule did not produce it.
  Alias(OptionalValue value, bool is_state) : value_(std::move(value)), is_state_(is_state) {}
  // `value` is the view of `base.Outline()`. The base must outlive it.
  Alias(const Value& value, Alias& base, View view);
  Alias(const Alias&) = delete;
  Alias& operator=(const Alias&) = delete;

  // Whether the memory is a parameter's or a buffer's.
  [[nodiscard]] bool is_state() const { return owner_->is_state_; }

  [[nodiscard]] bool has_value() const { return value_.has_value(); }

  // The right shape and type at no cost, but perhaps with the values from before a write.
  [[nodiscard]] Value Outline() const;
  Value Read();
  void Write(const Value& value);

 private:
  void Refresh();
  void TakeWrittenView();
  Value Joined();
  Value ReadBand(const Band& band);
  [[nodiscard]] bool CutsAcrossPieces(const Band& band) const;

  OptionalValue value_;
  bool is_state_ = false;
  bool was_written_ = false;  // Through any view. Only the owner keeps this.
  Alias* owner_ = this;
  Alias* base_ = nullptr;
  View view_;

  // Newer than `value_` are the pieces, by their start along one axis, and then one view.
  std::map<int, Value> pieces_;
  int pieces_axis_ = 0;
  Alias* written_view_ = nullptr;

  int64_t version_ = 0;
  int64_t base_version_ = -1;  // From which `value_` was derived.
};

}  // namespace dpuforge::frontend::pt2
