#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "dpu/operation.h"

namespace dpuforge::simulator {

// The on-chip memory: rings of words.
class Banks {
 public:
  explicit Banks(const dpu::Target& target)
      : lanes_(target.lanes), bytes_(static_cast<size_t>(target.bank_count()) * bank_bytes()) {}

  [[nodiscard]] std::span<int8_t> bytes() { return bytes_; }

  // Copies `count` bytes from or to consecutive words, going round the ring where they must.
  template <class T>
  void Read(dpu::BankAddress from, int count, T* to) const {
    ForEachRun(from, count,
               [&](int offset, int run) { to = std::copy_n(&bytes_[offset], run, to); });
  }
  void Write(dpu::BankAddress to, int count, const int8_t* from) {
    ForEachRun(to, count, [&](int offset, int run) {
      std::copy_n(from, run, &bytes_[offset]);
      from += run;
    });
  }

  [[nodiscard]] int bank_bytes() const { return dpu::kBankWords * lanes_; }
  [[nodiscard]] int OffsetOf(dpu::BankAddress address) const {
    return address.bank * bank_bytes() + address.word % dpu::kBankWords * lanes_;
  }
  // Where those bytes lie, or null if they go round the ring.
  [[nodiscard]] int8_t* InOnePiece(dpu::BankAddress start, int64_t count) {
    const bool fits = start.word % dpu::kBankWords * lanes_ + count <= bank_bytes();
    return fits ? &bytes_[OffsetOf(start)] : nullptr;
  }

 private:
  template <class Visit>
  void ForEachRun(dpu::BankAddress address, int count, const Visit& visit) const {
    for (int start = address.word % dpu::kBankWords * lanes_; count > 0; start = 0) {
      const int run = std::min(count, bank_bytes() - start);
      visit(address.bank * bank_bytes() + start, run);
      count -= run;
    }
  }

  int lanes_;
  std::vector<int8_t> bytes_;
};

}  // namespace dpuforge::simulator
