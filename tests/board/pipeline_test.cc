// Results, threads and memory, on a DPU that works.
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "compiler/compiler.h"
#include "tests/board/fixture.h"
#include "tests/support/random_graph.h"

namespace {

std::atomic<int64_t> heap_allocations = 0;

}  // namespace

// Out of line, or GCC would see a `new` that is freed by `free`.
[[gnu::noinline]] void* operator new(size_t bytes) {
  heap_allocations.fetch_add(1, std::memory_order_relaxed);  // It must not order the threads.
  void* memory = std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace dpuforge::test {
namespace {

class Pipeline : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Devices, Pipeline, testing::Values("pairs", "image", "vivado"),
                         [](const auto& info) { return info.param; });

// Each thread has its own input, and calls with a batch now and then.
void ExpectThreadsDoNotMix(std::vector<Session*> sessions) {
  constexpr int kThreads = 4;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    const std::array inputs = {TwoStageInput(t), TwoStageInput(t, 3)};
    threads.emplace_back([session = sessions[t % sessions.size()], inputs,
                          expected = std::array{HostBytes(inputs[0]), HostBytes(inputs[1])}] {
      for (int i = 0; i < 6; ++i) EXPECT_TRUE(BytesOf(*session, inputs[i % 2]) == expected[i % 2]);
    });
  }
}

TEST_P(Pipeline, RandomNetworksGiveTheHostsBytes) {
  const int first = static_cast<int>(GetParam().size() + GetParam()[0]) * 100;
  int64_t jobs = 0;
  for (int seed = first; seed < first + 6; ++seed) {
    const RandomNetwork network = MakeRandomNetwork(seed);
    const xir::Graph model = compiler::Compile(Quantized(network), dpu::FindTarget("kv260")).graph;
    Session session(model, UseMock(GetParam()));
    EXPECT_TRUE(BytesOf(session, network.input) == OutputsOf(model, network.input, "host")) << seed;
    jobs += mock::CurrentCounts().jobs;
  }
  EXPECT_GT(jobs, 0);
}

TEST_P(Pipeline, FourThreadsShareTwoCores) {
  SessionOptions options = UseMock(GetParam(), "job_us=3000");
  options.threads = 4;
  {
    Session session(TwoStageModel(), options);
    ASSERT_EQ(session.dpu_subgraphs().size(), 2);
    ASSERT_EQ(session.frames(), 4);
    ExpectThreadsDoNotMix({&session});
  }
  const mock::Counts counts = mock::CurrentCounts();
  EXPECT_EQ(counts.jobs, 4 * 12 * 2);
  EXPECT_EQ(counts.most_jobs_at_once, 2);
  EXPECT_EQ(counts.pair_packets, GetParam() == "pairs" ? counts.jobs : 0);
  EXPECT_EQ(counts.image_packets, GetParam() == "image" ? counts.jobs : 0);
  EXPECT_EQ(counts.live_buffers, 0);
}

TEST_P(Pipeline, TwoSessionsShareTheCores) {
  const SessionOptions options = UseMock(GetParam(), "job_us=500");
  Session first(TwoStageModel(), options);
  Session second(TwoStageModel(), options);
  ExpectThreadsDoNotMix({&first, &second});
}

// So the tests above would fail without our syncs.
TEST_P(Pipeline, TheMockPunishesAMissingSync) {
  for (const char* settings : {"drop_syncs=1", "drop_syncs=2"}) {
    Session session(TwoStageModel(), UseMock(GetParam(), settings));
    EXPECT_FALSE(BytesOf(session, TwoStageInput(1)) == HostBytes(TwoStageInput(1))) << settings;
  }
}

TEST_P(Pipeline, ARunSendsOnlyItsInputs) {
  Session session(TwoStageModel(), UseMock(GetParam()));
  const mock::Counts before = mock::CurrentCounts();
  (void)BytesOf(session, TwoStageInput(1, 5));
  int64_t input_bytes = 0;
  for (const DpuSubgraph& subgraph : session.dpu_subgraphs()) {
    // /dev/dpu syncs from a buffer's start.
    const DpuPort& port = subgraph.inputs.at(0);
    input_bytes += port.op->output().bytes() + (GetParam() == "vivado" ? port.offset : 0);
  }
  EXPECT_EQ(mock::CurrentCounts().bytes_to_device - before.bytes_to_device, 5 * input_bytes);
  EXPECT_EQ(mock::CurrentCounts().allocations, before.allocations);
}

TEST_P(Pipeline, StepsBesideAJobShareNothingWithIt) {
  const xir::Graph model = ModelWithABranch();
  const Array input = BranchInput(4);
  SessionOptions options = UseMock(GetParam(), "job_us=500");
  options.frames = 3;
  std::atomic<int> overlaps = 0;
  options.tracer = [&](const runtime::Span& span) { overlaps += span.overlaps ? 1 : 0; };
  Session session(model, options);
  EXPECT_TRUE(BytesOf(session, input) == OutputsOf(model, input, "host"));
  EXPECT_EQ(overlaps, 4);
}

TEST(Lanes, ThreadsDoNotMixWithoutHardware) {
  for (const char* backend : {"host", "sim"}) {
    Session session(TwoStageModel(), {.backend = backend, .threads = 4, .frames = 2});
    ExpectThreadsDoNotMix({&session});
  }
}

TEST(Lanes, WeightsAreUploadedOnceHoweverManyFramesThereAre) {
  const auto allocations = [](int frames) {
    SessionOptions options = UseMock("pairs");
    options.frames = frames;
    const Session session(TwoStageModel(), options);
    return mock::CurrentCounts().allocations;
  };
  EXPECT_EQ(allocations(3) - allocations(1), 2 * 4);  // An input and an output for each subgraph.
}

// The simulator and XRT allocate, so they are left out.
TEST(Lanes, ARunAllocatesNothing) {
  for (const SessionOptions& options :
       {UseMock("vivado", "compute=0"), SessionOptions{.backend = "host"}}) {
    Session session(TwoStageModel(), options);
    const Array input = TwoStageInput(1);
    const std::vector<ArrayView> views = {input};
    std::vector<Array> outputs;
    const int64_t at_start = heap_allocations;
    session.RunInto(views, outputs);
    const int64_t after_one = heap_allocations;
    for (int i = 0; i < 10; ++i) session.RunInto(views, outputs);
    const int64_t after_all = heap_allocations;
    EXPECT_GT(after_one, at_start);  // The outputs, which shows that the count works.
    EXPECT_EQ(after_all, after_one) << options.backend;
  }
}

bool IsDeviceMemory(const void* data) {
  const auto address = reinterpret_cast<uintptr_t>(data);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (address >= std::stoull(line, nullptr, 16) &&
        address < std::stoull(line.substr(line.find('-') + 1), nullptr, 16))
      return line.find("memfd:dpu") != std::string::npos;
  }
  return false;
}

// Those of /dev/dpu may be uncached.
TEST(Lanes, CpuKernelsWorkInTheDeviceBuffersOnlyIfTheyAreCached) {
  for (const std::string kind : {"pairs", "vivado"}) {
    Session session(TwoStageModel(), UseMock(kind));
    std::map<const xir::Op*, bool> on_device;
    const Array input = TwoStageInput(1);
    (void)session.Run(std::vector<ArrayView>{input}, [&](const xir::Op& op, const void* data) {
      on_device[&op] = IsDeviceMemory(data);
    });
    for (const DpuSubgraph& subgraph : session.dpu_subgraphs()) {
      EXPECT_EQ(on_device.at(subgraph.inputs.at(0).op), kind == "pairs");
      EXPECT_EQ(on_device.at(subgraph.outputs.at(0).op), kind == "pairs");
    }
    EXPECT_FALSE(on_device.at(session.signature().outputs[0].op));
  }
}

// The tracer holds the first frame that it sees in the CPU stage until the DPU has run further
// jobs. A session that ran one frame at a time would never get there.
TEST(Lanes, TheDpuWorksWhileAFrameIsOnTheCpu) {
  if (ThreadPool::Processors() < 2) GTEST_SKIP() << "the held frame would keep the only processor";
  SessionOptions options = UseMock("pairs");
  options.frames = 2;
  std::atomic<bool> held = false;
  bool overlapped = false;
  options.tracer = [&](const runtime::Span& span) {
    if (!span.job || held.exchange(true)) return;
    const auto deadline = runtime::Clock::now() + std::chrono::seconds(60);
    while (!overlapped && runtime::Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      overlapped = mock::CurrentCounts().jobs == 2 * 4 - 1;
    }
  };
  Session session(TwoStageModel(), options);
  EXPECT_TRUE(BytesOf(session, TwoStageInput(1, 4)) == HostBytes(TwoStageInput(1, 4)));
  EXPECT_TRUE(overlapped);
}

}  // namespace
}  // namespace dpuforge::test
