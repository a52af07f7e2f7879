#include "frontend/pt2/trees.h"

#include <span>

namespace dpuforge::frontend::pt2 {
namespace {

constexpr int kMaxDepth = 64;

Json Convert(const Json& spec, std::span<const Json>& leaves, int depth) {
  if (depth > kMaxDepth)
    throw Error("its arguments or results are nested more than {} deep", kMaxDepth);
  if (spec.at("type").is_null()) {
    if (leaves.empty()) throw Error("its signature names more values than it has");
    const Json& leaf = leaves.front();
    leaves = leaves.subspan(1);
    return leaf;
  }
  Json children = Json::array();
  for (const Json& child : spec.at("children_spec"))
    children.push_back(Convert(child, leaves, depth + 1));
  if (spec.at("type") == "builtins.list") return {{"list", children}};
  // Dicts, and the classes that behave like them, list their keys as their context.
  const Json& context = spec.at("context");
  const Json keys =
      context.is_string() ? Json::parse(context.get<std::string>(), nullptr, false) : Json();
  const bool keyed = keys.is_array() && keys.size() == children.size() &&
                     std::ranges::all_of(keys, &Json::is_primitive);
  if (!keyed) return {{"tuple", children}};
  return {{spec["type"] == "dpuforge.named_tuple" ? "tuple" : "dict", children}, {"keys", keys}};
}

Json Parse(const Json& serialized, std::span<const Json> leaves) {
  return Convert(Json::parse(serialized.get<std::string>()).at(1), leaves, 0);
}

void CollectNames(const Json& node, const std::string& path, std::vector<std::string>& names) {
  if (node.contains("tensor")) names.push_back(path.empty() ? "output" : path);
  for (const char* kind : {"tuple", "list", "dict"}) {
    for (size_t i = 0; node.contains(kind) && i < node[kind].size(); ++i) {
      const bool named = node.contains("keys") && node["keys"][i].is_string();
      const std::string step =
          named ? (path.empty() ? "" : path + ".") + node["keys"][i].get<std::string>()
                : fmt::format("{}_{}", path.empty() ? "output" : path, i);
      CollectNames(node[kind][i], step, names);
    }
  }
}

}  // namespace

Json OutputTree(const Json& signature, const std::vector<Json>& leaves) {
  return Parse(signature.at("out_spec"), leaves);
}

Json InputTree(const Json& signature, const std::vector<Json>& leaves) {
  const Json call = Parse(signature.at("in_spec"), leaves).at("tuple");
  const Json names = signature.value("forward_arg_names", Json());
  Json tree = {{"dict", call.at(0).at("tuple")}, {"keys", Json::array()}};
  for (size_t i = 0; i < tree["dict"].size(); ++i)
    tree["keys"].push_back(i < names.size() ? names.at(i) : Json(fmt::format("arg{}", i)));
  for (const char* part : {"dict", "keys"}) {
    for (const Json& item : call.at(1).at(part)) tree[part].push_back(item);
  }
  return tree;
}

std::vector<std::string> OutputNames(const Json& tree) {
  std::vector<std::string> names;
  CollectNames(tree, "", names);
  return names;
}

}  // namespace dpuforge::frontend::pt2
