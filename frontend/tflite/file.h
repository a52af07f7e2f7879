// A TFLite file whose tables have been verified, and the limits on reading it.
#pragma once

#include <schema_generated.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace dpuforge::frontend::tflite {

// Any list of a file may be absent.
template <class T>
[[nodiscard]] int64_t CountOf(const flatbuffers::Vector<T>* list) {
  return list != nullptr ? list->size() : 0;
}

// Throws Error if there is no such entry.
template <class T>
[[nodiscard]] const T& EntryOf(const flatbuffers::Vector<flatbuffers::Offset<T>>* list,
                               int64_t index, std::string_view what) {
  if (index < 0 || index >= CountOf(list))
    throw Error("it refers to {} {} of {}, so the file is damaged", what, index, CountOf(list));
  return *list->Get(static_cast<flatbuffers::uoffset_t>(index));
}

// Tables may point at the same list, and a loop repeats its body, so a small file can ask for any
// amount of work. All that is read is counted, which keeps the time linear in the file's size.
class File {
 public:
  // Throws Error unless every offset and length lies inside `bytes`, which must outlive it.
  explicit File(std::string_view bytes);

  [[nodiscard]] const schema::Model& model() const { return *model_; }

  // A copy, as the numbers in a file need not be aligned.
  template <class T>
  [[nodiscard]] std::vector<T> Read(const flatbuffers::Vector<T>* list) {
    Count(CountOf(list) * int64_t{sizeof(T)});
    std::vector<T> values(CountOf(list));
    if (!values.empty()) std::memcpy(values.data(), list->Data(), values.size() * sizeof(T));
    return values;
  }
  [[nodiscard]] std::string Read(const flatbuffers::String* name);
  [[nodiscard]] std::string_view ReadBuffer(uint32_t index);

  // For each operator that is imported.
  void CountOperator();

 private:
  void Count(int64_t bytes);

  std::string_view bytes_;
  const schema::Model* model_;
  int64_t bytes_read_ = 0;
  int64_t operators_ = 0;
};

}  // namespace dpuforge::frontend::tflite
