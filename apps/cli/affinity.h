#pragma once

namespace lockstep::cli {

/// With OMP_PROC_BIND or OMP_PLACES set, loading OpenMP pins the process to one core, and every
/// rank would inherit that. This gives it back the cores that it was started with.
void restore_affinity();

}  // namespace lockstep::cli
