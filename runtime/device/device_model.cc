#include "runtime/device/device_model.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/device/fingerprint.h"

namespace dpuforge::runtime {
namespace {

std::string Context(const DpuSubgraph& subgraph) {
  return fmt::format("subgraph '{}'", subgraph.name);
}

// The inputs or the outputs of one frame, in device memory.
class Ports {
 public:
  Ports(std::span<const DpuPort> ports, const RegionBuffers& regions) {
    for (const DpuPort& port : ports) {
      DeviceBuffer* buffer = regions[port.region].get();
      const int64_t bytes = port.op->output().bytes();
      tensors_.push_back(buffer->bytes().subspan(port.offset, bytes));
      auto range = std::ranges::find(ranges_, buffer, &Range::buffer);
      if (range == ranges_.end()) range = ranges_.insert(range, {buffer, port.offset, 0});
      range->begin = std::min(range->begin, port.offset);
      range->end = std::max(range->end, port.offset + bytes);
    }
  }

  [[nodiscard]] void* home(size_t port) const { return tensors_[port].data(); }

  void Send(Inputs from) const {
    for (size_t i = 0; i < tensors_.size(); ++i) {
      if (from[i] != home(i)) std::memcpy(home(i), from[i], tensors_[i].size());
    }
    for (const Range& range : ranges_)
      range.buffer->SyncToDevice(range.begin, range.end - range.begin);
  }

  void Receive(Outputs to) const {
    for (const Range& range : ranges_)
      range.buffer->SyncFromDevice(range.begin, range.end - range.begin);
    for (size_t i = 0; i < tensors_.size(); ++i) {
      if (to[i] != home(i)) std::memcpy(to[i], home(i), tensors_[i].size());
    }
  }

 private:
  // One for each region, since a sync is a system call.
  struct Range {
    DeviceBuffer* buffer;
    int64_t begin;
    int64_t end;
  };

  std::vector<std::span<std::byte>> tensors_;
  std::vector<Range> ranges_;
};

}  // namespace

class DeviceModel::Runner final : public DpuRunner {
 public:
  Runner(const DeviceModel& model, const Loaded& loaded)
      : model_(model),
        loaded_(loaded),
        context_(Context(*loaded.subgraph)),
        regions_(AllocateRegions()),
        inputs_(loaded.subgraph->inputs, regions_[0]),
        outputs_(loaded.subgraph->outputs, regions_[0]) {}

  void Run(Inputs inputs, Outputs outputs) override {
    WithContext(context_, [&] {
      inputs_.Send(inputs);
      last_job_ = model_.board_->Run(loaded_.code, regions_, loaded_.cores, model_.timeout_);
      outputs_.Receive(outputs);
    });
  }

  // An input that the program may overwrite is copied, since later steps may read it too.
  [[nodiscard]] Homes homes() const override {
    Homes homes;
    if (!model_.board_->info().is_cached) return homes;
    for (const DpuPort& port : loaded_.subgraph->inputs) {
      homes.inputs.push_back(loaded_.is_saved_to[port.region] ? nullptr
                                                              : inputs_.home(homes.inputs.size()));
    }
    for (size_t i = 0; i < loaded_.subgraph->outputs.size(); ++i)
      homes.outputs.push_back(outputs_.home(i));
    return homes;
  }

  [[nodiscard]] std::optional<JobReport> last_job() const override { return last_job_; }

 private:
  [[nodiscard]] std::vector<RegionBuffers> AllocateRegions() const {
    std::vector<RegionBuffers> regions = model_.scratch_;
    for (int i = 0; i < dpu::kRegionCount; ++i) {
      const dpu::Region& region = loaded_.subgraph->regions[i];
      if (region.writable && region.bytes > 0 && !loaded_.has_ports[i]) continue;
      const Buffer buffer =
          loaded_.has_ports[i] ? model_.board_->Allocate(region.bytes) : loaded_.constants[i];
      for (RegionBuffers& of_core : regions) of_core[i] = buffer;
    }
    return regions;
  }

  const DeviceModel& model_;
  const Loaded& loaded_;
  std::string context_;
  std::vector<RegionBuffers> regions_;  // By core.
  Ports inputs_;
  Ports outputs_;
  JobReport last_job_;
};

DeviceModel::DeviceModel(std::shared_ptr<Board> board, std::span<const DpuSubgraph> subgraphs,
                         const std::string& path, std::chrono::milliseconds timeout)
    : board_(std::move(board)), timeout_(timeout), scratch_(board_->cores()) {
  for (const DpuSubgraph& subgraph : subgraphs) {
    const dpu::Program program = WithContext(Context(subgraph), [&] { return subgraph.Decode(); });
    const CoreMask cores = CoresFor(program, subgraph.target, board_->info(), path);
    Loaded loaded = WithContext(Context(subgraph), [&] { return Load(subgraph, program); });
    loaded.cores = cores;
    loaded_.push_back(std::move(loaded));
  }
  AllocateScratch();
}

DeviceModel::Loaded DeviceModel::Load(const DpuSubgraph& subgraph,
                                      const dpu::Program& program) const {
  Loaded loaded = {&subgraph, 0, board_->Load(program, subgraph.target, subgraph.regions)};
  for (const dpu::Instruction& instruction : program) {
    if (instruction.opcode() == dpu::Opcode::kSave)
      loaded.is_saved_to.set(instruction[dpu::Field::kRegId]);
  }
  for (const auto* ports : {&subgraph.inputs, &subgraph.outputs}) {
    for (const DpuPort& port : *ports) loaded.has_ports.set(port.region);
  }
  for (int i = 0; i < dpu::kRegionCount; ++i) {
    const dpu::Region& region = subgraph.regions[i];
    if (region.bytes > 0 && !region.writable)
      loaded.constants[i] = board_->Allocate(region.bytes, subgraph.constants[i].view());
  }
  return loaded;
}

void DeviceModel::AllocateScratch() {
  for (int i = 0; i < dpu::kRegionCount; ++i) {
    int64_t bytes = 0;
    for (const Loaded& loaded : loaded_) {
      const dpu::Region& region = loaded.subgraph->regions[i];
      if (region.writable && !loaded.has_ports[i]) bytes = std::max(bytes, region.bytes);
    }
    if (bytes == 0) continue;
    for (RegionBuffers& of_core : scratch_) of_core[i] = board_->Allocate(bytes);
  }
}

std::unique_ptr<DpuRunner> DeviceModel::MakeRunner(size_t subgraph) const {
  return std::make_unique<Runner>(*this, loaded_[subgraph]);
}

}  // namespace dpuforge::runtime
