#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>

#include <sched.h>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"

namespace lockstep::cpu {
namespace {

constexpr int max_threads = 1024;

std::atomic<int> chosen_threads = 0;
std::atomic<int> processes_on_machine = 1;

/// The cores' worth of time that the control group may use, or 0 if it has no limit.
int64_t container_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

int threads_from_environment() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  if (text == nullptr) return 0;
  return static_cast<int>(std::clamp<int64_t>(std::strtoll(text, nullptr, 10), 0, max_threads));
}

}  // namespace

int available_cores() {
  static const int cores = [] {
    cpu_set_t allowed;
    const int count =
        sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    const int64_t quota = container_quota();
    return quota > 0 && quota < count ? static_cast<int>(quota) : count;
  }();
  return cores;
}

int threads() {
  static const int from_environment = threads_from_environment();
  if (const int count = chosen_threads; count > 0) return count;
  if (from_environment > 0) return from_environment;
  return std::max(1, available_cores() / processes_on_machine);
}

void set_threads(int count) {
  internal::require(1 <= count && count <= max_threads,
                    "set_threads: the count must be from 1 to {}, but is {}", max_threads, count);
  chosen_threads = count;
}

void share_cores_with(int processes) {
  internal::require(processes >= 1, "share_cores_with: expected at least 1 process, but got {}",
                    processes);
  processes_on_machine = processes;
}

}  // namespace lockstep::cpu
