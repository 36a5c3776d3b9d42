#pragma once

#include "launch/outcome.h"

namespace lockstep::cli {

struct DoctorOptions {
  bool skip_operations = false;
  bool skip_collectives = false;
};

/// Lists what the machine has, checks that it computes correctly, and says how to mend what does
/// not. Having no GPU is not a failure.
train::Outcome doctor(const DoctorOptions& options);

}  // namespace lockstep::cli
