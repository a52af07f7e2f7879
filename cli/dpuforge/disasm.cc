#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/dpuforge/commands.h"
#include "op_registry/model/compiled_model.h"
#include "op_registry/registry.h"

namespace dpuforge::cli {
namespace {

void Disassemble(const xir::Graph& graph) {
  const std::vector<DpuSubgraph> subgraphs = DpuSubgraphsOf(graph);
  if (subgraphs.empty())
    throw Error("it has no DPU subgraph{}", IsCompiled(graph) ? "" : "; compile it first");
  nlohmann::json json = nlohmann::json::array();
  for (const DpuSubgraph& subgraph : subgraphs) {
    const std::string text = dpu::Disassemble(subgraph.Decode());
    if (FLAGS_json) {
      json.push_back({{"name", subgraph.name},
                      {"target", subgraph.target.name()},
                      {"instructions", Split(text, "\n")}});
    } else {  // Quoted, so that no name can end the comment.
      fmt::print("# {} for {}{}\n{}", nlohmann::json(subgraph.name).dump(), subgraph.target.name(),
                 subgraph.target.is_isa0() ? ", translated to ISA1" : "", text);
    }
  }
  if (FLAGS_json) fmt::print("{}\n", nlohmann::json{{"dpu_subgraphs", json}}.dump(2));
}

}  // namespace

Command DisasmCommand() {
  return {"dpuforge disasm",
          "MODEL",
          "Prints the machine code of a compiled xmodel as assembly text.",
          {"json"},
          1,
          1,
          [](const Arguments& operands) {
            const xir::Graph graph = LoadModel(operands[0]);
            WithContext(operands[0], [&] { Disassemble(graph); });
          }};
}

}  // namespace dpuforge::cli
