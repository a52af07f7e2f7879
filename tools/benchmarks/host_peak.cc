// Prints how many billion exact int8 products one x86 core adds up in a second, when nothing is
// loaded or stored: by `vpdpbusd` with AVX-512 VNNI, and otherwise by `vpmaddwd` and `vpaddd`.
#include <algorithm>
#include <chrono>
#include <cstdio>

namespace {

constexpr int kRounds = 1 << 20;
constexpr int kSums = 12;  // Independent of each other.

#define FOR_EACH_SUM(instructions)                                          \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions "\n.endr" :: : "xmm0",  \
                                                                   "xmm1",  \
                                                                   "xmm2",  \
                                                                   "xmm3",  \
                                                                   "xmm4",  \
                                                                   "xmm5",  \
                                                                   "xmm6",  \
                                                                   "xmm7",  \
                                                                   "xmm8",  \
                                                                   "xmm9",  \
                                                                   "xmm10", \
                                                                   "xmm11", \
                                                                   "xmm13"

void Multiply(bool vnni) {
  for (int round = 0; vnni && round < kRounds; ++round)
    asm volatile(FOR_EACH_SUM("vpdpbusd %%zmm14, %%zmm15, %%zmm\\n"));
  for (int round = 0; !vnni && round < kRounds; ++round)
    asm volatile(
        FOR_EACH_SUM("vpmaddwd %%ymm14, %%ymm15, %%ymm13; vpaddd %%ymm13, %%ymm\\n, %%ymm\\n"));
}

}  // namespace

int main() {
  using Clock = std::chrono::steady_clock;
  const bool vnni = __builtin_cpu_supports("avx512vnni");
  Clock::duration best = Clock::duration::max();
  for (int attempt = 0; attempt < 100; ++attempt) {
    const Clock::time_point start = Clock::now();
    Multiply(vnni);
    best = std::min(best, Clock::now() - start);
  }
  const double products = 1.0 * kRounds * kSums * (vnni ? 64 : 16);
  std::printf("%.0f\n", products / std::chrono::duration<double, std::nano>(best).count());
}
