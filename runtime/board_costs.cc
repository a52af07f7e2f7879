#include "runtime/board_costs.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "base/file.h"
#include "base/thread_pool.h"
#include "dpu/board_file.h"
#include "dpu/timing.h"
#include "runtime/cortex_a53.h"

namespace dpuforge::runtime {
namespace {

using nlohmann::json;

constexpr double kCpuMegahertz = 1333;  // A Kria's.
// Assumed, for bytes that one core reads or writes. A sync is taken to be one more such pass.
constexpr double kMemoryMbPerSecond = 4000;
constexpr double kJobMilliseconds = 0.153;  // Fitted to boards, together with dpu/timing.h.

double Measured(const json& object, const std::string& key, double most = 1e9) {
  const json& value = object.at(key);
  if (!value.is_number() || value < 1e-9 || value > most)
    throw Error("its {} is {}", key, value.dump());
  return value.get<double>();
}

void ReadCpu(const json& cpu, BoardCosts& costs) {
  costs.cpu = "the processors that the board.json has measured";
  costs.processors =
      std::max(static_cast<int>(Measured(cpu, kProcessorsKey, ThreadPool::kMaxThreads)), 1);
  costs.memory_ns = 1000 / Measured(cpu, kMemoryRateKey);
  costs.send_ns = costs.receive_ns = 3 * costs.memory_ns;
  const json& efforts = cpu.at(kEffortsKey);
  for (size_t i = 0; i < kEffortNames.size(); ++i) {
    if (const std::string name(kEffortNames[i]); efforts.contains(name))
      costs.effort_ns[i] = Measured(efforts, name);
  }
}

// The median of what the cases' jobs took beside their cycles.
void ReadJobs(const json& cases, BoardCosts& costs) {
  std::vector<double> times;
  for (const json& result : cases) {
    const double microseconds = result.value("microseconds", 0.0);
    if (result.at("outcome") == "passed" && microseconds > 0)
      times.push_back(microseconds / 1000 - costs.DpuMilliseconds(result.value("cycles", 0.0)));
  }
  std::ranges::sort(times);
  if (!times.empty()) costs.job_ms = std::clamp(times[times.size() / 2], 0.001, 1e6);
}

void Read(const json& board, BoardCosts& costs) {
  const json& cores = board.at("cores");
  costs.dpu_cores = static_cast<int>(std::ranges::count_if(cores, [&](const json& core) {
    return core.at("fingerprint") == cores.at(0).at("fingerprint");
  }));
  costs.is_cached = board.at("backend") != "vivado";
  if (board.contains(kCpuKey)) ReadCpu(board[kCpuKey], costs);
  // A rate is rounded, and may have become 0.
  const auto read_rate = [&](const char* key, double& nanoseconds) {
    if (board.contains(key) && board[key] != 0) nanoseconds = 1000 / Measured(board, key);
  };
  read_rate(kSendRateKey, costs.send_ns);
  read_rate(kReceiveRateKey, costs.receive_ns);
  ReadJobs(board.at("cases"), costs);
}

double WithoutCopy(const BoardCosts& costs, double nanoseconds) {
  return costs.is_cached ? std::max(nanoseconds - 2 * costs.memory_ns, 0.0) : nanoseconds;
}

}  // namespace

BoardCosts::BoardCosts()
    : cpu(fmt::format("LLVM's model of a Cortex-A53 at {} MHz", kCpuMegahertz)),
      effort_ns(kCortexA53Cycles),
      memory_ns(1000 / kMemoryMbPerSecond),
      send_ns(3 * memory_ns),
      receive_ns(3 * memory_ns),
      job_ms(kJobMilliseconds),
      megahertz(dpu::kUsualMegahertz) {
  for (double& effort : effort_ns) effort *= 1000 / kCpuMegahertz;
}

double BoardCosts::Milliseconds(const Work& work) const {
  return std::inner_product(effort_ns.begin(), effort_ns.end(), work.counts.begin(),
                            work.bytes * memory_ns) /
         1e6;
}

double BoardCosts::SendMilliseconds(double bytes, bool in_place) const {
  return bytes * (in_place ? WithoutCopy(*this, send_ns) : send_ns) / 1e6;
}

double BoardCosts::ReceiveMilliseconds(double bytes) const {
  return bytes * WithoutCopy(*this, receive_ns) / 1e6;
}

BoardCosts FindBoardCosts(const std::string& target) {
  BoardCosts costs;
  if (Extension(target) != ".json") return costs;
  const std::string text = ReadText(target);
  if (!dpu::IsBoardFile(text)) return costs;
  if (const int clock = dpu::ReadBoardFile(text, target).clock_mhz; clock > 0)
    costs.megahertz = clock;
  try {
    Read(json::parse(dpu::WholeBoardFile(text)), costs);
  } catch (const json::exception& error) {
    throw dpu::DamagedBoardFile(target, error);
  } catch (const Error& error) {
    throw dpu::DamagedBoardFile(target, error);
  }
  return costs;
}

}  // namespace dpuforge::runtime
