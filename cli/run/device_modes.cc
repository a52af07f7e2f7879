// --query and --self_test: the modes that need no model.
#include <sys/utsname.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "cli/run/common.h"
#include "cli/run/growing_output.h"
#include "dpu/board_file.h"
#include "runtime/board_costs.h"
#include "runtime/self_test/self_test.h"

DEFINE_string(skip, "", "Cases of the self-test to leave out, separated by commas.");

namespace dpuforge::cli {
namespace {

using runtime::SelfTestResult;

// What stands in for a DPU with --backend=sim.
constexpr std::string_view kRehearsalTarget = "kv260";

std::shared_ptr<runtime::Board> OpenBoard(const SessionOptions& options) {
  if (options.backend == "host" || options.backend == "sim")
    throw UsageError("--backend={} is not hardware; leave it out, or give xrt or vivado",
                     options.backend);
  try {
    return runtime::Board::Open({options.backend, options.xclbin, options.packet});
  } catch (const runtime::NoDevice& error) {
    if (options.backend != "auto" || !options.xclbin.empty()) throw;
    throw Error("no DPU was found: there is no /dev/dpu, and {}", error.what());
  }
}

Json DescribeCore(const runtime::CoreInfo& core) {
  Json result = {{"name", core.name}, {"fingerprint", fmt::format("{:#018x}", core.fingerprint)}};
  try {
    const dpu::Target target = dpu::DecodeFingerprint(core.fingerprint);
    if (const std::string names = dpu::DesignNames(core.fingerprint); !names.empty())
      result["stock_designs"] = names;
    result.update({{"target", target.name()},
                   {"alu_parallelism", target.alu_rows},
                   {"feature_bank_groups", target.feature_groups},
                   {"channel_augmentation", target.channel_augmentation},
                   {"conv_leaky_relu", target.conv_leaky_relu},
                   {"alu_leaky_relu", target.alu_leaky_relu},
                   {"argmax", target.save_argmax}});
  } catch (const Error& error) {
    result["unsupported"] = error.what();
  }
  if (core.address != 0) result["address"] = fmt::format("{:#x}", core.address);
  if (core.clock_mhz != 0) result["clock_mhz"] = core.clock_mhz;
  if (core.ip_version != 0)
    result["ip_version"] = fmt::format("{:x}.{:x}", core.ip_version >> 4, core.ip_version & 0xF);
  return result;
}

Json DescribeDevice(const runtime::DeviceInfo& device) {
  utsname system = {};
  uname(&system);
  Json result = {
      {"dpuforge", Version()},
      {"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
      {"backend", device.backend},
      {"path", device.path},
      {"cores", Json::array()}};
  for (const runtime::CoreInfo& core : device.cores) result["cores"].push_back(DescribeCore(core));
  return result;
}

Json DescribeCpu() {
  const runtime::CpuRates rates = runtime::MeasureCpu();
  Json efforts = Json::object();
  for (size_t i = 0; i < kEffortNames.size(); ++i) {
    if (rates.effort_ns[i] > 0)
      efforts[std::string(kEffortNames[i])] = std::ceil(rates.effort_ns[i] * 1e5) / 1e5;
  }
  return {{runtime::kProcessorsKey, ThreadPool::Processors()},
          {runtime::kMemoryRateKey, std::llround(std::ceil(rates.memory / 1e6))},
          {runtime::kEffortsKey, efforts}};
}

// Those that are single values.
void PrintFields(const Json& object, std::string_view indent) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_structured()) continue;
    std::string label = key + ":";
    std::ranges::replace(label, '_', ' ');
    fmt::print("{}{:<{}}{}\n", indent, label, 24 - indent.size(),
               value.is_string() ? value.get<std::string>() : value.dump());
  }
}

void PrintDevice(const Json& device) {
  PrintFields(device, "");
  for (int index = 0; const Json& core : device["cores"]) {
    fmt::print("core {}\n", index++);
    PrintFields(core, "  ");
  }
}

bool IsFault(const SelfTestResult& result) {
  return result.outcome == "differs" || result.outcome == "failed" || result.outcome == "not run";
}

// As one line, without the braces.
std::string Members(const Json& object) {
  const std::string text = object.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.substr(1, text.size() - 2);
}

// Prints the results as they come, as text or as a board.json.
class Protocol {
 public:
  explicit Protocol(Json head) : head_(std::move(head)) {}

  void Starting(const SelfTestResult& r) {
    if (!FLAGS_json) {
      if (results_.empty()) PrintDevice(head_);
      return AppendDurably(fmt::format("{}core {}  {:<7}{:<25}", results_.empty() ? "\n" : "",
                                       r.core, r.unseen ? "unseen" : "", r.name));
    }
    const Json known = {{"name", r.name}, {"core", r.core}, {"mode", r.mode}, {"unseen", r.unseen}};
    const std::string before =
        results_.empty() ? fmt::format("{{{},\n\"cases\":[", Members(head_)) : ",";
    AppendDurably(fmt::format("{}\n{{{},{}", before, Members(known), dpu::kOpenOutcome),
                  dpu::kFrozenEnding);
  }

  void Ended(const SelfTestResult& r) {
    results_.push_back(r);
    if (!FLAGS_json) {
      return AppendDurably(fmt::format("{:<9}{}\n{}", r.outcome, r.mode,
                                       r.detail.empty() ? "" : "    " + r.detail + "\n"));
    }
    const Json found = {{"detail", r.detail},
                        {"cycles", r.cycles},
                        {"estimated_cycles", std::llround(r.estimated_cycles)},
                        {"microseconds", std::llround(r.microseconds)}};
    AppendDurably(fmt::format("\"{}\",{}}}", r.outcome, Members(found)), "]}\n");
  }

  // An unseen mode is confirmed once it has passed on every core of real hardware.
  [[nodiscard]] Json Summary(bool on_hardware) const {
    Json summary = {{"confirmed_unseen_modes", Json::array()},
                    {"unconfirmed_unseen_modes", Json::array()},
                    {"faults", Json::array()}};
    const size_t cores = head_["cores"].size();
    for (size_t first = 0; first < results_.size(); first += cores) {
      const std::span runs = std::span(results_).subspan(first, cores);
      const bool confirmed =
          on_hardware &&
          std::ranges::count(runs, "passed", &SelfTestResult::outcome) == std::ssize(runs);
      if (runs[0].unseen)
        summary[confirmed ? "confirmed_unseen_modes" : "unconfirmed_unseen_modes"].push_back(
            runs[0].name);
      if (std::ranges::any_of(runs, IsFault)) summary["faults"].push_back(runs[0].name);
    }
    return summary;
  }

 private:
  Json head_;
  std::vector<SelfTestResult> results_;
};

void PrintSummary(const Json& report, bool on_hardware) {
  const auto list = [&](const char* key) {
    const std::vector<std::string> names = report[key];
    return names.empty() ? "none" : fmt::format("{}: {}", names.size(), Join(names, ", "));
  };
  fmt::print("\n'unseen' modes are those that AMD's compiler has not been seen to emit.\n");
  fmt::print("Confirmed by this DPU: {}\nNot confirmed: {}\nFaults: {}\n{}\n",
             list("confirmed_unseen_modes"), list("unconfirmed_unseen_modes"), list("faults"),
             on_hardware ? "Please send us this report, whatever it says."
                         : "This was the simulator, so it confirms nothing about hardware.");
}

}  // namespace

void Query(const Arguments& /*operands*/) {
  const Json device = DescribeDevice(OpenBoard(OptionsFromFlags())->info());
  if (FLAGS_json) return PrintJson(device);
  PrintDevice(device);
  if (!device["cores"][0].contains("target")) return;
  fmt::print("Compile for it with --target={}\n",
             device["cores"][0]["fingerprint"].get<std::string>());
}

void SelfTest(const Arguments& /*operands*/) {
  const SessionOptions options = OptionsFromFlags();
  std::vector<std::string> skip;
  for (const std::string_view name : Split(FLAGS_skip, ", ")) skip.emplace_back(name);
  runtime::CheckSelfTestNames(skip);
  const bool on_hardware = options.backend != "sim";
  const dpu::Target rehearsed = dpu::FindTargetByName(kRehearsalTarget);
  const std::shared_ptr<runtime::Board> board = on_hardware ? OpenBoard(options) : nullptr;

  Json head = FLAGS_json ? Json{{dpu::kBoardFormatKey, dpu::kBoardFormat}} : Json::object();
  head.update(DescribeDevice(
      on_hardware ? board->info()
                  : runtime::DeviceInfo{"sim", "none", {{"simulator", rehearsed.fingerprint}}}));
  if (head["backend"] == "xrt") head["packet"] = options.packet;
  if (on_hardware) {
    const runtime::CopyRates rates = runtime::MeasureCopies(*board);
    head[runtime::kSendRateKey] = std::llround(rates.to_device / 1e6);
    head[runtime::kReceiveRateKey] = std::llround(rates.from_device / 1e6);
  }
  if (FLAGS_json) head[runtime::kCpuKey] = DescribeCpu();
  Protocol protocol(std::move(head));
  const auto starting = [&](const SelfTestResult& result) {
    protocol.Starting(result);
    return !WasAskedToEnd();
  };
  const auto ended = [&](const SelfTestResult& result) { protocol.Ended(result); };
  if (on_hardware) {
    runtime::SelfTest(*board, skip, runtime::TimeoutOf(options.timeout_seconds), {starting, ended});
  } else {
    runtime::RehearseSelfTest(rehearsed, skip, {starting, ended});
  }
  const Json report = protocol.Summary(on_hardware);
  FLAGS_json ? AppendDurably(fmt::format("],\n{}}}\n", Members(report)))
             : PrintSummary(report, on_hardware);
  RequireNotAskedToEnd();
  if (report["faults"].empty()) return;
  throw Error(
      "{} cases of the self-test did not pass. After a hang, reload the design and name the case "
      "that failed in --skip to run the rest",
      report["faults"].size());
}

}  // namespace dpuforge::cli
