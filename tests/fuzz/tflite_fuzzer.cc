// A TFLite model, through the verifier, the import rules and the passes.
#include <cstring>

#include "frontend/import.h"
#include "tests/fuzz/kernels.h"
#include "tests/fuzz/support.h"

namespace dpuforge::fuzz {

void Read(std::string_view input) {
  const std::vector<char> bytes(input.begin(), input.end());
  RunKernels(frontend::ImportTflite({bytes.data(), bytes.size()}, "model"));
}

// Most changes keep every offset, so that the file passes the verifier and reaches the rules.
std::string Mutate(std::string_view input, Random& random) {
  if (input.size() < sizeof(int32_t) || random() % 8 == 0) return MutateBytes(input);
  std::string bytes(input);
  const auto word = [&] { return &bytes[random() % (bytes.size() / 4) * 4]; };
  for (size_t changes = 1 + random() % 3; changes > 0; --changes) {
    const auto number = static_cast<int32_t>(AwkwardNumber(random));
    switch (random() % 4) {
      case 0:
        std::memmove(word(), word(), sizeof(number));
        break;
      case 1:  // An operator's code, a type, or one option.
        bytes[random() % bytes.size()] = static_cast<char>(random() % 2 == 0 ? number : random());
        break;
      default:
        std::memcpy(word(), &number, sizeof(number));
    }
  }
  return bytes;
}

}  // namespace dpuforge::fuzz
