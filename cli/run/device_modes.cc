// --query and --self_test: the modes that need no model.
#include <sys/utsname.h>

#include <algorithm>

#include "base/text.h"
#include "cli/run/common.h"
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

void PrintCases(const std::string& core, const std::vector<SelfTestResult>& results) {
  fmt::print("\n{}\n", core);
  for (const SelfTestResult& result : results) {
    fmt::print("  {:<8}{:<7}{:<23}{}\n", result.outcome, result.unseen ? "unseen" : "", result.name,
               result.mode);
    if (!result.detail.empty()) fmt::print("{:10}{}\n", "", result.detail);
  }
}

// An unseen mode is confirmed once it has passed on every core of real hardware.
void Summarize(const std::vector<std::vector<SelfTestResult>>& by_core, bool on_hardware,
               Json& report) {
  for (const char* key : {"confirmed_unseen_modes", "unconfirmed_unseen_modes", "faults"})
    report[key] = Json::array();
  for (size_t i = 0; const SelfTestResult& first : by_core[0]) {
    const auto passed = [i](const auto& results) { return results[i].outcome == "passed"; };
    const auto faulty = [i](const auto& results) { return IsFault(results[i]); };
    ++i;
    const bool confirmed = on_hardware && std::ranges::all_of(by_core, passed);
    if (first.unseen)
      report[confirmed ? "confirmed_unseen_modes" : "unconfirmed_unseen_modes"].push_back(
          first.name);
    if (std::ranges::any_of(by_core, faulty)) report["faults"].push_back(first.name);
  }
}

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
  const bool on_hardware = options.backend != "sim";
  runtime::DeviceInfo device;
  std::vector<std::vector<SelfTestResult>> by_core;
  if (on_hardware) {
    const std::shared_ptr<runtime::Board> board = OpenBoard(options);
    device = board->info();
    for (int core = 0; core < board->cores(); ++core)
      by_core.push_back(
          runtime::SelfTest(*board, core, skip, runtime::TimeoutOf(options.timeout_seconds)));
  } else {
    const dpu::Target target = dpu::FindTargetByName(kRehearsalTarget);
    device = {"sim", "none", {{"simulator", target.fingerprint}}};
    by_core.push_back(runtime::RehearseSelfTest(target, skip));
  }

  Json report = DescribeDevice(device);
  if (device.backend == "xrt") report["packet"] = options.packet;
  if (!FLAGS_json) PrintDevice(report);
  for (size_t core = 0; core < by_core.size(); ++core) {
    if (!FLAGS_json) PrintCases(device.cores[core].name, by_core[core]);
    for (const SelfTestResult& r : by_core[core]) {
      report["cores"][core]["cases"].push_back({{"name", r.name},
                                                {"mode", r.mode},
                                                {"unseen", r.unseen},
                                                {"outcome", r.outcome},
                                                {"detail", r.detail},
                                                {"cycles", r.cycles}});
    }
  }
  Summarize(by_core, on_hardware, report);
  FLAGS_json ? PrintJson(report) : PrintSummary(report, on_hardware);
  if (report["faults"].empty()) return;
  throw Error(
      "{} cases of the self-test did not pass. After a hang, reload the design and name the case "
      "that failed in --skip to run the rest",
      report["faults"].size());
}

}  // namespace dpuforge::cli
