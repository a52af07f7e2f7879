// The named values that graphs, ops, tensors and subgraphs carry.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace dpuforge::xir {

// Immutable, and shared between copies, so that copying a graph does not copy its weights.
class Bytes {
 public:
  Bytes() : Bytes(std::string()) {}
  explicit Bytes(std::string data) : data_(std::make_shared<const std::string>(std::move(data))) {}

  template <class T>
  static Bytes Of(const std::vector<T>& values) {
    return Bytes(
        std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)));
  }

  [[nodiscard]] std::string_view view() const { return *data_; }

  template <class T>
  [[nodiscard]] std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data_->data()), data_->size() / sizeof(T)};
  }

  bool operator==(const Bytes& other) const {
    return data_ == other.data_ || view() == other.view();
  }

 private:
  std::shared_ptr<const std::string> data_;
};

template <class T>
using Map = std::map<std::string, T, std::less<>>;
using Ints = std::vector<int32_t>;
using Strings = std::vector<std::string>;

// The 29 kinds of value, in the order of their field numbers on the wire.
// clang-format off
#define DPUFORGE_ATTR_KINDS(X) \
  X(bool_value, bool) \
  X(int32_value, int32_t) \
  X(uint32_value, uint32_t) \
  X(int64_value, int64_t) \
  X(uint64_value, uint64_t) \
  X(float_value, float) \
  X(double_value, double) \
  X(string_value, std::string) \
  X(bytes_value, Bytes) \
  X(bool_list, std::vector<bool>) \
  X(int32_list, std::vector<int32_t>) \
  X(uint32_list, std::vector<uint32_t>) \
  X(int64_list, std::vector<int64_t>) \
  X(uint64_list, std::vector<uint64_t>) \
  X(float_list, std::vector<float>) \
  X(double_list, std::vector<double>) \
  X(string_list, std::vector<std::string>) \
  X(bytes_list, std::vector<Bytes>) \
  X(int32_map, Map<int32_t>) \
  X(uint32_map, Map<uint32_t>) \
  X(int64_map, Map<int64_t>) \
  X(uint64_map, Map<uint64_t>) \
  X(string_map, Map<std::string>) \
  X(bytes_map, Map<Bytes>) \
  X(int32_list_map, Map<std::vector<int32_t>>) \
  X(uint32_list_map, Map<std::vector<uint32_t>>) \
  X(int64_list_map, Map<std::vector<int64_t>>) \
  X(uint64_list_map, Map<std::vector<uint64_t>>) \
  X(string_list_map, Map<std::vector<std::string>>)
// clang-format on

#define DPUFORGE_ALTERNATIVE(name, ...) , __VA_ARGS__
using AttrValue = std::variant<std::monostate DPUFORGE_ATTR_KINDS(DPUFORGE_ALTERNATIVE)>;
#undef DPUFORGE_ALTERNATIVE

// The members are defined out of line: code for so wide a variant is slow to compile.
class Attrs {
 public:
  // One of the kinds above, with its name, for braced lists.
  struct Entry {
    template <class T>
    Entry(std::string_view name, const T& value)
        : name(name), value(&value), set([](Attrs& attrs, std::string_view key, const void* item) {
            attrs.Set(key, *static_cast<const T*>(item));
          }) {}
    std::string_view name;
    const void* value;
    void (*set)(Attrs&, std::string_view, const void*);
  };

  Attrs();
  Attrs(std::initializer_list<Entry> entries);
  Attrs(const Attrs& other);
  Attrs(Attrs&& other) noexcept;
  Attrs& operator=(const Attrs& other);
  Attrs& operator=(Attrs&& other) noexcept;
  ~Attrs();

  [[nodiscard]] bool Has(std::string_view name) const;

  // Null if it is absent. Throws Error if it has another type: like AMD's, we never convert.
  template <class T>
  [[nodiscard]] const T* Find(std::string_view name) const;

  // Throws Error if it is absent.
  template <class T>
  [[nodiscard]] const T& Get(std::string_view name) const {
    const T* value = Find<T>(name);
    if (value == nullptr) ThrowMissing(name);
    return *value;
  }

  template <class T>
  [[nodiscard]] T Get(std::string_view name, const T& fallback) const {
    const T* value = Find<T>(name);
    return value != nullptr ? *value : fallback;
  }

  template <class T>
  void Set(std::string_view name, T value);
  void Set(std::string_view name, const char* value) { Set(name, std::string(value)); }

  void Erase(std::string_view name);

  // Copies those of `names` that `other` has.
  void CopyFrom(const Attrs& other, std::span<const std::string_view> names);

  [[nodiscard]] const Map<AttrValue>& values() const { return values_; }

  bool operator==(const Attrs& other) const;

 private:
  [[noreturn]] static void ThrowMissing(std::string_view name);

  Map<AttrValue> values_;
};

}  // namespace dpuforge::xir
