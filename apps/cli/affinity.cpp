#include "affinity.h"

#include <sched.h>

namespace lockstep::cli {
namespace {

cpu_set_t cores_at_start;

void remember_affinity() {
  sched_getaffinity(0, sizeof cores_at_start, &cores_at_start);
}

// Only this section runs before the constructors of shared libraries.
[[gnu::used, gnu::section(".preinit_array")]] void (*const at_start)() = remember_affinity;

}  // namespace

void restore_affinity() {
  sched_setaffinity(0, sizeof cores_at_start, &cores_at_start);
}

}  // namespace lockstep::cli
