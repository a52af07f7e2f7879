#include "tests/fuzz/support.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "xir/wire.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace dpuforge::fuzz {
namespace {

using xir::WireField;

constexpr size_t kMaxAllocationBytes = size_t{16} << 20;
bool reading = false;  // libFuzzer itself needs more.

std::string Varint(uint64_t value) {
  std::array<uint8_t, 10> bytes = {};
  return {bytes.data(),
          google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, bytes.data())};
}

// Empty unless all of it is fields.
std::vector<WireField> FieldsOf(std::string_view message) {
  std::vector<WireField> fields;
  while (const auto field = xir::TakeField(message)) fields.push_back(*field);
  return message.empty() ? fields : std::vector<WireField>();
}

std::string MutatePayload(const WireField& field, Random& random) {
  if (field.type == WireField::Type::kVarint) return Varint(AwkwardNumber(random));
  if (field.type == WireField::Type::kBytes) return MutateMessage(field.payload, random);
  std::string bytes = MutateBytes(field.payload);
  bytes.resize(field.payload.size());
  return bytes;
}

// Raw tensors, packed lists and names.
std::string MutateLeaf(std::string_view leaf, Random& random) {
  if (leaf.empty() || random() % 3 == 0) return MutateBytes(leaf);
  std::string bytes(leaf);
  const int64_t number = AwkwardNumber(random);
  if (bytes.size() % sizeof(number) != 0)
    return bytes.replace(random() % bytes.size(), 1, Varint(number));
  return bytes.replace(random() % bytes.size() / sizeof(number) * sizeof(number), sizeof(number),
                       reinterpret_cast<const char*>(&number), sizeof(number));
}

}  // namespace

int64_t AwkwardNumber(Random& random) {
  constexpr std::array<int64_t, 10> kEdges = {127,       256,       46341,     65536,
                                              1 << 30,   INT32_MAX, INT32_MIN, int64_t{1} << 32,
                                              INT64_MAX, INT64_MIN};
  return random() % 3 == 0 ? kEdges[random() % kEdges.size()]
                           : static_cast<int64_t>(random() % 12) - 3;
}

std::string MutateBytes(std::string_view bytes) {
  std::string room(bytes);
  room.resize(bytes.size() + 64);
  room.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(room.data()), bytes.size(), room.size()));
  return room;
}

std::string MutateMessage(std::string_view message, Random& random) {
  std::vector<WireField> fields = FieldsOf(message);
  if (fields.empty() || random() % 64 == 0) return MutateLeaf(message, random);
  const auto pick = [&] { return fields.begin() + static_cast<int64_t>(random() % fields.size()); };
  // The larger of a few, since most of a model lies in few of its fields.
  auto chosen = pick();
  for (size_t tries = random() % 4; tries > 0; --tries) {
    if (const auto other = pick(); other->payload.size() > chosen->payload.size()) chosen = other;
  }
  std::string payload;
  switch (random() % 24) {
    case 0:
      fields.erase(chosen);
      break;
    case 1:
      fields.insert(chosen, WireField(*chosen));
      break;
    case 2:
      std::iter_swap(chosen, pick());
      break;
    default:
      payload = MutatePayload(*chosen, random);
      chosen->payload = payload;
  }
  std::string bytes;
  for (const WireField& field : fields) {
    bytes += Varint(field.number << 3 | static_cast<uint64_t>(field.type));
    if (field.type == WireField::Type::kBytes) bytes += Varint(field.payload.size());
    bytes += field.payload;
  }
  return bytes;
}

}  // namespace dpuforge::fuzz

// As on a machine with little memory. Otherwise the time goes into filling huge, legal tensors.
void* operator new(size_t bytes) {
  using namespace dpuforge::fuzz;
  void* memory = !reading || bytes <= kMaxAllocationBytes ? std::malloc(bytes) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace dpuforge::fuzz;
  reading = true;
  Accepts([&] { Read({reinterpret_cast<const char*>(data), size}); });
  reading = false;
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  using namespace dpuforge::fuzz;
  Random random(seed);
  char* const text = reinterpret_cast<char*>(data);
  const std::string mutated = Mutate({text, size}, random);
  return mutated.size() <= max_size ? mutated.copy(text, max_size) : size;
}
