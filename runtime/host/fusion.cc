#include "runtime/host/fusion.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "op_registry/attributes.h"
#include "op_registry/builder.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/numeric/bulk.h"
#include "op_registry/numeric/strides.h"
#include "op_registry/registry.h"
#include "op_registry/window.h"
#include "runtime/host/fast_kernels.h"

namespace dpuforge::runtime {
namespace {

constexpr int kEntries = std::tuple_size_v<Table>;

// A tensor as a function of the same elements of an int8 one.
struct Pointwise {
  const xir::Op* root;
  const xir::Op* transpose;  // Null if the elements keep their order.
  xir::Bytes table;
};

Pointwise Identity(const xir::Op& root) {
  std::vector<uint8_t> values(kEntries);
  std::iota(values.begin(), values.end(), 0);
  return {&root, nullptr, xir::Bytes::Of(values)};
}

bool IsView(const xir::Op& op) {
  const OpDef* def = FindOpDef(op.type());
  return def != nullptr && def->is_view();
}

bool IsElementwise(const xir::Op& op) {
  const OpDef* def = FindOpDef(op.type());
  const bool converts = op.type() == "fix" || op.type() == "float2fix" || op.type() == "fix2float";
  return converts || Int8TraitsOf(op).pointwise ||
         (def != nullptr && def->prepare && def->layout == Layout::kAny);
}

bool IsScalar(const xir::Op& op) { return IsConstant(op) && op.output().elements() == 1; }

// The op's results where each operand that is no scalar has the values of `table_of` it. Nothing if
// the op refuses one of them, which the data may never hold.
std::optional<xir::Bytes> Tabulate(const xir::Op& op,
                                   FunctionRef<xir::Bytes(const xir::Op&)> table_of) {
  try {
    xir::Graph graph;
    Builder builder(graph, Origin{"table"});
    std::vector<xir::Arg> args = op.args();
    for (xir::Arg& arg : args) {
      for (xir::Op*& operand : arg.ops) {
        const xir::Op& real = *operand;
        operand = IsScalar(real) ? &builder.Constant({1}, real.data_type(), ConstantBytes(real))
                                 : &builder.Constant({kEntries}, real.data_type(), table_of(real));
        operand->output().attrs = real.output().attrs;
        if (real.data_type() == xir::kFixed8)
          operand->output().attrs.Set("fix_point", PositionOf(real));
      }
    }
    xir::Tensor result = op.output();
    result.shape = {kEntries};
    return Evaluate(
        graph.Add(xir::Op(graph.UniqueName("result"), op.type(), args, op.attrs(), result)));
  } catch (const Error&) {
    return std::nullopt;
  }
}

Table TableOf(const Pointwise& value) {
  Table table = {};
  std::memcpy(table.data(), value.table.view().data(), table.size());
  return table;
}

Kernel LookUp(const xir::Op& op, const Pointwise& value, const kernels::KernelSet& set) {
  std::optional<StridedCopy> transpose;
  if (value.transpose != nullptr) {
    transpose = StridedCopy::Transpose(value.transpose->input().shape(), OrderOf(*value.transpose),
                                       xir::kFixed8);
  }
  return [&set, transpose, table = value.table, fixed = op.data_type() == xir::kFixed8,
          count = op.output().elements()](const Call& call) {
    const auto* in = call.In<int8_t>();
    if (transpose) (*transpose)(std::exchange(in, call.Out<int8_t>()), call.output);
    ForEachChunk(call.pool, count, [&](int64_t first, int64_t size) {
      if (fixed)
        return set.look_up(table.as<int8_t>().data(), in + first, call.Out<int8_t>() + first, size);
      std::transform(in + first, in + first + size, call.Out<float>() + first,
                     [floats = table.as<float>().data()](int8_t q) {
                       return floats[static_cast<uint8_t>(q)];
                     });
    });
  };
}

class Fusion {
 public:
  Fusion(std::span<const xir::Op* const> ops, std::span<const xir::Op* const> wanted,
         const kernels::KernelSet& set, const Packed& packed)
      : ops_(ops),
        set_(set),
        packed_(packed),
        own_(ops.begin(), ops.end()),
        kept_(wanted.begin(), wanted.end()) {
    for (const xir::Op* op : ops) {
      const auto is_own = [&](const xir::Op* user) { return own_.contains(user); };
      if (op->users().empty() || !std::ranges::all_of(op->users(), is_own)) kept_.insert(op);
    }
  }

  std::vector<FusedOp> Run() {
    for (const xir::Op* op : ops_) {
      WithContext(Where(*op), [&] {
        if (std::optional<Pointwise> value = AsPointwise(*op))
          pointwise_.emplace(op, std::move(*value));
        if (IsNonNegative(*op)) non_negative_.insert(op);
      });
    }
    for (const xir::Op* op : std::views::reverse(ops_)) {
      if (kept_.contains(op) || readers_.contains(op) || op->type() == "const")
        WithContext(Where(*op), [&] { AddNode(*op); });
    }
    for (const xir::Op* op : ops_) {
      if (nodes_.contains(op)) JoinConvolution(nodes_.at(op));
    }
    std::vector<FusedOp> results;
    for (const xir::Op* op : ops_) {
      if (!nodes_.contains(op)) continue;
      Node& node = nodes_.at(op);
      if (node.convolution) {
        node.fused.kernel = [convolution = node.convolution, tail = node.tail](const Call& call) {
          convolution->Run(call, tail);
        };
      }
      results.push_back(std::move(node.fused));
    }
    return results;
  }

 private:
  struct Node {
    FusedOp fused;
    std::shared_ptr<const FastConvolution> convolution = nullptr;
    int channels = 0;  // Of the convolution; a look-up may give its results another shape.
    Tail tail = {};
  };

  // An int8 tensor that is needed anyway starts a new chain.
  [[nodiscard]] std::optional<Pointwise> OperandValue(const xir::Op& operand) const {
    const bool fixed = operand.data_type() == xir::kFixed8;
    const auto found = pointwise_.find(&operand);
    if (found != pointwise_.end() &&
        (!fixed || (operand.only_user() != nullptr && !kept_.contains(&operand))))
      return found->second;
    return fixed ? std::optional(Identity(operand)) : std::nullopt;
  }

  [[nodiscard]] std::optional<Pointwise> AsPointwise(const xir::Op& op) const {
    if (IsView(op) || op.type() == "transpose") {
      std::optional<Pointwise> value =
          pointwise_.contains(&op.input()) ? OperandValue(op.input()) : std::nullopt;
      if (!value || IsView(op)) return value;
      return std::exchange(value->transpose, &op) == nullptr ? value : std::nullopt;
    }
    if (!IsElementwise(op)) return std::nullopt;
    std::optional<Pointwise> result;
    for (const xir::Op* operand : op.producers()) {
      if (IsScalar(*operand)) continue;
      const std::optional<Pointwise> value = OperandValue(*operand);
      if (!value || operand->output().elements() != op.output().elements() ||
          (result && (value->root != result->root || value->transpose != result->transpose))) {
        return std::nullopt;
      }
      result = value;
    }
    if (!result) return std::nullopt;
    const std::optional<xir::Bytes> table = Tabulate(
        op, [&](const xir::Op& operand) { return OperandValue(operand).value_or(*result).table; });
    if (!table) return std::nullopt;
    return Pointwise{result->root, result->transpose, *table};
  }

  // Only what is computed here counts, since a caller may give a subgraph any input.
  [[nodiscard]] bool IsNonNegative(const xir::Op& op) const {
    if (op.data_type() != xir::kFixed8) return false;
    if (const auto found = pointwise_.find(&op); found != pointwise_.end()) {
      const Table table = TableOf(found->second);
      const int reachable = non_negative_.contains(found->second.root) ? kEntries / 2 : kEntries;
      return *std::min_element(table.begin(), table.begin() + reachable) >= 0;
    }
    const bool inputs_are = std::ranges::all_of(
        op.inputs(), [&](const xir::Op* input) { return non_negative_.contains(input); });
    const auto rule = Int8TraitsOf(op).non_negative;
    return rule != nullptr ? rule(op, inputs_are) : IsView(op) && inputs_are;
  }

  // Null where the plain kernel is as quick.
  [[nodiscard]] const Pointwise* WorthLookingUp(const xir::Op& op) const {
    const auto found = pointwise_.find(&op);
    if (found == pointwise_.end() || IsView(op)) return nullptr;
    const bool worth = op.data_type() == xir::kFixed8 ||
                       (op.data_type() == xir::kFloat32 && op.type() != "fix2float" &&
                        found->second.transpose == nullptr);
    return worth ? &found->second : nullptr;
  }

  void AddNode(const xir::Op& op) {
    const std::vector<xir::Op*> operands = Operands(op);
    Node node = {{&op, {operands.begin(), operands.end()}, {}}};
    if (const Pointwise* value = WorthLookingUp(op)) {
      node.fused = {&op, {value->root}, LookUp(op, *value, set_)};
    } else if (IsConvolution(op)) {
      node.convolution = FastConvolution::Of(op, set_, non_negative_.contains(&op.input()));
      if (node.convolution) {
        node.fused.inputs.resize(1);
        node.channels = op.shape().back();
        const xir::Op& weights = *operands[1];
        if (packed_ && IsConstant(weights) && IsFixedPoint(weights) && own_.contains(&weights) &&
            weights.only_user() != nullptr && !kept_.contains(&weights))
          packed_(weights);
      }
    } else {
      node.fused.kernel =
          FastKernel(op, set_, !operands.empty() && non_negative_.contains(operands[0]));
    }
    for (const xir::Op* input : node.fused.inputs) ++readers_[input];
    nodes_.emplace(&op, std::move(node));
  }

  // Makes `node` the end of the tail of a convolution whose result nothing else needs.
  void JoinConvolution(Node& node) {
    const xir::Op& op = *node.fused.op;
    if (op.data_type() != xir::kFixed8 || !node.fused.kernel) return;
    const Pointwise* value = WorthLookingUp(op);
    std::optional<kernels::Combination> combination =
        value == nullptr ? CombinationOf(op) : std::nullopt;
    const std::vector<const xir::Op*> inputs = node.fused.inputs;
    const auto is_whole = [&](const xir::Op* input) {
      return input->output().elements() == op.output().elements();
    };
    const ChannelMap map = ChannelMapOf(op, set_);
    if (value != nullptr ? value->transpose != nullptr
                         : !map && (!combination || !std::ranges::all_of(inputs, is_whole)))
      return;
    for (size_t k = 0; k < inputs.size(); ++k) {
      const auto source = nodes_.find(inputs[k]);
      if (source == nodes_.end() || !source->second.convolution || kept_.contains(inputs[k]) ||
          readers_.at(inputs[k]) > 1 || (map && source->second.channels != op.shape().back()))
        continue;
      node = std::move(source->second);
      nodes_.erase(source);
      node.fused.op = &op;
      if (combination) {
        std::swap(combination->read_shifts[0], combination->read_shifts[k]);
        node.tail.emplace_back(Partner{*combination, node.fused.inputs.size()});
        node.fused.inputs.push_back(inputs[1 - k]);
      } else if (map) {
        node.tail.emplace_back(map);
      } else {
        node.tail.emplace_back(TableOf(*value));
      }
      return;
    }
  }

  std::span<const xir::Op* const> ops_;
  const kernels::KernelSet& set_;
  const Packed& packed_;
  std::unordered_set<const xir::Op*> own_;
  std::unordered_set<const xir::Op*> kept_;
  std::unordered_set<const xir::Op*> non_negative_;
  std::unordered_map<const xir::Op*, Pointwise> pointwise_;
  std::unordered_map<const xir::Op*, int> readers_;
  std::unordered_map<const xir::Op*, Node> nodes_;
};

}  // namespace

std::vector<FusedOp> FuseOps(std::span<const xir::Op* const> ops,
                             std::span<const xir::Op* const> wanted, const kernels::KernelSet* set,
                             const Packed& packed) {
  if (set != nullptr) return Fusion(ops, wanted, *set, packed).Run();
  std::vector<FusedOp> plain;
  for (const xir::Op* op : ops) plain.push_back({op, {}, {}});
  return plain;
}

}  // namespace dpuforge::runtime
