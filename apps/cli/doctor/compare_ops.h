#pragma once

#include "doctor/findings.h"

namespace lockstep::cli {

/// The CPU's chosen instruction set on all threads, against the portable one on a single thread.
void compare_cpu_ops(Findings& findings);

/// A GPU in each precision that it has, against the CPU in float32.
void compare_gpu_ops(int index, Findings& findings);

}  // namespace lockstep::cli
