#include "runtime/device/board.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <utility>

#include "base/fork.h"
#include "base/math.h"
#include "base/text.h"
#include "dpu/token_check.h"

namespace dpuforge::runtime {
namespace {

// A LOAD that zeroes the end of a row may fetch those bytes all the same, and the instruction
// fetcher presumably reads ahead.
constexpr int64_t kSlackBytes = 256;

std::string FreeContiguousMemory() {
  constexpr std::string_view kKey = "CmaFree:";
  std::ifstream meminfo("/proc/meminfo");
  for (std::string line; std::getline(meminfo, line);) {
    if (line.starts_with(kKey)) return std::string(Trim(line.substr(kKey.size())));
  }
  return "absent";
}

// The engine whose two counts differ is the one that is stuck.
std::string DescribeProgress(const JobResult& result) {
  if (std::ranges::all_of(result.instructions, [](auto count) { return count.started == 0; }))
    return "";
  std::vector<std::string> engines;
  engines.reserve(result.instructions.size());
  for (int engine = 0; const JobResult::Progress& count : result.instructions) {
    engines.push_back(fmt::format("{} {}/{}", dpu::EngineName(static_cast<dpu::Engine>(engine++)),
                                  count.finished, count.started));
  }
  return "; instructions finished/started: " + Join(engines, ", ");
}

void KeepForEver(std::shared_ptr<const void> object) {
  static std::mutex mutex;
  static auto& kept = *new std::vector<std::shared_ptr<const void>>();
  const std::scoped_lock lock(mutex);
  kept.push_back(std::move(object));
}

}  // namespace

std::shared_ptr<Board> Board::Open(const DeviceChoice& choice) {
  static std::mutex mutex;
  static std::map<DeviceChoice, std::weak_ptr<Board>> boards;
  static const AfterFork after_fork([] {  // A child opens the device for itself.
    std::construct_at(&mutex);
    std::construct_at(&boards);
  });
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Board> board = boards[choice].lock();
  if (board == nullptr || board->is_hung())
    boards[choice] = board = std::make_shared<Board>(OpenDevice(choice));
  return board;
}

Board::Board(std::unique_ptr<Device> device)
    : device_(std::move(device)), cores_(std::min(cores(), kMaxCores)) {}

Buffer Board::Allocate(int64_t bytes, std::string_view contents) {
  const int64_t padded = RoundUp(std::max(bytes, std::ssize(contents)) + kSlackBytes, kPageBytes);
  Buffer buffer;
  try {
    buffer = device_->Allocate(padded);
  } catch (const Error& error) {
    throw Error(
        "no device memory for {} bytes: {}; CmaFree in /proc/meminfo is {}. Stop other users of "
        "the DPU, run fewer --frames at once, or raise the kernel's boot argument cma=",
        padded, error.what(), FreeContiguousMemory());
  }
  std::ranges::fill(buffer->bytes(), std::byte{0});
  if (!contents.empty()) std::memcpy(buffer->bytes().data(), contents.data(), contents.size());
  // Also of the zeros: a dirty line that was written back later would undo the DPU's work.
  buffer->SyncToDevice(0, padded);
  return buffer;
}

CheckedCode Board::Load(const dpu::Program& program, const dpu::Target& target,
                        const dpu::Regions& regions) {
  try {
    dpu::CheckDdrBounds(program, target, regions);
    dpu::CheckTokens(program, target);
  } catch (const Error& error) {
    throw Error("{}; the machine code is damaged and was not run, so copy or compile it again",
                error.what());
  }
  CheckedCode code;
  const std::string bytes = dpu::Encode(program);
  code.buffer_ = Allocate(std::ssize(bytes), bytes);
  std::ranges::transform(regions, code.region_bytes_.begin(), &dpu::Region::bytes);
  return code;
}

JobReport Board::Run(const CheckedCode& code, std::span<const RegionBuffers> regions,
                     CoreMask cores, std::chrono::milliseconds timeout) {
  JobReport report;
  cores_.Run(cores, [&](int core) { report = RunOn(core, code, regions[core], timeout); });
  return report;
}

JobReport Board::RunOn(int core, const CheckedCode& code, const RegionBuffers& regions,
                       std::chrono::milliseconds timeout) {
  if (hung_) throw Error("the DPU takes no more jobs, since {}", hang_);
  Job job = {code.buffer_->address(), {}};
  for (int i = 0; i < dpu::kRegionCount; ++i) {
    const Buffer& buffer = regions[i];
    if ((buffer != nullptr ? std::ssize(buffer->bytes()) : 0) < code.region_bytes_[i])
      throw InternalError("region {} is smaller than the code was checked for", i);
    job.regions[i] = buffer != nullptr ? buffer->address() : kUnusedRegion;
  }
  const Clock::time_point begin = Clock::now();
  const JobResult result = device_->Execute(core, job, timeout);
  if (result.outcome != JobResult::Outcome::kDone) Fail(core, result, code.buffer_, regions);
  return {core, begin, Clock::now(), result.cycles};
}

void Board::Fail(int core, const JobResult& result, const Buffer& code,
                 const RegionBuffers& regions) {
  const std::string what = fmt::format("the job on {} {}{}", info().cores[core].name, result.cause,
                                       DescribeProgress(result));
  if (result.outcome == JobResult::Outcome::kFailed) {
    throw Error("{}. See `dmesg` for the driver's reason, and check the board with --self_test",
                what);
  }
  const std::string message =
      what +
      ". The core may be hung: reload the design (on a Kria: xmutil unloadapp, then loadapp) or "
      "reboot, then check the board with --self_test";
  KeepForEver(shared_from_this());
  KeepForEver(code);
  for (const Buffer& buffer : regions) KeepForEver(buffer);
  std::call_once(first_hang_, [&] { hang_ = message; });
  hung_ = true;
  throw Error("{}", message);
}

}  // namespace dpuforge::runtime
