#include "frontend/pt2/links.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "frontend/pt2/custom_nodes.h"

namespace dpuforge::frontend::pt2 {
namespace {

// The stack is "key,path,class;key,path,class". A second call of a module has "@1" after its path.
Names ModulesAround(const Json& node) {
  const std::string stack = node.value("metadata", Json::object()).value("nn_module_stack", "");
  Names paths;
  for (std::string_view entry : dpuforge::Split(stack, ";")) {
    entry.remove_prefix(entry.find(',') + 1);
    if (const auto path = entry.substr(0, entry.find_first_of(",@")); !path.empty())
      paths.emplace_back(path);
  }
  return paths;
}

Names TensorsLeaving(const Json& graph, const std::vector<Links>& links,
                     const std::string& module) {
  const Names results = NamesIn(graph.at("outputs"));
  std::unordered_set<std::string> read(results.begin(), results.end());
  Names made;
  for (size_t i = 0; i < links.size(); ++i) {
    if (std::ranges::count(ModulesAround(graph["nodes"][i]), module) > 0) {
      std::ranges::copy(links[i].outputs, std::back_inserter(made));
    } else {
      read.insert(links[i].inputs.begin(), links[i].inputs.end());
    }
  }
  std::erase_if(made, [&](const std::string& name) {
    return !read.contains(name) || !graph.at("tensor_values").contains(name);
  });
  return made;
}

bool WritesInPlace(const Json& node) {
  const std::string target = node.at("target");
  return target.starts_with("torch.ops.aten.") && ParseOperatorName(target).in_place;
}

}  // namespace

Names NamesIn(const Json& argument) {
  Names names;
  for (std::vector<const Json*> open = {&argument}; !open.empty();) {
    const Json& item = *open.back();
    open.pop_back();
    if (!item.is_structured() || item.contains("as_graph")) continue;
    if (item.contains("arg")) {
      open.push_back(&item["arg"]);
    } else if (item.contains("name") || item.contains("as_name")) {
      names.push_back(item.front());
    } else {
      for (auto part = item.rbegin(); part != item.rend(); ++part) open.push_back(&*part);
    }
  }
  return names;
}

std::vector<Links> LinksOf(const Json& graph) {
  std::vector<Links> links;
  for (const Json& node : graph.at("nodes"))
    links.push_back({NamesIn(node.at("inputs")), NamesIn(node.at("outputs"))});
  return links;
}

Cut CutAt(const Json& graph, const Names& names) {
  const std::vector<Links> links = LinksOf(graph);
  Names known;
  for (const Links& node : links) {
    for (const std::string& name : node.outputs) {
      if (graph.at("tensor_values").contains(name)) known.push_back(name);
    }
  }
  Cut cut;
  for (const std::string& name : names) {
    Names tensors = TensorsLeaving(graph, links, name);
    if (tensors.empty() && std::ranges::count(known, name) == 0) {
      for (const Json& node : graph["nodes"]) {
        if (const Names paths = ModulesAround(node); !paths.empty() && paths.back() != known.back())
          known.push_back(paths.back());
      }
      ThrowNoSuchTensor(name, known);
    }
    if (tensors.empty()) tensors = {name};
    for (size_t i = 0; i < tensors.size(); ++i) {
      cut.tensors.push_back(tensors[i]);
      cut.titles.push_back(tensors.size() > 1 ? fmt::format("{}_{}", name, i) : name);
    }
  }
  // An earlier write may reach a tensor through a view, which the links do not show.
  cut.needed = NeededNodes(links, cut.tensors);
  Names roots = cut.tensors;
  bool earlier = false;
  for (size_t i = links.size(); i-- > 0;) {
    earlier = earlier || cut.needed[i];
    if (earlier && WritesInPlace(graph["nodes"][i]))
      std::ranges::copy(links[i].outputs, std::back_inserter(roots));
  }
  cut.needed = NeededNodes(links, roots);
  return cut;
}

}  // namespace dpuforge::frontend::pt2
