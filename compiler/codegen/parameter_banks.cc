#include "compiler/codegen/parameter_banks.h"

#include <utility>

#include "base/error.h"

namespace dpuforge::compiler {
namespace {

// A copy of some taps or channels of kernels, as kernels of their own.
View Compacted(const View& view, Storage& storage) {
  std::vector<int8_t> values;
  storage.CopyValues(view, values);
  return storage.AddKernels(values, view.height, view.width);
}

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
  // AMD's compiler loads no biases over the end of their bank.
  if (bank_ == target_.bias_bank() && words_loaded_ % dpu::kBankWords + words > dpu::kBankWords)
    words_loaded_ = RoundUp(words_loaded_, int64_t{dpu::kBankWords});
  start = std::exchange(words_loaded_, words_loaded_ + words);
  const int word = static_cast<int>(start % dpu::kBankWords);
  cell = tasks_.AddCell(bank_, word, words);
  if (bank_ != target_.first_weight_bank()) {
    Load(view, {bank_, word}, cell, op);
  } else if (view.buffer == kConstantBuffer) {
    LoadKernels(view, {word, cell}, op);
  } else {  // Computed kernels have one tap, and lie in their own order.
    for (int row = 0; row < std::min(target_.lanes, view.height); ++row) {
      Load({view.buffer, view.At(row, 0, 0), 1, CeilDiv(view.height - row, target_.lanes),
            view.channels, 0, view.row_step * target_.lanes},
           {bank_ + row, word}, cell, op);
    }
  }
  return {word, cell};
}

// Whole kernels of one bank follow each other in DDR, so one LOAD brings them all.
void ParameterBank::LoadKernels(View view, const Held& held, int op) {
  if (view.row_step != int64_t{view.width} * view.channels) view = Compacted(view, storage_);
  const int lanes = target_.lanes;
  for (int row = 0; row < std::min(lanes, view.height); ++row) {
    const View kernels = {.offset = storage_.constants().AddressOf(view.At(row, 0, 0)),
                          .width = CeilDiv(view.height - row, lanes) * view.width,
                          .channels = view.channels,
                          .pixel_step = view.channels};
    Load(kernels, {bank_ + row, held.word}, held.cell, op);
  }
}

void ParameterBank::Load(const View& row, dpu::BankAddress to, int cell, int op) {
  tasks_.Begin(chain_, op);
  EmitLoad(TouchRow(row, false, storage_, tasks_), to, target_, tasks_.instructions());
  tasks_.Access(cell, true);
  tasks_.End();
}

}  // namespace dpuforge::compiler
