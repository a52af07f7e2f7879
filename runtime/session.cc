#include "runtime/session.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/text.h"
#include "op_registry/custom/custom_ops.h"
#include "op_registry/int8/integer_lowering.h"
#include "op_registry/registry.h"
#include "runtime/device/device_model.h"
#include "runtime/lane.h"
#include "runtime/sim/sim_runner.h"

namespace dpuforge {
namespace {

constexpr double kMaxTimeoutSeconds = 86400;

}  // namespace

void CheckOptions(const SessionOptions& options) {
  const std::vector<std::string> backends = {"auto", "host", "sim", "xrt", "vivado"};
  if (std::ranges::count(backends, options.backend) == 0) {
    throw UsageError("unknown backend '{}'{}; the backends are {}", options.backend,
                     Suggestion(options.backend, backends), Join(backends, ", "));
  }
  if (options.threads < 0 || options.threads > ThreadPool::kMaxThreads) {
    throw UsageError("threads is {}; give 1 to {}, or 0 for one per core", options.threads,
                     ThreadPool::kMaxThreads);
  }
  if (options.frames < 0 || options.frames > runtime::LeaseQueue::kMax) {
    throw UsageError("frames is {}; give 1 to {}, or 0 to leave it to the backend", options.frames,
                     runtime::LeaseQueue::kMax);
  }
  if (options.packet != "pairs" && options.packet != "image")
    throw UsageError("packet cannot be '{}'; give pairs or image", options.packet);
  if (std::isnan(options.timeout_seconds) || options.timeout_seconds <= 0 ||
      options.timeout_seconds > kMaxTimeoutSeconds) {
    throw UsageError("timeout is {}; give seconds, above 0 and up to {}", options.timeout_seconds,
                     kMaxTimeoutSeconds);
  }
}

Session::Session(const std::string& path, const SessionOptions& options) {
  CheckOptions(options);
  graph_ = LoadModel(path);
  WithContext(path, [&] { Prepare(options, path); });
}

Session::Session(xir::Graph graph, const SessionOptions& options, const std::string& path)
    : graph_(std::move(graph)) {
  CheckOptions(options);
  Verify(graph_);
  if (path.empty()) {
    Prepare(options, "MODEL.xmodel");
  } else {
    WithContext(path, [&] { Prepare(options, path); });
  }
}

Session::~Session() {
  if (!inherited_ || on_device_ == nullptr) return;
  // The device's buffers are the parent's, and its threads are not here to be stopped.
  for (std::unique_ptr<runtime::Lane>& lane : lanes_) std::ignore = lane.release();
  std::ignore = on_device_.release();
}

void Session::CheckOwnsDevice() const {
  if (!inherited_ || on_device_ == nullptr) return;
  throw Error(
      "this session's memory on the DPU belongs to the process that forked this one; open a new "
      "session in this process, or share one between threads");
}

const Signature& Session::signature() const { return plan_->signature; }
std::span<const DpuSubgraph> Session::dpu_subgraphs() const { return plan_->subgraphs; }
std::span<const runtime::Stage> Session::stages() const { return plan_->stages; }

const runtime::DeviceInfo* Session::device() const {
  return on_device_ != nullptr ? &on_device_->board().info() : nullptr;
}

void Session::Prepare(const SessionOptions& options, const std::string& path) {
  options_ = options;
  preprocessing_ = vision::Preprocessing::Of(graph_);
  if (options.keep_source) source_.emplace(graph_);
  if (!IsCompiled(graph_)) LowerToIntegers(graph_);
  plan_ = std::make_unique<runtime::RunPlan>(
      runtime::PlanRun(graph_, options.plain_kernels, options.tracer));
  ChooseBackend(options, path);
  if (backend_ == "host") runtime::PlanHostOps(graph_, *plan_);
  MakeLanes(options);
}

void Session::ChooseBackend(const SessionOptions& options, const std::string& path) {
  const bool automatic = options.backend == "auto";
  backend_ = automatic ? "host" : options.backend;
  if (automatic ? plan_->subgraphs.empty() : backend_ == "host" || backend_ == "sim") return;
  if (!IsCompiled(graph_)) {
    throw Error(
        "it is not compiled, so nothing in it can run on a DPU; run `dpuforge compile` first");
  }
  std::shared_ptr<runtime::Board> board;
  try {
    board = runtime::Board::Open({options.backend, options.xclbin, options.packet});
  } catch (const runtime::NoDevice& error) {
    if (!automatic || !options.xclbin.empty()) throw;
    why_no_dpu_ = error.what();
    return;
  }
  backend_ = board->info().backend;
  on_device_ = std::make_unique<runtime::DeviceModel>(board, plan_->subgraphs, path,
                                                      runtime::TimeoutOf(options.timeout_seconds));
}

std::unique_ptr<runtime::Lane> Session::MakeLane(int number, int threads) const {
  return std::make_unique<runtime::Lane>(
      *plan_, number, threads, [&](size_t index, ThreadPool& pool) {
        if (on_device_ != nullptr) return on_device_->MakeRunner(index);
        const DpuSubgraph& subgraph = plan_->subgraphs[index];
        return backend_ == "sim" ? runtime::MakeSimRunner(subgraph, plan_->kernels)
                                 : runtime::MakeHostRunner(subgraph, plan_->host_ops[index], pool);
      });
}

void Session::MakeLanes(const SessionOptions& options) {
  const int processors = ThreadPool::Processors();
  const int threads = options.threads > 0 ? options.threads : processors;
  int frames = std::max(options.frames, 1);
  if (options.frames == 0 && on_device_ != nullptr)
    frames = runtime::UsualFrames(threads, on_device_->board().cores());
  if (on_device_ != nullptr && frames > processors)
    plan_->processors = std::make_unique<runtime::LeaseQueue>(processors);
  for (int i = 0; i < frames; ++i) lanes_.push_back(MakeLane(i, std::max(threads / frames, 1)));
  if (options.frames == 0 && on_device_ == nullptr && plan_->custom_calls.empty() &&
      !options.tracer)
    batch_threads_ = threads;
  free_lanes_ = std::make_unique<runtime::LeaseQueue>(frames);
  batch_pool_ = std::make_unique<ThreadPool>(frames);
}

void Session::CheckRunnable() const {
  if (plan_->op_without_kernel == nullptr) return;
  throw Error("{}", MissingKernelMessage(*plan_->op_without_kernel));
}

std::vector<Array> Session::Run(std::span<const ArrayView> inputs,
                                const runtime::Observer& observer) {
  std::vector<Array> outputs;
  RunInto(inputs, outputs, observer);
  return outputs;
}

void Session::RunInto(std::span<const ArrayView> inputs, std::vector<Array>& outputs,
                      const runtime::Observer& observer) {
  CheckOwnsDevice();
  CheckRunnable();
  const int samples = runtime::CountSamples(signature().inputs, inputs);
  const auto counted = std::ranges::find_if(signature().outputs, &Port::sizes);
  if (samples > 1 && !observer && counted != signature().outputs.end()) {
    throw Error(
        "the size of output '{}' depends on the data, so {} samples cannot share it; give one at a "
        "time",
        counted->name, samples);
  }
  runtime::FitOutputs(signature().outputs, samples, outputs);
  const auto run = [&](int sample) {
    const runtime::LeaseQueue::Lease lease(*free_lanes_);
    lanes_[lease.index()]->Run(inputs, sample, outputs, observer);
  };
  // If another call has the pool, that call keeps the lanes busy.
  std::unique_lock batch(batch_mutex_, std::defer_lock);
  int done = 0;
  if (samples > 1 && !observer && batch.try_lock()) {
    if (batch_threads_ == 1) return batch_pool_->ParallelFor(samples, run);
    done = samples - samples % batch_threads_;
    if (done > 0) RunOneSamplePerThread(inputs, done, outputs);
  }
  for (int sample = done; sample < samples; ++sample) run(sample);
}

const vision::Head* Session::head() const { return plan_->head ? &*plan_->head : nullptr; }

bool Session::decodes_cells() const { return !plan_->levels.empty(); }

const vision::Preprocessing& Session::preprocessing() const {
  if (!preprocessing_ || signature().inputs.empty()) {
    throw Error(
        "the model records no preprocessing; fill its input yourself, or quantize it with --mean, "
        "--std, --divisor, --bgr and --fit, or with preprocessing= in Python");
  }
  preprocessing_->Check();
  return *preprocessing_;
}

void Session::CheckHasTask() const {
  if (head() != nullptr) return;
  throw Error(
      "the model records no task, so its outputs have no known meaning; give --task and --head, or "
      "task= and head= in Python, when you deploy it");
}

Prediction Session::Predict(const vision::Pixels& picture, const PredictOptions& options) {
  CheckHasTask();
  const vision::Preprocessing& recorded = preprocessing();
  const auto start = runtime::Clock::now();
  const auto [input, placement] = vision::PreparePicture(picture, signature().inputs[0], recorded);
  const auto prepared = runtime::Clock::now();
  Prediction prediction = Predict(std::array{ArrayView(input)}, placement, options);
  prediction.prepare_ms = runtime::Milliseconds(prepared - start);
  return prediction;
}

Prediction Session::Predict(std::span<const ArrayView> inputs, const vision::Placement& placement,
                            const PredictOptions& options) {
  CheckHasTask();
  vision::CheckOptions(options);
  if (runtime::CountSamples(signature().inputs, inputs) > 1)
    throw Error("a prediction is of one picture, not of a batch");
  CheckOwnsDevice();
  CheckRunnable();
  const auto start = runtime::Clock::now();
  runtime::Clock::time_point computed;
  std::vector<Array> outputs(signature().outputs.size());
  vision::CellRows passing;
  if (decodes_cells()) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (i != plan_->levels[0].output) outputs[i] = runtime::MakeOutput(signature().outputs[i], 1);
    }
    const runtime::LeaseQueue::Lease lease(*free_lanes_);
    computed = lanes_[lease.index()]->RunPassing(inputs, outputs, options.confidence, passing);
  } else {
    RunInto(inputs, outputs);
    computed = runtime::Clock::now();
  }
  Prediction prediction =
      head()->Decode(outputs, placement, options, decodes_cells() ? &passing : nullptr);
  prediction.network_ms = runtime::Milliseconds(computed - start);
  prediction.decode_ms = runtime::Milliseconds(runtime::Clock::now() - computed);
  return prediction;
}

// Threads that each have a sample of their own never wait for each other.
void Session::RunOneSamplePerThread(std::span<const ArrayView> inputs, int samples,
                                    std::vector<Array>& outputs) {
  while (std::ssize(batch_lanes_) < batch_threads_) batch_lanes_.push_back(MakeLane(0, 1));
  const runtime::LeaseQueue::Lease lease(*free_lanes_);
  std::atomic<int> next = batch_threads_;
  lanes_[lease.index()]->pool().ParallelFor(batch_threads_, [&](int lane) {
    for (int sample = lane; sample < samples; sample = next++)
      batch_lanes_[lane]->Run(inputs, sample, outputs, {});
  });
}

std::map<std::string, Array> Session::RunSubgraph(const std::string& name,
                                                  const std::map<std::string, ArrayView>& inputs) {
  CheckOwnsDevice();
  const std::span<const DpuSubgraph> subgraphs = dpu_subgraphs();
  const auto subgraph = std::ranges::find(subgraphs, name, &DpuSubgraph::name);
  if (subgraph == subgraphs.end()) {
    std::vector<std::string> names;
    names.reserve(subgraphs.size());
    for (const DpuSubgraph& known : subgraphs) names.push_back(known.name);
    throw Error("there is no DPU subgraph '{}'; the model has {}", name,
                names.empty() ? "none" : Join(names, ", "));
  }
  std::vector<const void*> tensors;
  for (const DpuPort& port : subgraph->inputs) {
    const xir::Tensor& tensor = port.op->output();
    const auto given = inputs.find(tensor.name);
    if (given == inputs.end() || given->second.shape != tensor.shape ||
        NumpyName(given->second.type) != "int8") {
      throw Error("subgraph '{}' needs the input '{}' as int8 of shape {}", name, tensor.name,
                  ListText(tensor.shape));
    }
    tensors.push_back(given->second.data);
  }
  if (inputs.size() > tensors.size())
    throw Error("subgraph '{}' takes {} inputs, but {} were given", name, tensors.size(),
                inputs.size());
  std::map<std::string, Array> outputs;
  std::vector<void*> results;
  for (const DpuPort& port : subgraph->outputs) {
    const auto [entry, is_new] =
        outputs.try_emplace(port.op->output().name, port.op->shape(), xir::kInt8);
    if (!is_new) throw Error("subgraph '{}' has two outputs named '{}'", name, entry->first);
    results.push_back(entry->second.data.data());
  }
  const runtime::LeaseQueue::Lease lease(*free_lanes_);
  lanes_[lease.index()]->runner(subgraph - subgraphs.begin()).Run(tensors, results);
  return outputs;
}

}  // namespace dpuforge
