#include "frontend/onnx/node_order.h"

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"

namespace dpuforge::frontend::onnx {
namespace {

// A branch may read any name of the graphs around it.
std::vector<std::string_view> NamesRead(const ::onnx::NodeProto& node) {
  std::vector<std::string_view> names(node.input().begin(), node.input().end());
  for (const auto& attribute : node.attribute()) {
    const ::onnx::GraphProto& body = attribute.g();
    std::unordered_set<std::string_view> own;
    for (const auto& input : body.input()) own.insert(input.name());
    for (const auto& tensor : body.initializer()) own.insert(tensor.name());
    for (const auto& inner : body.node()) own.insert(inner.output().begin(), inner.output().end());
    const auto read = [&](std::string_view name) {
      if (!own.contains(name)) names.push_back(name);
    };
    for (const auto& inner : body.node()) {
      for (const std::string_view name : NamesRead(inner)) read(name);
    }
    for (const auto& output : body.output()) read(output.name());
  }
  return names;
}

}  // namespace

std::vector<const ::onnx::NodeProto*> ProducersFirst(const Nodes& nodes) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].output()) producers.emplace(name, i);
  }
  producers.erase("");  // An optional input or output that is left out.

  enum class State : uint8_t { kUnseen, kWaiting, kPlaced };
  std::vector<State> states(nodes.size());
  std::vector<const ::onnx::NodeProto*> order;
  std::vector<int> stack;
  for (int i = nodes.size() - 1; i >= 0; --i) stack.push_back(i);
  while (!stack.empty()) {
    const int index = stack.back();
    if (states[index] != State::kUnseen) {
      if (states[index] == State::kWaiting) order.push_back(&nodes[index]);
      states[index] = State::kPlaced;
      stack.pop_back();
      continue;
    }
    states[index] = State::kWaiting;
    for (const std::string_view name : NamesRead(nodes[index])) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) continue;
      if (states[producer->second] == State::kWaiting)
        throw Error("its nodes form a cycle: '{}' depends on itself; export the model again", name);
      if (states[producer->second] == State::kUnseen) stack.push_back(producer->second);
    }
  }
  return order;
}

std::vector<Links> LinksOf(const std::vector<const ::onnx::NodeProto*>& nodes) {
  std::vector<Links> links;
  for (const ::onnx::NodeProto* node : nodes) {
    const std::vector<std::string_view> read = NamesRead(*node);
    links.push_back({{read.begin(), read.end()}, {node->output().begin(), node->output().end()}});
    std::erase(links.back().outputs, "");
  }
  return links;
}

}  // namespace dpuforge::frontend::onnx
