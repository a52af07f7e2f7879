#include "runtime/kernels/kernel_set.h"

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace dpuforge::kernels {
namespace {

std::vector<const KernelSet*> DetectSets() {
  std::vector<const KernelSet*> sets;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    sets.push_back(&kAvx512Vnni);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) sets.push_back(&kAvx2);
#elif defined(__aarch64__)
  sets.push_back(&kNeon);
#endif
  sets.push_back(nullptr);
  return sets;
}

}  // namespace

const KernelSet* const* AvailableSets() {
  static const std::vector<const KernelSet*> sets = DetectSets();
  return sets.data();
}

const KernelSet* ChosenSet() {
  const char* setting = std::getenv("DPUFORGE_KERNELS");
  const std::string_view name = setting != nullptr ? setting : "";
  if (name == "plain") return nullptr;
  if (name.empty()) return *AvailableSets();
  std::string known;
  for (const KernelSet* const* set = AvailableSets(); *set != nullptr; ++set) {
    if (name == (*set)->name) return *set;
    known += fmt::format("{}, ", (*set)->name);
  }
  throw Error(
      "DPUFORGE_KERNELS is '{}', but this processor runs only {}plain; unset it or name one", name,
      known);
}

}  // namespace dpuforge::kernels
