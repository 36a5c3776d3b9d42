#pragma once

namespace lockstep::train {

/// Any library may bring in OpenMP, which under OMP_PROC_BIND ties the main thread to one core as
/// it is loaded. Every later thread and child would inherit that, so this gives the others back.
void undo_openmp_binding();

}  // namespace lockstep::train
