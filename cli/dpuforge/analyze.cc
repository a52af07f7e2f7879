#include "cli/dpuforge/calibration.h"
#include "cli/dpuforge/commands.h"

namespace dpuforge::cli {

Command AnalyzeCommand() {
  return {"dpuforge analyze",
          "MODEL",
          "Shows in which layers a float model loses accuracy as int8.",
          WithDataFlags({"plugin", "json"}),
          1,
          1,
          [](const Arguments& operands) {
            const quantizer::Analysis analysis = AnalyzeOnData(ImportForData(operands[0]));
            fmt::print("{}", FLAGS_json ? analysis.ToJson() + "\n" : analysis.ToText());
          }};
}

}  // namespace dpuforge::cli
