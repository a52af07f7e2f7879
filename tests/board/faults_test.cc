// A DPU that fails, and files that must not reach one.
#include <atomic>
#include <cerrno>
#include <functional>
#include <thread>

#include "dpu/instruction.h"
#include "runtime/device/xclbin.h"
#include "tests/board/fixture.h"

namespace dpuforge::test {
namespace {

using dpu::Field;
using dpu::Opcode;
using testing::HasSubstr;

struct Fault {
  const char* kind;
  int state;
  const char* message;
};

SessionOptions FailingAt(int job, const Fault& fault) {
  SessionOptions options =
      UseMock(fault.kind, fmt::format("fail_job={},fail_state={}", job, fault.state));
  if (fault.state == 3 || fault.state == 7) options.timeout_seconds = 0.2;
  return options;
}

TEST(Faults, AnErrorStateFailsOneFrameAndLeaksNothing) {
  const Array input = TwoStageInput(1);
  for (const Fault& fault : {Fault{"pairs", 5, "DPUCZDX8G_1 ended in XRT's state 5 (error)"},
                             Fault{"image", 6, "ended in XRT's state 6 (aborted)"},
                             Fault{"vivado", EINVAL, "refused by the driver (Invalid argument)"}}) {
    {
      Session session(TwoStageModel(), FailingAt(2, fault));
      EXPECT_THAT([&] { BytesOf(session, input); },
                  testing::ThrowsMessage<Error>(
                      testing::AllOf(HasSubstr("subgraph '" + session.dpu_subgraphs()[1].name),
                                     HasSubstr(fault.message), HasSubstr("dmesg"))));
      EXPECT_TRUE(BytesOf(session, input) == HostBytes(input));
    }
    EXPECT_EQ(mock::CurrentCounts().live_buffers, 0) << fault.message;
  }
}

TEST(Faults, AHangStopsTheBoardAndKeepsOnlyThatJobsBuffers) {
  const Array input = TwoStageInput(1);
  for (const Fault& fault :
       {Fault{"pairs", 3, "did not finish within 0.2 s"},
        Fault{"image", 7, "did not finish within 0.2 s"}, Fault{"pairs", 8, "state 8 (timeout)"},
        Fault{"image", 9, "state 9 (no response)"}, Fault{"pairs", 11, "state 11 (unexpected)"},
        Fault{"vivado", ETIMEDOUT, "`timeout` of the xlnx_dpu driver"}}) {
    SCOPED_TRACE(fault.message);
    int64_t regions = 0;
    {
      Session session(TwoStageModel(), FailingAt(1, fault));
      regions = std::ranges::count_if(session.dpu_subgraphs()[0].regions,
                                      [](const dpu::Region& region) { return region.bytes > 0; });
      EXPECT_THAT([&] { BytesOf(session, input); },
                  testing::ThrowsMessage<Error>(
                      testing::AllOf(HasSubstr(fault.message), HasSubstr("LOAD 40/40"),
                                     HasSubstr("CONV 6/7"), HasSubstr("reload the design"))));
      EXPECT_ERROR(BytesOf(session, input), "takes no more jobs");
      EXPECT_EQ(mock::CurrentCounts().jobs, 1);
    }
    EXPECT_EQ(mock::CurrentCounts().live_buffers, regions + 1);  // And its code.

    Session after_reloading(TwoStageModel(), UseMock(fault.kind));
    EXPECT_TRUE(BytesOf(after_reloading, input) == HostBytes(input));
  }
}

TEST(Faults, ASlowJobIsNotATimeout) {
  Session session(TwoStageModel(), UseMock("pairs", "job_us=130000"));
  EXPECT_TRUE(BytesOf(session, TwoStageInput(1)) == HostBytes(TwoStageInput(1)));
}

TEST(Faults, AHangReachesEveryWaitingThread) {
  SessionOptions options = FailingAt(5, {"pairs", 9, ""});
  options.frames = 3;
  Session session(TwoStageModel(), options);
  const Array input = TwoStageInput(1, 2);
  const std::vector<std::string> expected = HostBytes(input);
  std::array<std::jthread, 6> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const auto run_for_long = [&] {
        for (int i = 0; i < 1000; ++i) EXPECT_TRUE(BytesOf(session, input) == expected);
      };
      EXPECT_ERROR(run_for_long(), "no response");
    });
  }
}

TEST(Faults, EveryAllocationMayFail) {
  for (const char* kind : {"pairs", "vivado"}) {
    (void)Session(TwoStageModel(), UseMock(kind));
    const int64_t allocations = mock::CurrentCounts().allocations;
    ASSERT_GT(allocations, 10);
    for (int failing = 1; failing <= allocations; ++failing) {
      const SessionOptions options = UseMock(kind, fmt::format("fail_allocation={}", failing));
      EXPECT_THAT([&] { Session(TwoStageModel(), options); },
                  testing::ThrowsMessage<Error>(testing::AllOf(
                      HasSubstr("no device memory"), HasSubstr("CmaFree"), HasSubstr("cma="))));
      EXPECT_EQ(mock::CurrentCounts().live_buffers, 0) << kind << " " << failing;
    }
  }
}

TEST(Fingerprint, AMismatchNamesItsFields) {
  const struct {
    const char* core;
    const char* message;
  } cases[] = {
      {"0x0101000016010406", "size (model B4096, DPU B3136), argmax"},
      {"0x0101000057010807",
       "ALU parallelism (model 4, DPU 8), feature bank groups (model 2, DPU 3)"},
      {"0x0101000152010407", "channel augmentation (model yes, DPU no), other bits"},
      {"0x0101000052010407", "its code uses channel augmentation"},
      {"0x0101000016010406", "dpuforge compile MODEL.xmodel --target=0x0101000016010406 --output="},
      {"0x01000020f6014407", "only ISA1 is supported"},
  };
  for (const auto& c : cases) {
    const SessionOptions options = UseMock("pairs", std::string("fingerprint=") + c.core);
    EXPECT_ERROR(Session(TwoStageModel(), options), c.message);
  }
}

TEST(Fingerprint, ACoreMayDifferInWhatTheCodeDoesNotUse) {
  for (const std::string core :
       {"0x0101000076010407", "0x0101000016010407", "0x0101000006010207"}) {
    Session session(TwoStageModel(), UseMock("pairs", "fingerprint=" + core));
    EXPECT_TRUE(BytesOf(session, TwoStageInput(1)) == HostBytes(TwoStageInput(1))) << core;
  }
}

TEST(Design, OneThatIsNotTheLoadedAppsIsRefused) {
  const runtime::Xclbin xclbin = runtime::ReadXclbin(MOCK_FOLDER "/dpu2.xclbin");
  EXPECT_ERROR(RequireLoaded(xclbin, {}, MOCK_FOLDER "/dpu0.xclbin"), "the loaded app has");
  EXPECT_NO_THROW(RequireLoaded(xclbin, {}, MOCK_FOLDER "/dpu2.xclbin"));
  EXPECT_NO_THROW(RequireLoaded(xclbin, {}, ""));
  // PYNQ loads a design without the app's knowledge, and tells XRT.
  EXPECT_NO_THROW(RequireLoaded(xclbin, xclbin.id, MOCK_FOLDER "/dpu0.xclbin"));
}

dpu::Instruction& First(dpu::Program& program, Opcode opcode) {
  return *std::ranges::find(program, opcode, &dpu::Instruction::opcode);
}

TEST(Safety, DamagedCodeNeverReachesTheDpu) {
  const struct {
    const char* message;
    std::function<void(dpu::Program&)> damage;
  } cases[] = {
      {"reaches byte", [](auto& p) { First(p, Opcode::kSave).Set(Field::kDdrAddr, 1 << 28); }},
      {"reaches byte", [](auto& p) { First(p, Opcode::kSave).Set(Field::kJumpWrite, 65536); }},
      {"reaches byte", [](auto& p) { First(p, Opcode::kLoad).Set(Field::kDdrAddr, 1 << 20); }},
      {"region 7, which has 0 bytes",
       [](auto& p) { First(p, Opcode::kSave).Set(Field::kRegId, 7); }},
      {"holds constants",
       [](auto& p) {
         First(p, Opcode::kSave).Set(Field::kRegId, 0);
         First(p, Opcode::kSave).Set(Field::kDdrAddr, 0);
       }},
      {"exactly one END", [](auto& p) { p.pop_back(); }},
      {"waits for SAVE", [](auto& p) { p[0].set_waits(p[0].waits() | 2); }},
  };
  for (const auto& c : cases) {
    xir::Graph model = TwoStageModel();
    std::vector<xir::Subgraph>& children = model.root.value().children;  // NOLINT: it is compiled.
    xir::Attrs& attrs = std::ranges::find_if(children, [](const xir::Subgraph& child) {
                          return child.attrs.Has("mc_code");
                        })->attrs;
    dpu::Program program = dpu::Decode(attrs.Get<xir::Bytes>("mc_code").view());
    c.damage(program);
    attrs.Set("mc_code", xir::Bytes(dpu::Encode(program)));
    const SessionOptions options = UseMock("pairs");
    EXPECT_THAT([&] { Session(model, options); },
                testing::ThrowsMessage<Error>(
                    testing::AllOf(HasSubstr(c.message), HasSubstr("was not run"))));
    EXPECT_EQ(mock::CurrentCounts().jobs, 0);
  }
}

}  // namespace
}  // namespace dpuforge::test
