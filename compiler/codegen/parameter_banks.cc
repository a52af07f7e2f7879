#include "compiler/codegen/parameter_banks.h"

#include <utility>

#include "base/error.h"

namespace dpuforge::compiler {
namespace {

constexpr int kMaxPixelBytes = 1280;  // AMD's compiler is seen to load as many.

}  // namespace

DdrRow TouchRow(const View& row, bool writes, const Storage& storage, TaskGraphBuilder& tasks) {
  const Buffer& buffer = storage.buffers()[row.buffer];
  if (!buffer.address) throw InternalError("buffer {} is not in DDR", row.buffer);
  DdrRow placed = {buffer.region, row};
  placed.view.offset += *buffer.address;
  if (buffer.region == kWorkspace || buffer.region == kOutputs)
    tasks.AccessDdr(buffer.region, placed.view.offset,
                    placed.view.At(0, row.width - 1, row.channels), writes);
  return placed;
}

ParameterBank::Held ParameterBank::Fetch(const View& view, int op) {
  const auto [entry, is_new] = held_.try_emplace({view.buffer, view.offset, view.height, view.width,
                                                  view.channels, view.row_step, view.pixel_step});
  auto& [start, cell] = entry->second;
  if (!is_new && words_loaded_ - start <= dpu::kBankWords)
    return {static_cast<int>(start % dpu::kBankWords), cell};

  const int words = target_.Words(view.height) * view.width * target_.Words(view.channels);
  start = std::exchange(words_loaded_, words_loaded_ + words);
  const int word = static_cast<int>(start % dpu::kBankWords);
  cell = tasks_.AddCell(bank_, word, words);
  if (bank_ == target_.first_weight_bank()) {
    LoadKernels(view, {word, cell}, op);
  } else {
    Load(view, {bank_, word}, cell, op);
  }
  return {word, cell};
}

// A kernel that has no spare lanes between its taps can pass for one pixel. Then one LOAD brings
// all the kernels of a bank.
void ParameterBank::LoadKernels(const View& view, const Held& held, int op) {
  const int lanes = target_.lanes;
  const int kernel_bytes = view.width * view.channels;
  const int kernel_words = view.width * target_.Words(view.channels);
  const bool as_pixel =
      kernel_bytes <= kMaxPixelBytes && (view.width == 1 || view.channels % lanes == 0);
  for (int row = 0; row < (as_pixel ? std::min(lanes, view.height) : view.height); ++row) {
    const View kernels = as_pixel ? View{view.buffer,
                                         view.At(row, 0, 0),
                                         1,
                                         CeilDiv(view.height - row, lanes),
                                         kernel_bytes,
                                         0,
                                         lanes * view.row_step}
                                  : view.Rows(row, 1);
    Load(kernels, {bank_ + row % lanes, held.word + row / lanes * kernel_words}, held.cell, op);
  }
}

void ParameterBank::Load(const View& row, dpu::BankAddress to, int cell, int op) {
  tasks_.Begin(chain_, op);
  EmitLoad(TouchRow(row, false, storage_, tasks_), to, target_, tasks_.instructions());
  tasks_.Access(cell, true);
  tasks_.End();
}

}  // namespace dpuforge::compiler
