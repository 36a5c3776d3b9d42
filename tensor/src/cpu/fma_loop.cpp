#include "lockstep/internal/fma_loop.h"

#include <atomic>

#include "lockstep/tensor/cpu.h"

#include "cpu/parallel.h"
#include "cpu/simd/kernels.h"

namespace lockstep::internal {

int64_t run_fma_loop() {
  constexpr int64_t tasks_per_thread = 64;
  constexpr int64_t rounds_per_task = 16384;
  std::atomic<int64_t> operations = 0;
  cpu::parallel_for(tasks_per_thread * cpu::threads(),
                    [&](int64_t) { operations += cpu::kernels().fma_loop(rounds_per_task); });
  return operations;
}

}  // namespace lockstep::internal
