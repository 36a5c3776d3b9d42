#include "process/affinity.h"

#include <array>

#include <sched.h>

#include "lockstep/internal/environment.h"

namespace lockstep::train {
namespace {

std::array<cpu_set_t, 8> cores_at_start;  // One set ends at 1024 cores.

void note_cores() {
  sched_getaffinity(0, sizeof cores_at_start, cores_at_start.data());
}

// The loader calls these before any library's constructors.
[[gnu::used, gnu::section(".preinit_array")]] void (*before_openmp)() = note_cores;

}  // namespace

void undo_openmp_binding() {
  for (const char* name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}) {
    if (!internal::environment_variable(name).empty())
      sched_setaffinity(0, sizeof cores_at_start, cores_at_start.data());
  }
}

}  // namespace lockstep::train
