#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/dpuforge/commands.h"
#include "frontend/aten/rules.h"
#include "frontend/import.h"
#include "frontend/onnx/rules.h"
#include "op_registry/int8/int8_registry.h"
#include "op_registry/registry.h"

DEFINE_bool(markdown, false, "Print the page of the manual.");

namespace dpuforge::cli {
namespace {

std::string_view DeviceOf(const OpDef& def) {
  if (!def.prepare) return "-";
  return HasIntegerForm(def.type) || def.fixed_point ? "DPU" : "CPU";
}

// Without overloads.
std::vector<std::string> AtenNames() {
  std::vector<std::string> names;
  for (const std::string& name : frontend::aten::KnownOperators())
    names.push_back(name.substr(0, name.find('.')));
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

std::string Wrapped(const std::vector<std::string>& words) {
  constexpr size_t kWidth = 100;
  std::string text;
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty() && line.size() + word.size() >= kWidth)
      text += std::exchange(line, "") + "\n";
    line += (line.empty() ? "" : " ") + word;
  }
  return text + line + "\n";
}

void PrintPage() {
  fmt::print(
      "# Operators\n\n<!-- Written by `dpuforge ops --markdown`. -->\n\n"
      "An xmodel holds the operators below, and each has a C++ kernel. \"DPU\" marks those that "
      "the DPU runs\n"
      "where their shapes and attributes allow; a compile report gives the reason for each one "
      "that it does\n"
      "not. [Importing](importing.md) has the limits and test results.\n\n"
      "| Type | Device | Meaning |\n| --- | --- | --- |\n");
  for (const OpDef& def : AllOpDefs()) {
    std::string doc;
    for (const char c : def.doc) doc += c == '*' ? "\\*" : std::string(1, c);
    fmt::print("| `{}` | {} | {} |\n", def.type, DeviceOf(def), doc);
  }
  fmt::print(
      "\n## From PyTorch\n\nThese ATen operators, and their in-place forms, are imported "
      "directly.\n\n```text\n{}```\n",
      Wrapped(AtenNames()));
  fmt::print("\n## From ONNX\n\n```text\n{}```\n", Wrapped(frontend::onnx::KnownOperators()));
  fmt::print("\n## From TFLite\n\n```text\n{}```\n", Wrapped(frontend::KnownTfliteOperators()));
}

void List(const Arguments& /*operands*/) {
  if (FLAGS_markdown) return PrintPage();
  if (FLAGS_json) {
    nlohmann::ordered_json json = {{"operators", {}},
                                   {"aten", frontend::aten::KnownOperators()},
                                   {"onnx", frontend::onnx::KnownOperators()},
                                   {"tflite", frontend::KnownTfliteOperators()}};
    for (const OpDef& def : AllOpDefs())
      json["operators"].push_back(
          {{"type", def.type}, {"device", DeviceOf(def)}, {"meaning", def.doc}});
    return fmt::print("{}\n", json.dump(2));
  }
  for (const OpDef& def : AllOpDefs())
    fmt::print("{:<32}{:<5}{}\n", def.type, DeviceOf(def), def.doc);
  fmt::print("\nImported from PyTorch (aten::):\n{}\nImported from ONNX:\n{}", Wrapped(AtenNames()),
             Wrapped(frontend::onnx::KnownOperators()));
  fmt::print("\nImported from TFLite:\n{}", Wrapped(frontend::KnownTfliteOperators()));
}

}  // namespace

Command OpsCommand() {
  return {"dpuforge ops",
          "",
          "Lists the operators, and those of PyTorch, ONNX and TFLite that are imported.",
          {"json", "markdown"},
          0,
          0,
          List};
}

}  // namespace dpuforge::cli
