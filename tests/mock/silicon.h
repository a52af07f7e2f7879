// A DPU for tests: our simulator behind physical addresses. The drivers' stand-ins share it.
//
// Its memory is apart from the program's mappings and starts as noise, so a sync that is missing
// gives a wrong result, as a stale cache would.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace dpuforge::mock {

// Written as "job_us=500,fail_job=3". A program takes them from $DPUFORGE_MOCK. Jobs and
// allocations count from 1.
struct Settings {
  uint64_t fingerprint = 0x0101000056010407;
  uint64_t vivado_cores = 0;  // If not 0, there is a /dev/dpu.
  uint64_t job_us = 0;        // The least time of a job.
  uint64_t compute = 1;       // With 0, a job only takes its time.
  uint64_t fail_job = 0;
  uint64_t fail_state = 0;  // XRT's state for that job, or the driver's errno. 3 never ends.
  uint64_t fail_allocation = 0;
  uint64_t corrupt_job = 0;  // Its last SAVE writes one wrong byte.
  uint64_t no_relu6 = 0;     // ReLU6 has no ceiling, as might be on real hardware.
  // By its name in dpu/forms.h: a job that has this form writes one wrong byte, or never ends.
  std::string wrong_form = {};
  std::string hanging_form = {};
  uint64_t loaded_design = 0;  // Each byte of the id that XRT has at first.
  uint64_t drop_syncs = 0;     // Once a job has run: 1 those to the device, 2 those from it.
};

// Written as JSON to the file $DPUFORGE_MOCK_REPORT when the first job starts, when the last
// buffer is freed, and when the program ends.
struct Counts {
  int64_t allocations = 0;
  int64_t live_buffers = 0;
  int64_t bytes_to_device = 0;
  int64_t register_reads = 0;
  int64_t jobs = 0;
  int64_t pair_packets = 0;
  int64_t image_packets = 0;
  int64_t most_jobs_at_once = 0;
  std::array<int64_t, 4> jobs_on_core = {};
};

// Starts afresh: no counts, and no job running.
void Reset(std::string_view settings);
[[nodiscard]] Settings CurrentSettings();
[[nodiscard]] Counts CurrentCounts();

// Returns the address, or 0 if the allocation is set to fail.
uint64_t Allocate(size_t bytes);
void Free(uint64_t address);
void Write(uint64_t address, const void* from, size_t bytes);
void Read(uint64_t address, void* to, size_t bytes);

struct Job {
  int core = 0;
  uint64_t code = 0;
  std::array<uint64_t, 8> regions = {};
  // Set by Start.
  uint64_t number = 0;
  uint64_t fail_state = 0;
  std::chrono::steady_clock::time_point due = {};
};

// All three throw std::runtime_error for what would upset real hardware: a register with a wrong
// value, a wild address, a core that is busy, or two jobs that write one buffer.
[[nodiscard]] Job DecodePacket(const uint32_t* packet);
void Start(Job& job);
void Finish(const Job& job);  // Computes, unless the job is to fail, and waits until it is due.

inline constexpr uint64_t kCyclesPerJob = 0x100000123;  // Both halves count.
[[nodiscard]] uint32_t ReadRegister(uint32_t offset);

}  // namespace dpuforge::mock
#pragma GCC visibility pop
