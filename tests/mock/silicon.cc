#include "tests/mock/silicon.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/math.h"
#include "base/text.h"
#include "dpu/unseen.h"
#include "runtime/sim/simulator/simulator.h"

namespace dpuforge::mock {
namespace {

constexpr int kRunning = 3;  // XRT's state.
constexpr int64_t kPage = 4096;
constexpr uint64_t kUnused = ~uint64_t{0};

struct Block {
  std::vector<int8_t> bytes;
  // If it holds code.
  std::shared_ptr<const simulator::Simulator> simulator = nullptr;
  dpu::Program program = {};
};

Settings Parse(std::string_view text) {
  Settings s;
  const std::map<std::string_view, uint64_t*> fields = {{"fingerprint", &s.fingerprint},
                                                        {"vivado_cores", &s.vivado_cores},
                                                        {"job_us", &s.job_us},
                                                        {"compute", &s.compute},
                                                        {"fail_job", &s.fail_job},
                                                        {"fail_state", &s.fail_state},
                                                        {"fail_allocation", &s.fail_allocation},
                                                        {"corrupt_job", &s.corrupt_job},
                                                        {"no_relu6", &s.no_relu6},
                                                        {"loaded_design", &s.loaded_design},
                                                        {"drop_syncs", &s.drop_syncs}};
  for (const std::string_view item : Split(text, ",")) {
    const std::vector<std::string_view> parts = Split(item, "=");
    if (parts.at(0).ends_with("_form")) {
      (parts[0] == "wrong_form" ? s.wrong_form : s.hanging_form) = parts.at(1);
    } else {
      *fields.at(parts[0]) = std::stoull(std::string(parts.at(1)), nullptr, 0);
    }
  }
  return s;
}

void WriteReport(const Counts& c) {
  const char* path = std::getenv("DPUFORGE_MOCK_REPORT");
  if (path == nullptr) return;
  std::ofstream(path) << fmt::format(
      R"({{"allocations": {}, "live_buffers": {}, "jobs": {}, "pairs": {}, "image": {}, )"
      R"("most_jobs_at_once": {}, "jobs_on_core": [{}, {}], "register_reads": {}}})",
      c.allocations, c.live_buffers, c.jobs, c.pair_packets, c.image_packets, c.most_jobs_at_once,
      c.jobs_on_core[0], c.jobs_on_core[1], c.register_reads);
}

struct State {
  State() {
    if (const char* text = std::getenv("DPUFORGE_MOCK")) settings = Parse(text);
    (void)std::atexit([] { WriteReport(CurrentCounts()); });
  }

  std::mutex mutex;
  Settings settings;
  Counts counts;
  std::map<uint64_t, Block> blocks;
  uint64_t next_address = 0x8'0000'0000;  // Above 32 bits, so that the high words matter.
  uint64_t first_counted = 0;
  std::array<std::optional<Job>, 4> running;

  const Counts& Counted() {
    counts.live_buffers = std::distance(blocks.lower_bound(first_counted), blocks.end());
    return counts;
  }

  // From `address` to the end of its buffer.
  std::span<int8_t> At(uint64_t address, size_t bytes = 1) {
    if (const auto next = blocks.upper_bound(address); next != blocks.begin()) {
      auto& [start, block] = *std::prev(next);
      if (address - start + bytes <= block.bytes.size())
        return std::span(block.bytes).subspan(address - start);
    }
    throw Error("mock: {} bytes at {:#x} are in no buffer", bytes, address);
  }
};

// Never destroyed, since the libraries under test free buffers while the program ends.
State& TheState() {
  static State& state = *new State();
  return state;
}

dpu::Program ReadProgram(std::span<const int8_t> memory) {
  size_t end = 0;
  for (auto opcode = dpu::Opcode::kLoad; opcode != dpu::Opcode::kEnd;) {
    if (end + 4 > memory.size()) throw Error("mock: the code runs off its buffer");
    opcode = static_cast<dpu::Opcode>(static_cast<uint8_t>(memory[end + 3]) >> 4);
    if (dpu::FindFormat(opcode) == nullptr) throw Error("mock: an unknown opcode");
    end += 4 * dpu::FindFormat(opcode)->words;
  }
  return dpu::Decode({reinterpret_cast<const char*>(memory.data()), std::min(end, memory.size())});
}

void DropRelu6(dpu::Program& program) {
  for (dpu::Instruction& in : program) {
    const bool has_field =
        in.opcode() == dpu::Opcode::kConvInit || in.opcode() == dpu::Opcode::kAluInit;
    if (has_field && in[dpu::Field::kActType] == 4) in.Set(dpu::Field::kActType, 1);
  }
}

bool HasForm(const Block& code, const std::string& name, uint64_t fingerprint) {
  if (name.empty()) return false;
  const dpu::FormInfo* info = dpu::FindForm(name);
  if (info == nullptr) throw Error("mock: no form is called '{}'", name);
  return dpu::FindUnseen(ReadProgram(code.bytes), dpu::DecodeFingerprint(fingerprint))
      .forms[IndexOf(info->form)];
}

void Compute(const Job& job) {
  State& state = TheState();
  std::unique_lock lock(state.mutex);
  simulator::Memory memory;
  dpu::Regions regions;
  for (int i = 0; i < dpu::kRegionCount; ++i) {
    if (job.regions[i] != kUnused) memory[i] = state.At(job.regions[i]);
    regions[i] = {std::ssize(memory[i]), true};
  }
  Block& code = state.blocks.at(job.code);
  if (code.simulator == nullptr) {
    code.program = ReadProgram(code.bytes);
    if (state.settings.no_relu6 != 0) DropRelu6(code.program);
    code.simulator = std::make_shared<const simulator::Simulator>(
        code.program, dpu::DecodeFingerprint(state.settings.fingerprint), regions,
        simulator::Simulator::Tokens::kTrust);
  }
  std::optional<dpu::Instruction> last_save;
  for (const dpu::Instruction& in : code.program) {
    if (in.opcode() != dpu::Opcode::kSave) continue;
    last_save = in;
    for (const std::optional<Job>& other : state.running) {
      if (other && other->core != job.core &&
          std::ranges::count(other->regions, job.regions[in[dpu::Field::kRegId]]) > 0)
        throw Error("mock: two running jobs share a buffer that is written");
    }
  }
  const bool corrupt = job.number == state.settings.corrupt_job ||
                       HasForm(code, state.settings.wrong_form, state.settings.fingerprint);
  const simulator::Simulator& simulator = *code.simulator;
  lock.unlock();
  simulator.Run(memory, {.seed = job.number, .shuffle_engines = true});
  if (corrupt && last_save)
    memory[(*last_save)[dpu::Field::kRegId]][(*last_save)[dpu::Field::kDdrAddr]] ^= 0x10;
}

}  // namespace

void Reset(std::string_view settings) {
  State& state = TheState();
  const std::scoped_lock lock(state.mutex);
  state.settings = Parse(settings);
  state.counts = {};
  state.running = {};
  state.first_counted = state.next_address;
}

Settings CurrentSettings() {
  const std::scoped_lock lock(TheState().mutex);
  return TheState().settings;
}

Counts CurrentCounts() {
  State& state = TheState();
  const std::scoped_lock lock(state.mutex);
  return state.Counted();
}

uint64_t Allocate(size_t bytes) {
  State& state = TheState();
  const std::scoped_lock lock(state.mutex);
  if (static_cast<uint64_t>(++state.counts.allocations) == state.settings.fail_allocation) return 0;
  const uint64_t address = state.next_address;
  state.next_address += RoundUp(static_cast<int64_t>(bytes), kPage) + kPage;
  state.blocks[address].bytes.resize(bytes);
  simulator::FillWithNoise(state.blocks[address].bytes, address);
  return address;
}

void Free(uint64_t address) {
  const std::scoped_lock lock(TheState().mutex);
  State& state = TheState();
  if (state.blocks.erase(address) > 0 && state.blocks.empty() && state.counts.jobs > 0)
    WriteReport(state.Counted());
}

void Write(uint64_t address, const void* from, size_t bytes) {
  State& state = TheState();
  const std::scoped_lock lock(state.mutex);
  if (state.settings.drop_syncs == 1 && state.counts.jobs > 0) return;
  std::memcpy(state.At(address, bytes).data(), from, bytes);
  state.counts.bytes_to_device += static_cast<int64_t>(bytes);
}

void Read(uint64_t address, void* to, size_t bytes) {
  State& state = TheState();
  const std::scoped_lock lock(state.mutex);
  if (state.settings.drop_syncs != 2) std::memcpy(to, state.At(address, bytes).data(), bytes);
}

Job DecodePacket(const uint32_t* packet) {
  const uint32_t count = packet[0] >> 12 & 0x7FF;
  const uint32_t opcode = packet[0] >> 23 & 0x1F;
  const std::span payload(packet + 2, count - 1);
  std::array<uint32_t, 0xA0 / 4> registers = {};
  if (opcode == 5 && count == 43) {
    for (size_t i = 0; i < payload.size(); i += 2) registers.at(payload[i] / 4) = payload[i + 1];
  } else if (opcode == 0 && payload.size() == registers.size()) {
    std::ranges::copy(payload, registers.begin());
  } else {
    throw Error("mock: a packet with the header {:#010x}", packet[0]);
  }
  if (!std::has_single_bit(packet[1]) || registers[0x40 / 4] != 1 || registers[0x44 / 4] != 1 ||
      registers[0x48 / 4] != 0x07070F0F) {
    throw Error("mock: a wrong core mask or control register");
  }
  const auto wide = [&](int at) {
    return registers[at / 4] | uint64_t{registers[at / 4 + 1]} << 32;
  };
  Job job = {std::countr_zero(packet[1]), wide(0x50)};
  for (int i = 0; i < dpu::kRegionCount; ++i) job.regions[i] = wide(0x60 + 8 * i);
  const std::scoped_lock lock(TheState().mutex);
  ++(opcode == 5 ? TheState().counts.pair_packets : TheState().counts.image_packets);
  return job;
}

void Start(Job& job) {
  State& state = TheState();
  const std::scoped_lock lock(state.mutex);
  if (state.running.at(job.core)) throw Error("mock: core {} is busy", job.core);
  if (!state.blocks.contains(job.code)) throw Error("mock: no buffer starts at the code's address");
  job.number = ++state.counts.jobs;
  job.fail_state = job.number == state.settings.fail_job ? state.settings.fail_state : 0;
  if (HasForm(state.blocks[job.code], state.settings.hanging_form, state.settings.fingerprint))
    job.fail_state = state.settings.vivado_cores > 0 ? ETIMEDOUT : kRunning;
  job.due = std::chrono::steady_clock::now() + std::chrono::microseconds(state.settings.job_us);
  state.running[job.core] = job;
  ++state.counts.jobs_on_core[job.core];
  if (job.number == 1) WriteReport(state.Counted());
  state.counts.most_jobs_at_once = std::max<int64_t>(
      state.counts.most_jobs_at_once,
      std::ranges::count_if(state.running, [](const auto& slot) { return slot.has_value(); }));
}

void Finish(const Job& job) {
  if (job.fail_state == 0 && CurrentSettings().compute != 0) Compute(job);
  std::this_thread::sleep_until(job.due);
  const std::scoped_lock lock(TheState().mutex);
  TheState().running[job.core].reset();
}

uint32_t ReadRegister(uint32_t offset) {
  {
    const std::scoped_lock lock(TheState().mutex);
    ++TheState().counts.register_reads;
  }
  switch (offset) {
    case 0x20:
      return 0x41010001;
    case 0x28:
    case 0x1E4:
      return 100 << 12 | 300;
    case 0x180:  // The counters of a CONV that is stuck.
    case 0x184:
      return 40;
    case 0x188:
      return 7;
    case 0x18C:
      return 6;
    case 0x1A0:
    case 0x1A4:
      return static_cast<uint32_t>(kCyclesPerJob >> 8 * (offset - 0x1A0));
    case 0x1F0:
    case 0x1F4:
      return static_cast<uint32_t>(CurrentSettings().fingerprint >> 8 * (offset - 0x1F0));
    default:
      return 0;
  }
}

}  // namespace dpuforge::mock
