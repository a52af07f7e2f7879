#include "frontend/onnx/cut_model.h"

#include <algorithm>

#include "frontend/onnx/node_order.h"

namespace dpuforge::frontend::onnx {

void EndAt(::onnx::GraphProto& graph, const Names& names) {
  const std::vector<const ::onnx::NodeProto*> order = ProducersFirst(graph.node());
  const std::vector<Links> links = LinksOf(order);
  Names known;
  for (const Links& node : links) std::ranges::copy(node.outputs, std::back_inserter(known));
  Names wanted;
  for (const std::string& name : names) {
    const auto node = std::ranges::find(order, name, &::onnx::NodeProto::name);
    if (std::ranges::count(known, name) > 0) {
      wanted.push_back(name);
    } else if (node != order.end() && !name.empty()) {
      std::ranges::copy(links[node - order.begin()].outputs, std::back_inserter(wanted));
    } else {
      ThrowNoSuchTensor(name, known);
    }
  }
  const std::vector<bool> needed = NeededNodes(links, wanted);
  Nodes kept;
  for (size_t i = 0; i < order.size(); ++i) {
    if (needed[i]) *kept.Add() = *order[i];
  }
  graph.mutable_node()->Swap(&kept);
  graph.mutable_value_info()->MergeFrom(graph.output());
  graph.clear_output();
  for (const std::string& name : wanted) {
    const auto recorded =
        std::ranges::find(graph.value_info(), name, &::onnx::ValueInfoProto::name);
    ::onnx::ValueInfoProto& output = *graph.add_output();
    if (recorded != graph.value_info().end()) output = *recorded;
    output.set_name(name);
  }
}

}  // namespace dpuforge::frontend::onnx
