// Imports the nodes of an ONNX graph, with its branches and functions inlined.
#pragma once

#include <onnx.pb.h>

#include <string>
#include <unordered_map>

#include "frontend/constant_budget.h"
#include "frontend/onnx/node.h"
#include "frontend/onnx/node_order.h"
#include "op_registry/op_def.h"

namespace dpuforge::frontend::onnx {

// An extent that is not recorded as a number is -1.
[[nodiscard]] TensorType RecordedType(const ::onnx::ValueInfoProto& info);

class GraphReader {
 public:
  // The arguments must outlive it.
  GraphReader(const ::onnx::ModelProto& model, const std::string& path, Builder& builder);

  void Define(const std::string& name, const Value& value) {
    tensors_.insert_or_assign(name, value);
  }
  [[nodiscard]] Value Tensor(const std::string& name) const;

  // Its inputs must be defined, and afterwards its outputs are.
  void Read(const ::onnx::GraphProto& graph);

  // Of the initializers that have been read.
  [[nodiscard]] uint64_t digest() const { return digest_; }

 private:
  void ReadNodes(const Nodes& nodes);
  Values ReadNode(const ::onnx::NodeProto& proto);
  Values ReadBranch(const ::onnx::NodeProto& proto);
  Values ReadArm(const ::onnx::NodeProto& proto, bool taken);
  Values ReadFunction(const ::onnx::NodeProto& proto, const ::onnx::FunctionProto& function);
  std::optional<Values> ReadSequenceNode(const ::onnx::NodeProto& proto);
  Values ReadCustomNode(const ::onnx::NodeProto& proto, const Node& node, const std::string& type);
  [[nodiscard]] Node Describe(const ::onnx::NodeProto& proto, int first_input = 0) const;

  const ::onnx::ModelProto& model_;
  const std::string& path_;
  Builder& builder_;
  ConstantBudget budget_;
  int opset_ = 0;
  int depth_ = 0;
  int64_t nodes_ = 0;
  uint64_t digest_ = 0;
  std::unordered_map<std::string, Value> tensors_;
  std::unordered_map<std::string, Values> sequences_;
  std::unordered_map<std::string, const ::onnx::ValueInfoProto*> recorded_;
};

}  // namespace dpuforge::frontend::onnx
