#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "cli/dpuforge/commands.h"
#include "cli/dpuforge/plugin_template/files.h"
#include "op_registry/custom/custom_call.h"
#include "op_registry/registry.h"

namespace dpuforge::cli {
namespace {

// Names come from the model, so they reach the code only through these two.
std::string Identifier(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, ' ');
  std::string joined;
  for (const std::string_view word : Split(name, " "))
    joined += (joined.empty() ? "" : "_") + std::string(word);
  return joined.empty() ? "op" : joined.substr(0, 100);
}

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    const bool plain = std::isalnum(c) != 0 || std::string_view(":_-. ").find(
                                                   static_cast<char>(c)) != std::string_view::npos;
    quoted += plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return quoted + "\"";
}

struct Body {
  std::string checks;
  std::string variables;

  void Check(const std::string& fault, const std::string& message) {
    checks += fmt::format("  if ({})\n    return {};\n", fault, Quoted(message));
  }

  void AddTensors(const std::vector<TensorType>& tensors, const std::string& kind) {
    Check(fmt::format("call->{}_count != {}", kind, tensors.size()),
          fmt::format("the number of {}s must be {}", kind, tensors.size()));
    for (size_t i = 0; i < tensors.size(); ++i) {
      const std::string type = NumpyName(tensors[i].type);
      const std::string element = type == "float32" ? "float"
                                  : type == "bool"  ? "uint8_t"
                                                    : type + "_t";
      Check(fmt::format("call->{}s[{}].type != DPUFORGE_{}", kind, i, ToUpper(type)),
            fmt::format("{} {} must be {}", kind, i, type));
      variables += fmt::format(
          "  [[maybe_unused]] auto* {0}{1} = static_cast<{2}{3}*>(call->{0}s[{1}].data);  // {4}\n",
          kind, i, kind == "input" ? "const " : "", element, ListText(tensors[i].shape));
    }
  }

  void AddAttribute(const std::string& name, const xir::AttrValue& value,
                    std::set<std::string>& taken) {
    const std::string find = fmt::format("dpuforge_find_attribute(call, {})", Quoted(name));
    const bool text = std::holds_alternative<std::string>(value);
    const std::optional<std::vector<double>> numbers = AttrReals(value);
    if (!text && !numbers) return;
    const bool whole = !std::holds_alternative<double>(value) &&
                       !std::holds_alternative<float>(value) &&
                       !std::holds_alternative<std::vector<double>>(value) &&
                       !std::holds_alternative<std::vector<float>>(value);
    std::string variable = "attr_" + Identifier(name);
    while (!taken.insert(variable).second) variable += '2';
    Check(find + " == nullptr", "it needs the attribute " + name);
    variables += fmt::format("  [[maybe_unused]] const auto* {} = {}->{};{}\n", variable, find,
                             text    ? "text"
                             : whole ? "integers"
                                     : "reals",
                             numbers ? fmt::format("  // [{}]", numbers->size()) : "");
  }
};

CustomCall FindCall(const xir::Graph& graph, const std::string& path, const std::string& type) {
  std::set<std::string> types;
  for (const xir::Op& op : graph) {
    if (!IsCustom(op)) continue;
    if (op.type() == type) return WithContext(Where(op), [&] { return ReadCustomCall(op); });
    types.insert(op.type());
  }
  const std::vector<std::string> known(types.begin(), types.end());
  throw Error("'{}' has no custom operator '{}'{}; it has {}", path, type, Suggestion(type, known),
              known.empty() ? "none" : Join(known, ", "));
}

std::string Filled(std::string_view text, const xir::Map<std::string>& words) {
  std::string filled;
  for (size_t start = text.find('@'); start != std::string_view::npos; start = text.find('@')) {
    const size_t end = text.find('@', start + 1);
    filled += std::string(text.substr(0, start)) +
              words.at(std::string(text.substr(start + 1, end - start - 1)));
    text.remove_prefix(end + 1);
  }
  return filled + std::string(text);
}

void WriteProject(const Arguments& operands) {
  const std::string& path = operands[0];
  const CustomCall call =
      FindCall(frontend::IsXmodel(path) ? LoadModel(path) : ImportModel(path), path, operands[1]);
  Body body;
  body.AddTensors(call.inputs, "input");
  body.AddTensors(call.results, "output");
  std::set<std::string> taken;
  for (const auto& [name, value] : call.attrs.values()) body.AddAttribute(name, value, taken);
  const std::string name = Identifier(call.type);
  const xir::Map<std::string> words = {{"name", name},
                                       {"quoted_type", Quoted(call.type)},
                                       {"checks", body.checks},
                                       {"variables", body.variables}};

  const std::filesystem::path folder = FLAGS_output.empty() ? name + "_plugin" : FLAGS_output;
  for (const ProjectFile& file : PluginTemplate()) {
    if (std::error_code failure; std::filesystem::exists(folder / file.path, failure))
      throw Error("'{}' exists already, and may hold your work; give another --output",
                  (folder / file.path).string());
  }
  for (const ProjectFile& file : PluginTemplate())
    WriteFileAtomically(folder / file.path, Filled(file.text, words));
  if (FLAGS_json)
    return fmt::print("{}\n", nlohmann::json{{"output", ValidUtf8(folder.string())},
                                             {"library", "lib" + name + ".so"}}
                                  .dump(2));
  fmt::print("Wrote {}; its README.md has the next steps\n", Printable(folder.string()));
}

}  // namespace

Command NewOpCommand() {
  return {"dpuforge new-op",
          "MODEL TYPE",
          "Writes a plugin project for a custom operator, into the folder --output.",
          {"output", "input_shape", "json"},
          2,
          2,
          WriteProject};
}

}  // namespace dpuforge::cli
