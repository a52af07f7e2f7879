#include "compiler/banks.h"

#include <deque>

#include "base/error.h"

namespace dpuforge::compiler {

std::vector<int> AllocateBanks(std::span<const Buffer> buffers) {
  struct RingState {
    std::deque<const Buffer*> held;
    int used_words = 0;
    int next_word = 0;
  };
  std::array<RingState, kRingCount> rings;
  std::vector<int> first_words;
  for (const Buffer& buffer : buffers) {
    RingState& ring = rings[static_cast<size_t>(buffer.ring)];
    for (ring.used_words += buffer.words; ring.used_words > dpu::kBankWords;
         ring.held.pop_front()) {
      if (ring.held.empty() || ring.held.front()->last_task >= buffer.first_task) {
        throw InternalError("a plan overflows ring {}", static_cast<int>(buffer.ring));
      }
      ring.used_words -= ring.held.front()->words;
    }
    ring.held.push_back(&buffer);
    first_words.push_back(ring.next_word);
    ring.next_word = (ring.next_word + buffer.words) % dpu::kBankWords;
  }
  return first_words;
}

int FirstBank(Ring ring, const dpu::Target& target) {
  const std::array<int, kRingCount> banks = {0, target.group_banks, target.first_weight_bank(),
                                             target.alu_weight_bank(), target.bias_bank()};
  return banks[static_cast<size_t>(ring)];
}

}  // namespace dpuforge::compiler
