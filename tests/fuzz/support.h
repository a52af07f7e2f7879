// What the fuzzers share. A reader may throw Error or run out of memory; all else is a finding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <random>
#include <string>
#include <string_view>

#include "base/error.h"

namespace dpuforge::fuzz {

using Random = std::minstd_rand;

// Each fuzzer defines these two.
void Read(std::string_view input);
[[nodiscard]] std::string Mutate(std::string_view input, Random& random);

// libFuzzer's own mutation.
[[nodiscard]] std::string MutateBytes(std::string_view bytes);

// Changes one field of a Protobuf message at any depth, and corrects the lengths around it.
[[nodiscard]] std::string MutateMessage(std::string_view message, Random& random);

// A number that is small, or at the edge of a type.
[[nodiscard]] int64_t AwkwardNumber(Random& random);

// Lets a fuzzer go on to its next step after one that refuses the input.
template <class Body>
bool Accepts(const Body& body) {
  try {
    body();
    return true;
  } catch (const Error&) {
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace dpuforge::fuzz
