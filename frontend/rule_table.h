// Finds an import rule by any of the `names` that it lists, with spaces between.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "xir/attrs.h"

namespace dpuforge::frontend {

template <class Rule>
class RuleTable {
 public:
  explicit RuleTable(std::initializer_list<std::vector<Rule> (*)()> families) {
    for (const auto family : families) {
      for (const Rule& rule : family()) {
        for (const std::string_view name : dpuforge::Split(rule.names, " ")) {
          if (!rules_.emplace(name, rule).second)
            throw InternalError("{} has two import rules", name);
        }
      }
    }
  }

  [[nodiscard]] const Rule* Find(std::string_view name) const {
    const auto found = rules_.find(name);
    return found != rules_.end() ? &found->second : nullptr;
  }

  [[nodiscard]] std::vector<std::string> Names() const {
    std::vector<std::string> names;
    names.reserve(rules_.size());
    for (const auto& entry : rules_) names.push_back(entry.first);
    return names;
  }

 private:
  xir::Map<Rule> rules_;
};

}  // namespace dpuforge::frontend
