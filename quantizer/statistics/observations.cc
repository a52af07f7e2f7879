#include "quantizer/statistics/observations.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace dpuforge::quantizer {
namespace {

// Writes values to bytes, or reads them back, by one description of them.
class Archive {
 public:
  Archive() = default;
  explicit Archive(std::string_view bytes) : reading_(true), rest_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (Transfer(values), ...);
  }

  std::string written;

 private:
  void Bytes(void* data, size_t size) {
    if (!reading_) {
      written.append(static_cast<const char*>(data), size);
    } else if (size > rest_.size()) {
      throw Error("the statistics of another process are cut short");
    } else if (size > 0) {
      std::memcpy(data, rest_.data(), size);
      rest_.remove_prefix(size);
    }
  }

  size_t Size(size_t size) {
    Transfer(size);
    if (reading_ && size > rest_.size())
      throw Error("the statistics of another process are damaged");
    return size;
  }

  template <class T>
  void Transfer(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      Bytes(&value, sizeof value);
    } else if constexpr (std::is_same_v<T, Array>) {
      (*this)(value.shape, value.type, value.data);
    } else if constexpr (requires { value.Transfer(*this); }) {
      value.Transfer(*this);
    } else if constexpr (requires { typename T::mapped_type; }) {
      auto next = value.begin();
      for (size_t count = Size(value.size()); count > 0; --count) {
        typename T::key_type key = reading_ ? typename T::key_type() : next++->first;
        Transfer(key);
        Transfer(value[key]);
      }
    } else {
      value.resize(Size(value.size()));
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        Bytes(value.data(), value.size() * sizeof value[0]);
      } else {
        for (auto& item : value) Transfer(item);
      }
    }
  }

  bool reading_ = false;
  std::string_view rest_;
};

void Transfer(Observations& observations, Archive& archive) {
  for (TensorStatistics& point : observations.points) archive(point);
  archive(observations.inputs, observations.tails, observations.input_peaks, observations.samples);
}

}  // namespace

bool Reservoir::Wants(uint64_t digest) const {
  return digest <= limit_ && !samples_.contains(digest);
}

void Reservoir::Add(uint64_t digest, Sample sample) {
  if (!Wants(digest)) return;
  int64_t bytes = 1;
  for (const Array& array : sample) bytes += std::ssize(array.data);
  samples_.emplace(digest, std::move(sample));
  const size_t capacity = std::clamp<size_t>(max_bytes_ / bytes, 1, max_samples_);
  while (samples_.size() > capacity) samples_.erase(std::prev(samples_.end()));
  if (samples_.size() == capacity) limit_ = samples_.rbegin()->first;
}

void Reservoir::Merge(Reservoir other) {
  for (auto& [digest, sample] : other.samples_) Add(digest, std::move(sample));
}

Reservoir Reservoir::EmptyLike() const {
  Reservoir empty = Emptied();
  empty.limit_ = limit_;
  return empty;
}

std::vector<const Sample*> Reservoir::First(size_t count) const {
  std::vector<const Sample*> first;
  for (auto entry = samples_.begin(); entry != samples_.end() && first.size() < count; ++entry)
    first.push_back(&entry->second);
  return first;
}

void Observations::Merge(Observations other) {
  for (size_t i = 0; i < points.size(); ++i) points[i].Merge(other.points[i]);
  inputs.Merge(std::move(other.inputs));
  tails.Merge(std::move(other.tails));
  for (size_t i = 0; i < input_peaks.size(); ++i)
    input_peaks[i] = std::max(input_peaks[i], other.input_peaks.at(i));
  samples += other.samples;
}

std::string Observations::Serialize() {
  Archive archive;
  Transfer(*this, archive);
  return std::move(archive.written);
}

void Observations::Parse(std::string_view bytes) {
  Archive archive(bytes);
  Transfer(*this, archive);
}

}  // namespace dpuforge::quantizer
