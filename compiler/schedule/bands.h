// The layouts of rows that each engine can read and write, and how many rows it then makes at once.
// These rules avoid what `dpu::FindUnseen` looks for, unless the target allows it.
#pragma once

#include <span>

#include "compiler/schedule/segment.h"

namespace dpuforge::compiler {

// The `Store::packing` of a layer's input. It is 0 for an ELEW, which can read any.
[[nodiscard]] int PackingToRead(const Layer& layer, const Axis& rows, const dpu::Target& target);

// The `Store::origin` that keeps a stage's windows within the fewest laps.
[[nodiscard]] int OriginToRead(const Stage& stage, int input_height, int packing,
                               const dpu::Target& target);

// The packing that a layer writes fastest, and whether it can write another.
[[nodiscard]] int NaturalPacking(const Layer& layer);
[[nodiscard]] bool CanWrite(const Layer& layer, int packing, const dpu::Target& target);

// The banks between the inputs of an ELEW's rows, or 0 if it can make only one row at a time.
[[nodiscard]] int ElewBankStep(const Axis& rows, const Store& input, const Store& output);

// Whether CONV could take some channels of a layer that is the ALU's.
[[nodiscard]] bool CanShare(const Layer& layer, const dpu::Target& target);

// Sets `instruction_rows` and `band`, and clears `shared` if CONV cannot take its part. False if no
// number of rows will do.
[[nodiscard]] bool ChooseBand(Stage& stage, std::span<const Store> stores,
                              const dpu::Target& target);

}  // namespace dpuforge::compiler
