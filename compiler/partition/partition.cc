#include "compiler/partition/partition.h"

#include <algorithm>
#include <map>
#include <utility>

#include "op_registry/builder.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/model/signature.h"

namespace dpuforge::compiler {
namespace {

// An op's users, by stage.
std::map<int, std::vector<xir::Op*>> Readers(const xir::Op& op, const Stages& stages) {
  std::map<int, std::vector<xir::Op*>> readers;
  for (xir::Op* user : op.users()) readers[stages.at(user)].push_back(user);
  return readers;
}

void GiveConstantToReaders(xir::Graph& graph, xir::Op& constant, Stages& stages) {
  for (const auto& [stage, users] : Readers(constant, stages)) {
    if (stages.try_emplace(&constant, stage).second) continue;
    xir::Op& copy = Builder(graph, constant)
                        .Constant(constant.shape(), constant.data_type(), ConstantBytes(constant));
    copy.output().attrs = constant.output().attrs;
    stages[&copy] = stage;
    for (xir::Op* user : users) xir::Graph::ReplaceInput(*user, constant, copy);
  }
}

// AMD's runtime overwrites the first dimension of a DPU's input or output with its batch size.
xir::Shape CrossingShape(xir::Shape shape) {
  if (shape[0] == 1) return shape;
  if (shape.size() < 4) {
    shape.insert(shape.begin(), 1);
  } else {
    shape[1] *= std::exchange(shape[0], 1);
  }
  return shape;
}

// `next` is the op after `op` in the graph.
void AddCrossings(xir::Graph& graph, xir::Op& op, const xir::Op* next, Stages& stages) {
  const int own = stages.at(&op);
  const auto cross = [&](xir::Op& input, const std::string& type, int stage) -> xir::Op& {
    const std::string name = graph.UniqueName(fmt::format("{}_{}_0", input.output().name, type));
    xir::Tensor tensor = input.output();
    tensor.name = name;
    xir::Op& crossing = graph.Add({name, type, {{"input", {&input}}}, {}, tensor}, next);
    stages[&crossing] = stage;
    return crossing;
  };
  const auto reshape = [&](xir::Op& input, const xir::Shape& shape, int stage) -> xir::Op& {
    if (input.shape() == shape) return input;
    xir::Op& reshaped = cross(input, "reshape-fix", stage);
    reshaped.output().shape = shape;
    reshaped.attrs().Set("shape", shape);
    return reshaped;
  };
  xir::Op* source = nullptr;
  for (const auto& [stage, users] : Readers(op, stages)) {
    if (stage == own || (!IsDpuStage(stage) && !IsDpuStage(own))) continue;
    if (source == nullptr) {
      source = &reshape(op, CrossingShape(op.shape()), own);
      if (IsDpuStage(own)) {
        source = &cross(*source, "download", own);
        std::swap(source->output().name, op.output().name);  // Users see the download's tensor.
      }
    }
    xir::Op& arrival =
        reshape(IsDpuStage(stage) ? cross(*source, "upload", stage) : *source, op.shape(), stage);
    for (xir::Op* user : users) xir::Graph::ReplaceInput(*user, op, arrival);
  }
}

}  // namespace

Reason WhyOnCpu(const xir::Op& op, const dpu::Target& target, bool keeps_partition) {
  if (Reason reason = WhyNotOnDpu(op, target)) return reason;
  if (op.attrs().Has(kFaultyFormAttr)) {
    return fmt::format("the board did not pass the case '{}' of its self-test",
                       op.attr<std::string>(kFaultyFormAttr));
  }
  if (op.attrs().Has(kQuickerOnCpuAttr))
    return "the CPU is estimated to finish it sooner than a round trip to the DPU would";
  if (keeps_partition && op.attr<std::string>("device", "") == "CPU")
    return "it was on the CPU in the model that is compiled again";
  return std::nullopt;
}

Stages AssignStages(const xir::Graph& graph, const dpu::Target& target) {
  Stages stages;
  for (const xir::Op& op : graph) {
    if (IsConstant(op)) continue;
    int stage = 0;
    for (const xir::Op* producer : op.producers()) {
      if (!IsConstant(*producer)) stage = std::max(stage, stages.at(producer));
    }
    bool on_dpu = !IsInput(op) && !WhyOnCpu(op, target);
    if (op.type() == "reshape-fix" && !IsDpuStage(stage)) {  // It is no reason to start the DPU.
      on_dpu = on_dpu && std::ranges::none_of(op.users(), [&](const xir::Op* user) {
                 return WhyOnCpu(*user, target).has_value();
               });
    }
    stages[&op] = stage + (on_dpu == IsDpuStage(stage) ? 0 : 1);
  }
  return stages;
}

std::vector<Part> Partition(xir::Graph& graph, Stages stages) {
  const std::vector<xir::Op*> ops = graph.ops();
  for (size_t i = 0; i < ops.size(); ++i) {
    if (IsConstant(*ops[i])) {
      GiveConstantToReaders(graph, *ops[i], stages);
    } else {
      AddCrossings(graph, *ops[i], i + 1 < ops.size() ? ops[i + 1] : nullptr, stages);
    }
  }
  std::vector<Part> parts;
  std::map<int, std::vector<xir::Op*>> by_stage;
  for (xir::Op* op : graph.ops()) {
    if (IsInput(*op)) {
      parts.push_back({Device::kUser, {op}});
    } else {
      by_stage[stages.at(op)].push_back(op);
    }
  }
  for (auto& [stage, members] : by_stage)
    parts.push_back({IsDpuStage(stage) ? Device::kDpu : Device::kCpu, std::move(members)});
  return parts;
}

}  // namespace dpuforge::compiler
