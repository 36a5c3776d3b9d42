#pragma once

#include <cuda_runtime.h>

namespace lockstep::stand_in {

/// Calls `run_thread(closure)` for every thread of every block, in the current thread order.
void run_grid(dim3 grid, dim3 block, void (*run_thread)(const void*), const void* closure);

}  // namespace lockstep::stand_in
