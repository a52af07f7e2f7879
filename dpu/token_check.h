// The check that a program is correct however its four engines overlap.
//
// Each ordered pair of engines has a counter of tokens, and the k-th wait on it pairs with the
// k-th signal. This model is inferred: every program from AMD's compiler that we know obeys it,
// but AMD's own simulator ignores tokens.
#pragma once

#include "dpu/instruction.h"
#include "dpu/target.h"

namespace dpuforge::dpu {

struct TokenReport {
  int max_lead = 0;  // The most signals ahead of their waits on one counter, in stream order.
};

// Throws Error, naming the instructions, unless: every wait has an earlier signal and every signal
// a wait; instructions that conflict are ordered by tokens; everything happens before the one END,
// which comes last; and the masks have the forms that AMD's code has.
TokenReport CheckTokens(const Program& program, const Target& target);

}  // namespace dpuforge::dpu
