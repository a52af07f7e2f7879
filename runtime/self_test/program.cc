#include "runtime/self_test/program.h"

#include <algorithm>

#include "base/text.h"
#include "runtime/sim/simulator/simulator.h"

namespace dpuforge::runtime {
namespace {

using dpu::Instruction;
using dpu::Opcode;
using enum dpu::Field;

constexpr int kMaxLoadWords = 512;
constexpr int kComputedStep = 200;  // In words. That of a ViT-Tiny's keys on a B4096 is 192.
constexpr int kGuardBytes = 64;     // After each region's last used byte.

class Transfers {
 public:
  Transfers(const dpu::Target& target, bool computed_weights)
      : target_(target), computed_weights_(computed_weights) {}

  dpu::Program loads;
  dpu::Program saves;

  // With the gaps in it, which makes the plainest kind of LOAD.
  void Load(const dpu::BankSpan& span) {
    const int bank = span.start.bank;
    const bool computed = computed_weights_ && bank >= target_.first_weight_bank() &&
                          bank < target_.alu_weight_bank();
    const int region = computed || bank < target_.feature_banks() ? kInputRegion : kParameterRegion;
    const int step = target_.lanes * (computed ? kComputedStep : 1);
    const int words = (span.count - 1) * span.step + span.words;
    for (int done = 0; done < words; done += kMaxLoadWords) {
      const int length = std::min(kMaxLoadWords, words - done);
      loads.push_back(
          Instruction(Opcode::kLoad, {{kBankId, bank},
                                      {kBankAddr, (span.start.word + done) % dpu::kBankWords},
                                      {kChannel, target_.lanes},
                                      {kJumpRead, step},
                                      {kLength, length},
                                      {kRegId, region},
                                      {kDdrAddr, Take(region, length * step)}}));
    }
  }

  void Save(const dpu::BankSpan& span, int channels) {
    saves.push_back(
        Instruction(Opcode::kSave, {{kBankId, span.start.bank},
                                    {kBankAddr, span.start.word % dpu::kBankWords},
                                    {kChannel, channels},
                                    {kJumpRead, span.step},
                                    {kJumpWrite, channels},
                                    {kLength, span.count},
                                    {kRegId, kOutputRegion},
                                    {kDdrAddr, Take(kOutputRegion, span.count * channels)}}));
  }

 private:
  int Take(int region, int bytes) { return (used_[region] += bytes) - bytes; }

  const dpu::Target& target_;
  bool computed_weights_;
  std::array<int, dpu::kRegionCount> used_ = {};
};

// What hardware leaves in a pixel's other lanes is unknown, and no real program reads them.
int DefinedChannels(const dpu::Operation& operation, int all) {
  if (const auto* load = std::get_if<dpu::Load>(&operation)) return load->channels;
  if (const auto* alu = std::get_if<dpu::Alu>(&operation)) return alu->window.channels;
  return all;
}

// Each instruction waits for the one before it. A SAVE on the second port shares its turn.
void Serialize(dpu::Program& program) {
  Instruction* previous = nullptr;
  for (Instruction& in : program) {
    if (in.is_init()) continue;
    if (previous != nullptr && in.opcode() == Opcode::kSave && in[kHpId] == 1) {
      previous->set_signals(0);
      in.set_waits(0);
    } else if (previous != nullptr) {
      previous->set_signals(previous->signals() | dpu::EngineBit(in.engine()));
      in.set_waits(in.waits() | dpu::EngineBit(previous->engine()));
    }
    previous = &in;
  }
}

// In a part of a serial program, the inner instructions all follow the first, and the last follows
// them all. Each is for another engine.
void RunSideBySide(std::span<Instruction> part) {
  Instruction& before = part.front();
  Instruction& after = part.back();
  for (Instruction& in : part.subspan(1, part.size() - 2)) {
    if (in.is_init()) continue;
    const unsigned own = dpu::EngineBit(in.engine());
    before.set_signals(before.signals() | own);
    in.set_waits(own | dpu::EngineBit(before.engine()));
    in.set_signals(own | dpu::EngineBit(after.engine()));
    after.set_waits(after.waits() | own);
  }
}

dpu::Regions RegionsOf(const dpu::Program& program, const dpu::Target& target) {
  dpu::Regions regions;
  for (const dpu::Operation& operation : dpu::Resolve(program, target)) {
    for (const dpu::DdrSpan& span : dpu::FootprintOf(operation, target).ddr) {
      regions[span.region] = {std::max(regions[span.region].bytes, span.end + kGuardBytes),
                              span.region == kOutputRegion};
    }
  }
  return regions;
}

}  // namespace

SelfTestProgram MakeSelfTestProgram(const SelfTestCase& test, const dpu::Target& target) {
  Transfers transfers(target, test.computed_weights);
  for (const dpu::Operation& operation : dpu::Resolve(test.body, target)) {
    const dpu::Footprint footprint = dpu::FootprintOf(operation, target);
    for (const dpu::BankSpan& span : footprint.reads) transfers.Load(span);
    for (const dpu::BankSpan& span : footprint.writes)
      transfers.Save(span, DefinedChannels(operation, span.words * target.lanes));
  }
  SelfTestProgram program = {transfers.loads, {}, {}};
  program.code.insert(program.code.end(), test.body.begin(), test.body.end());
  program.code.insert(program.code.end(), transfers.saves.begin(), transfers.saves.end());
  program.code.emplace_back(Opcode::kEnd);
  Serialize(program.code);
  if (test.side_by_side) {
    RunSideBySide(
        std::span(program.code).subspan(transfers.loads.size() - 1, test.body.size() + 2));
  }
  program.regions = RegionsOf(program.code, target);
  for (int region = 0; region < dpu::kRegionCount; ++region) {
    std::string& bytes = program.contents[region];
    bytes.resize(program.regions[region].bytes);
    simulator::FillWithNoise({reinterpret_cast<int8_t*>(bytes.data()), bytes.size()},
                             Digest(test.name) + region);
    if (region == kParameterRegion ? test.positive_parameters : test.positive_inputs) {
      for (char& byte : bytes) byte = static_cast<char>(byte & INT8_MAX);
    }
  }
  return program;
}

}  // namespace dpuforge::runtime
