#include "xir/attrs.h"

#include <array>

#include "base/error.h"

namespace dpuforge::xir {
namespace {

#define DPUFORGE_KIND_NAME(name, ...) , #name
constexpr std::array kKindNames = {"nothing" DPUFORGE_ATTR_KINDS(DPUFORGE_KIND_NAME)};
#undef DPUFORGE_KIND_NAME

}  // namespace

Attrs::Attrs() = default;
Attrs::Attrs(const Attrs& other) = default;
Attrs::Attrs(Attrs&& other) noexcept = default;
Attrs& Attrs::operator=(const Attrs& other) = default;
Attrs& Attrs::operator=(Attrs&& other) noexcept = default;
Attrs::~Attrs() = default;

Attrs::Attrs(std::initializer_list<Entry> entries) {
  for (const Entry& entry : entries) entry.set(*this, entry.name, entry.value);
}

bool Attrs::Has(std::string_view name) const { return values_.contains(name); }

template <class T>
const T* Attrs::Find(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) return nullptr;
  if (const T* value = std::get_if<T>(&found->second)) return value;
  throw Error("attribute '{}' is a {} but must be a {}", name, kKindNames[found->second.index()],
              kKindNames[AttrValue(std::in_place_type<T>).index()]);
}

template <class T>
void Attrs::Set(std::string_view name, T value) {
  values_[std::string(name)].emplace<T>(std::move(value));
}

#define DPUFORGE_INSTANTIATE(name, ...)                                         \
  template const __VA_ARGS__* Attrs::Find<__VA_ARGS__>(std::string_view) const; \
  template void Attrs::Set<__VA_ARGS__>(std::string_view, __VA_ARGS__);
DPUFORGE_ATTR_KINDS(DPUFORGE_INSTANTIATE)
#undef DPUFORGE_INSTANTIATE

void Attrs::Erase(std::string_view name) { values_.erase(std::string(name)); }

void Attrs::CopyFrom(const Attrs& other, std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    const auto found = other.values_.find(name);
    if (found != other.values_.end()) values_.insert_or_assign(found->first, found->second);
  }
}

bool Attrs::operator==(const Attrs& other) const = default;

void Attrs::ThrowMissing(std::string_view name) { throw Error("attribute '{}' is missing", name); }

}  // namespace dpuforge::xir
