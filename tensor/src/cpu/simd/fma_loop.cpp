#include <array>

#include "cpu/simd/declarations.h"
#include "cpu/simd/fma.h"

namespace lockstep::cpu::LOCKSTEP_ISA {

int64_t fma_loop(int64_t rounds) {
  // Enough independent chains to hide the latency of a multiply-add, and few enough for registers.
  constexpr int chains = vector_registers * 3 / 4;
  volatile float unknown = 0.5F;  // Keeps the compiler from working the result out, or dropping it.
  const Vec half = broadcast(unknown);
  std::array<Vec, chains> sums{};
#pragma GCC unroll 24
  for (int chain = 0; chain < chains; ++chain) sums[chain] = half * static_cast<float>(chain);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (int chain = 0; chain < chains; ++chain) sums[chain] = fma(sums[chain], half, half);
  }
  Vec total{};
#pragma GCC unroll 24
  for (int chain = 0; chain < chains; ++chain) total += sums[chain];
  for (int lane = 0; lane < lanes; ++lane) unknown = total[lane];
  return 2 * rounds * chains * lanes;
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
