#include "cli/run/common.h"

#include <atomic>
#include <unordered_set>

#include "cli/common/model_flags.h"

DEFINE_int32(frames, 0,
             "Samples in flight at once. 0 means one for each thread on hardware, but more than "
             "the DPU has cores; and otherwise 1.");
DEFINE_string(xclbin, "",
              "The DPU design, if not the one in $XLNX_VART_FIRMWARE, /etc/vart.conf or "
              "/usr/lib/dpu.xclbin.");
DEFINE_string(packet, "pairs",
              "How XRT is told a job: 'pairs' of register and value, or an 'image' of the "
              "registers.");
DEFINE_double(timeout, 10,
              "Seconds that one job may take on the DPU, and that a stream may be silent.");

namespace dpuforge::cli {

std::vector<std::string> BackendFlags() { return {"backend", "xclbin", "packet", "timeout"}; }

SessionOptions OptionsFromFlags() {
  SessionOptions options = {.backend = FLAGS_backend,
                            .threads = FLAGS_threads,
                            .frames = FLAGS_frames,
                            .xclbin = FLAGS_xclbin,
                            .packet = FLAGS_packet,
                            .timeout_seconds = FLAGS_timeout};
  CheckOptions(options);
  return options;
}

Json DescribeBackend(const Session& session) {
  Json result = {{"backend", session.backend()},
                 {"dpu_subgraphs", session.dpu_subgraphs().size()},
                 {"frames_in_flight", session.frames()}};
  if (session.device() != nullptr) result["dpu_cores"] = session.device()->cores.size();
  if (!session.why_no_dpu().empty()) result["why_no_dpu"] = session.why_no_dpu();
  return result;
}

void PrintBackend(const Session& session) {
  std::string note;
  if (const runtime::DeviceInfo* device = session.device())
    note = fmt::format(" on {} cores of {}", device->cores.size(), device->path);
  if (!session.why_no_dpu().empty()) note = "; no DPU was found, and --query says why";
  fmt::print("Backend: {} ({} DPU subgraphs{})\n", session.backend(),
             session.dpu_subgraphs().size(), note);
}

void PrintJson(const Json& result) {
  fmt::print("{}\n", result.dump(2, ' ', false, Json::error_handler_t::replace));
}

void Repeat(ThreadPool& pool, FunctionRef<bool(int thread)> step) {
  std::atomic<bool> failed = false;
  pool.ParallelFor(pool.threads(), [&](int thread) {
    try {
      while (!failed && step(thread)) {
      }
    } catch (...) {
      failed = true;
      throw;
    }
  });
}

std::vector<Array> RunAndCapture(Session& session, const std::vector<Array>& inputs,
                                 DpuTensors& tensors) {
  std::unordered_set<const xir::Op*> wanted;
  for (const DpuSubgraph& subgraph : session.dpu_subgraphs()) {
    for (const DpuPort& port : subgraph.inputs) wanted.insert(port.op);
    for (const DpuPort& port : subgraph.outputs) wanted.insert(port.op);
  }
  return session.Run(ViewsOf(inputs), [&](const xir::Op& op, const void* data) {
    if (!wanted.contains(&op)) return;
    Array& array = tensors[op.output().name] = Array(op.shape(), xir::kInt8);
    array.data.assign(static_cast<const char*>(data), array.data.size());
  });
}

}  // namespace dpuforge::cli
