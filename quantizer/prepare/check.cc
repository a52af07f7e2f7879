#include "quantizer/prepare/check.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace dpuforge::quantizer {

using Json = nlohmann::ordered_json;

Check Check::FromJson(const std::string& text) {
  const Json json = Json::parse(text);
  Check check = {json.at("samples"), {}, json.at("repairs"), json.at("tuning"), json.at("cause")};
  for (const Json& output : json.at("outputs")) {
    check.outputs.push_back({output.at("name"), output.at("snr_db"), {}, output.at("is_noise")});
    if (!output.at("agreement").is_null()) check.outputs.back().agreement = output["agreement"];
  }
  return check;
}

std::string Check::ToJson() const {
  Json list = Json::array();
  for (const OutputCheck& output : outputs) {
    list.push_back({{"name", output.name},
                    {"snr_db", output.snr_db},
                    {"agreement", output.agreement ? Json(*output.agreement) : Json()},
                    {"is_noise", output.is_noise}});
  }
  return Json{{"samples", samples},
              {"outputs", list},
              {"repairs", repairs},
              {"tuning", tuning},
              {"cause", cause}}
      .dump();
}

std::string Check::ToText() const {
  std::string text;
  for (const std::string& repair : repairs) text += fmt::format("Mended: {}.\n", Printable(repair));
  if (!tuning.empty()) text += Printable(tuning) + "\n";
  if (outputs.empty()) return text;
  text += fmt::format("Int8 against float, on {} sample{}:\n", samples, samples == 1 ? "" : "s");
  for (const OutputCheck& output : outputs) {
    text += fmt::format("  {}: {:.1f} dB", Printable(output.name), output.snr_db);
    if (output.agreement) text += fmt::format(", {:.1f}% equal", 100 * *output.agreement);
    text += output.is_noise ? ", mostly noise\n" : "\n";
  }
  return text;
}

std::optional<std::string> Check::Fault() const {
  std::vector<std::string> names;
  for (const OutputCheck& output : outputs) {
    if (output.is_noise)
      names.push_back(fmt::format("'{}' ({:.1f} dB)", output.name, output.snr_db));
  }
  if (names.empty()) return std::nullopt;
  return fmt::format("as int8, the output{} {} {} mostly noise. {}", names.size() > 1 ? "s" : "",
                     Join(names, ", "), names.size() > 1 ? "are" : "is", cause);
}

}  // namespace dpuforge::quantizer
