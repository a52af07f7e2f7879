#include "data/file_names.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>

#include "base/text.h"

namespace dpuforge::data {
namespace {

// Each number is led by its length, so that letters order it.
std::string WithSortableNumbers(std::string_view text) {
  std::string key;
  while (!text.empty()) {
    std::string_view number = text.substr(0, text.find_first_not_of("0123456789"));
    if (number.empty()) key += text[0];
    text.remove_prefix(std::max<size_t>(number.size(), 1));
    if (number.empty()) continue;
    number.remove_prefix(std::min(number.find_first_not_of('0'), number.size()));
    key.append({'0', static_cast<char>(number.size())}).append(number);
  }
  return key;
}

std::string Mapped(std::string_view name, int options) {
  const std::string text = ValidUtf8(name);
  utf8proc_uint8_t* mapped = nullptr;
  const auto size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &mapped, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> cleanup(mapped, std::free);
  return size < 0 ? text : std::string(reinterpret_cast<const char*>(mapped), size);
}

}  // namespace

void SortNaturally(std::vector<std::string>& paths) {
  const auto name = [](std::string_view path) { return path.substr(path.rfind('/') + 1); };
  const auto stem_size = [&](std::string_view path) { return name(path).rfind('.'); };
  const bool one_length = std::ranges::all_of(
      paths, [&](const std::string& path) { return stem_size(path) == stem_size(paths[0]); });
  std::vector<std::pair<std::string, std::string>> keyed;
  for (std::string& path : paths) {
    const size_t end = one_length ? path.size() - name(path).size() : path.size();
    std::string key = WithSortableNumbers(std::string_view(path).substr(0, end)) + path.substr(end);
    keyed.emplace_back(std::move(key), std::move(path));
  }
  std::ranges::sort(keyed);
  for (size_t i = 0; i < paths.size(); ++i) paths[i] = std::move(keyed[i].second);
}

std::string Composed(std::string_view name) { return Mapped(name, UTF8PROC_COMPOSE); }

std::string Folded(std::string_view name) {
  return Mapped(name, UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD);
}

}  // namespace dpuforge::data
