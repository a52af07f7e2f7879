// Runs each probe between two marks, for tools/scripts/a53-costs to follow under QEMU.
#include <cstdio>

#include "runtime/self_test/probes.h"

extern "C" [[gnu::noinline]] void ProbeMark() { asm volatile("" ::: "memory"); }

int main() {
  using namespace dpuforge;
  for (const runtime::Probe& probe : runtime::Probes(*kernels::AvailableSets())) {
    ProbeMark();
    probe.run();
    ProbeMark();
    const auto effort = static_cast<size_t>(probe.effort);
    const std::string_view name = kEffortNames[effort];
    std::printf("%zu %.*s %f\n", effort, static_cast<int>(name.size()), name.data(), probe.count);
  }
}
