#pragma once

#include "doctor/findings.h"

namespace lockstep::cli {

/// Starts ranks as processes on loopback: over Gloo, and with `gpus` above 0 also over NCCL.
void check_collectives(int gpus, bool has_nccl, Findings& findings);

}  // namespace lockstep::cli
