#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "lockstep/internal/check.h"
#include "lockstep/internal/cores.h"
#include "lockstep/tensor/cpu.h"

namespace lockstep::cpu {
namespace {

constexpr int max_threads = 1024;

std::atomic<int> chosen_threads = 0;
std::atomic<int> chosen_cores = 0;

int threads_from_environment() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  if (text == nullptr) return 0;
  return static_cast<int>(std::clamp<int64_t>(std::strtoll(text, nullptr, 10), 0, max_threads));
}

}  // namespace

int available_cores() {
  static const int cores = [] {
    const internal::CoreLimits limits = internal::own_core_limits();
    return internal::share_of_cores(limits, {limits});
  }();
  return cores;
}

int threads() {
  static const int from_environment = threads_from_environment();
  if (const int count = chosen_threads; count > 0) return count;
  if (from_environment > 0) return from_environment;
  return internal::own_cores();
}

void set_threads(int count) {
  internal::require(1 <= count && count <= max_threads,
                    "set_threads: the count must be from 1 to {}, but is {}", max_threads, count);
  chosen_threads = count;
}

void share_cores_with(int processes) {
  internal::require(processes >= 1, "share_cores_with: expected at least 1 process, but got {}",
                    processes);
  internal::set_own_cores(std::max(1, available_cores() / processes));
}

}  // namespace lockstep::cpu

int lockstep::internal::own_cores() {
  const int count = cpu::chosen_cores;
  return count > 0 ? count : cpu::available_cores();
}

void lockstep::internal::set_own_cores(int count) {
  cpu::chosen_cores = count;
}
