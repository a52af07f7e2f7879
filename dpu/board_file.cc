#include "dpu/board_file.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "dpu/forms.h"

namespace dpuforge::dpu {
namespace {

using nlohmann::json;

constexpr int kMaxClockMhz = 0xFFF;  // Its register has no more bits.

class Damage : public Error {
 public:
  using Error::Error;
};

const json& ListAt(const json& board, const char* key) {
  const json& list = board.at(key);
  if (!list.is_array() || list.empty()) throw Damage("it has no list of {}", key);
  return list;
}

Target FirstCore(const json& cores) {
  Target target = FindTargetByName(cores[0].at("fingerprint").get<std::string>());
  const json clock = cores[0].value("clock_mhz", json(0));
  if (!clock.is_number_integer() || clock < 0 || clock > kMaxClockMhz)
    throw Damage("its clock_mhz is {}", clock.dump());
  target.clock_mhz = clock.get<int>();
  return target;
}

// A form is confirmed once it has passed on every core that is like the first.
Target Read(const json& board) {
  const json& version = board.at(std::string(kBoardFormatKey));
  if (!version.is_number_unsigned() || version == 0) throw Damage("it has no format version");
  if (version > kBoardFormat)
    throw Error("it is from a later release, with format {}; upgrade dpuforge", version.dump());
  const json& cores = ListAt(board, "cores");
  Target target = FirstCore(cores);
  const auto is_alike = [&](const json& core) {
    return core.at("fingerprint") == cores[0].at("fingerprint");
  };
  std::vector<std::array<bool, kFormCount>> passed(cores.size());
  FormSet faulty;
  for (const json& result : ListAt(board, "cases")) {
    const auto name = result.at("name").get<std::string>();
    const auto outcome = result.at("outcome").get<std::string>();
    const auto core = result.at("core").get<size_t>();
    const bool fault = outcome == "differs" || outcome == "failed";
    if (!fault && outcome != "passed" && outcome != "absent" && outcome != "skipped" &&
        outcome != "not run")
      throw Damage("the case '{}' has the unknown outcome '{}'", name, outcome);
    if (!is_alike(cores.at(core))) continue;
    if (fault && !result.at("unseen").get<bool>()) {
      throw Error(
          "this DPU did not pass the case '{}', which AMD's own programs need too, so no model can "
          "be trusted on it; reload the design, and run the self-test again",
          name);
    }
    if (const FormInfo* info = FindForm(name)) {
      passed[core][IndexOf(info->form)] |= outcome == "passed";
      // A case is skipped because it hangs.
      if (fault || outcome == "skipped") faulty.set(IndexOf(info->form));
    }
  }
  FormSet confirmed = board.at("backend").get<std::string>() == "sim" ? FormSet() : ~faulty;
  for (size_t core = 0; core < cores.size(); ++core) {
    for (size_t form = 0; form < kFormCount && is_alike(cores[core]); ++form)
      confirmed[form] = confirmed[form] && passed[core][form];
  }
  target.confirmed_forms = confirmed.to_ullong();
  target.faulty_forms = faulty.to_ullong();
  return target;
}

}  // namespace

bool IsBoardFile(std::string_view text) {
  return text.find(kBoardFormatKey) != text.npos || text.find(R"("cores")") != text.npos;
}

std::string WholeBoardFile(std::string_view text) {
  std::string whole(Trim(text));
  if (whole.ends_with(kOpenOutcome)) whole += kFrozenEnding;
  return whole;
}

Error DamagedBoardFile(const std::string& path, const std::exception& cause) {
  return Error(
      "'{}' is a damaged board.json ({}); write it again on the board, with `dpuforge-run "
      "--self_test --json > board.json`",
      path, cause.what());
}

Target ReadBoardFile(std::string_view text, const std::string& path) {
  try {
    return Read(json::parse(WholeBoardFile(text)));
  } catch (const json::exception& error) {
    throw DamagedBoardFile(path, error);
  } catch (const Damage& error) {
    throw DamagedBoardFile(path, error);
  } catch (const Error& error) {
    throw Error("{}: {}", path, error.what());
  }
}

}  // namespace dpuforge::dpu
