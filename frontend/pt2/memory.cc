#include "frontend/pt2/memory.h"

#include <iterator>
#include <utility>

namespace dpuforge::frontend::pt2 {

Alias::Alias(const Value& value, Alias& base, View view)
    : value_(value),
      owner_(base.owner_),
      base_(&base),
      view_(std::move(view)),
      base_version_(base.pieces_.empty() && base.written_view_ == nullptr ? base.version_ : -1) {}

Value Alias::Outline() const {
  if (!value_) throw Error("it reads a secondary result that is not supported");
  return *value_;
}

Value Alias::Read() {
  if (owner_->was_written_) Refresh();
  return Joined();
}

void Alias::Write(const Value& value) {
  owner_->was_written_ = true;
  Refresh();
  value_ = value;
  pieces_.clear();
  written_view_ = nullptr;
  ++version_;
  for (Alias* view = this; view->base_ != nullptr; view = view->base_)
    view->base_->written_view_ = view;
}

// Brings in what has been written elsewhere than to this tensor and its views.
void Alias::Refresh() {
  if (base_ == nullptr) return;
  base_->Refresh();
  if (base_->written_view_ == this) return;
  base_->TakeWrittenView();
  if (base_version_ == base_->version_) return;
  value_ = view_.band ? ReshapeTo(base_->ReadBand(*view_.band), Outline().extents())
                      : view_.derive(base_->Joined());
  pieces_.clear();
  written_view_ = nullptr;
  ++version_;
  base_version_ = base_->version_;
}

void Alias::TakeWrittenView() {
  Alias* const written = std::exchange(written_view_, nullptr);
  if (written == nullptr) return;
  const Value value = written->Joined();
  if (const std::optional<Band>& band = written->view_.band) {
    if (CutsAcrossPieces(*band)) Joined();
    Extents shape = Outline().extents();
    shape.at(band->axis) = {band->count};
    pieces_axis_ = band->axis;
    pieces_.insert_or_assign(band->start, ReshapeTo(value, shape));
  } else {
    value_ = WriteThrough(Joined(), written->view_.derive, value);
  }
  written->base_version_ = ++version_;
}

Value Alias::Joined() {
  TakeWrittenView();
  if (!pieces_.empty()) value_ = ReplaceBands(Outline(), pieces_axis_, std::exchange(pieces_, {}));
  return Outline();
}

Value Alias::ReadBand(const Band& band) {
  if (CutsAcrossPieces(band)) Joined();
  const auto piece = pieces_.find(band.start);
  return piece != pieces_.end() ? piece->second
                                : Slice(Outline(), band.axis, band.start, band.start + band.count);
}

// False if the band is one of the pieces, or touches none.
bool Alias::CutsAcrossPieces(const Band& band) const {
  if (pieces_.empty()) return false;
  if (band.axis != pieces_axis_) return true;
  const auto after = pieces_.lower_bound(band.start + band.count);
  if (after == pieces_.begin()) return false;
  const auto& [start, piece] = *std::prev(after);
  const int count = piece.size(band.axis);
  return start + count > band.start && (start != band.start || count != band.count);
}

}  // namespace dpuforge::frontend::pt2
