#pragma once

#include <cstdint>

namespace lockstep::internal {

/// Keeps all cpu::threads() busy with multiply-adds of the chosen instruction set, for some
/// milliseconds. Returns the floating-point operations done, which depend on no timing.
int64_t run_fma_loop();

}  // namespace lockstep::internal
